"""The flags that subcommands share, and the checks of their files."""

import codecs
import os
from collections.abc import Callable, Collection, Iterable
from pathlib import Path
from typing import Any

import click

EXISTING = click.Path(True, dir_okay=False, path_type=Path)
NEW = click.Path(dir_okay=False, path_type=Path, allow_dash=True)
FORMATS = ".csv", ".tsv", ".parquet", ".npy", ".h5ad", ".png", ".svg", ".html"

type Decorator = Callable[[Any], Any]


def _together(*decorators: Decorator) -> Decorator:
    def decorate(command: Any) -> Any:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


def _or_none(_: click.Context, __: click.Parameter, value: Any) -> Any:
    return value or None


def _separator(_: click.Context, __: click.Parameter, value: str | None) -> str | None:
    value = {"tab": "\t", "\\t": "\t", "space": " "}.get(value or "", value)
    if value is not None and (len(value.encode()) != 1 or value in '"\r\n'):
        raise click.BadParameter("It must be one character, or the word tab or space.")
    return value


def _encoding(_: click.Context, __: click.Parameter, value: str | None) -> str | None:
    try:
        return value and codecs.lookup(value).name
    except LookupError as error:
        raise click.BadParameter(str(error)) from error


def _names(flag: str, help: str) -> Decorator:
    return click.option(flag, metavar="NAMES", multiple=True, callback=_or_none, help=help)


source = click.argument(
    "source",
    metavar="INPUT",
    type=click.Path(True, path_type=Path, allow_dash=True),
)
outputs = click.option(
    "-o",
    "--output",
    "outputs",
    required=True,
    multiple=True,
    type=NEW,
    help=f"A file to write: {', '.join(FORMATS)}, or - to print CSV. May be repeated.",
)
reading = _together(
    click.option("--color", metavar="COLUMN", help="Color by this column, and do not embed it."),
    _names("--columns", "Embed just these columns, such as 'age,height' or 'gene_*'."),
    _names("--annotate", "Carry these columns along, and do not embed them."),
    click.option("--annotations", type=EXISTING, help="A table of labels, one row for each row."),
    click.option("--header/--no-header", default=None, help="Whether a row names the columns."),
    click.option("--separator", metavar="CHAR", callback=_separator, help="What parts the cells."),
    click.option(
        "--decimal",
        type=click.Choice(["point", "comma"]),
        callback=lambda _, __, value: {"point": ".", "comma": ","}.get(value),
        help="The decimal mark.",
    ),
    click.option(
        "--encoding", metavar="NAME", callback=_encoding, help="If the text is not Unicode."
    ),
    click.option("--sheet", metavar="NAME", help="A spreadsheet's sheet, if not the largest."),
    click.option(
        "--use", metavar="KEY", help="An .h5ad file's layer or obsm entry, in place of X."
    ),
    click.option("--transpose", is_flag=True, callback=_or_none, help="Embed a matrix's columns."),
)
threads = click.option("--n-jobs", default=-1, help="Threads to use; -1 is every core.")
fitting = _together(
    click.option("--n-neighbors", default=15, help="Size of a neighborhood, the row included."),
    click.option("--metric", default="euclidean", help="Distance between rows, such as cosine."),
    click.option("--min-dist", default=0.1, help="How tightly points may pack."),
    click.option("--detail", default=0.2, help="From 0 (classic UMAP) to 1 (like t-SNE)."),
    click.option("--densmap", is_flag=True, callback=_or_none, help="Keep the data's density."),
    click.option("--pca", type=int, help="Reduce to this many principal components first."),
    click.option("--n-epochs", type=int, help="Steps of the layout, if not chosen by size."),
    click.option("--seed", "random_state", default=0, help="The same seed gives the same result."),
    click.option("--device", metavar="NAME", help="Where to compute, such as cuda."),
    click.option("--memory", metavar="SIZE", help="The most to hold in memory, such as 3GB."),
    click.option(
        "--checkpoint",
        type=click.Path(file_okay=False, path_type=Path),
        help="A folder from which a killed run resumes.",
    ),
    threads,
)


def suffix_of(output: Path) -> str:
    return ".csv" if str(output) == "-" else output.suffix.lower()


def check_suffix(output: Path, suffixes: Collection[str]) -> None:
    if suffix_of(output) not in suffixes:
        message = f"{output} must end in {', '.join(suffixes)}."
        raise click.BadParameter(message, param_hint="--output")


def check_targets(targets: Iterable[Path | None], inputs: Iterable[Path | None]) -> None:
    """Each file to write must have a folder, and be neither an input nor another of them."""
    files = [each for each in targets if each is not None and str(each) != "-"]
    # What is piped in may be a file too.
    read = [Path("/dev/stdin") if str(each) == "-" else each for each in inputs if each]
    for at, target in enumerate(files):
        if not target.resolve().parent.is_dir():
            raise click.UsageError(f"There is no folder {target.parent} for {target.name}.")
        if not os.access(target.resolve().parent, os.W_OK):
            raise click.UsageError(f"The folder of {target} is not writable.")
        if target.exists() and any(each.exists() and target.samefile(each) for each in read):
            raise click.UsageError(f"Writing {target} would overwrite the input.")
        if any(each.is_dir() and target.resolve().is_relative_to(each.resolve()) for each in read):
            raise click.UsageError(
                f"Writing {target} would add to the input, which is that folder."
            )
        if any(target.resolve() == other.resolve() for other in files[:at]):
            raise click.UsageError(f"{target} is named as an output twice.")
