"""The subcommands. Each imports what it needs when it runs, so that `--help` answers at once."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any

import click

import briskmap
from briskmap.cli import flags
from briskmap.runtime.garbage import uncollected

_INPUTS = """INPUT is a table (CSV or TSV, also compressed, or - for standard input; .xlsx;
.parquet or a folder of those) or a matrix (.npy, sparse .npz, .mtx, .h5ad, Zarr). A table's layout
is found by itself. Its columns of numbers are embedded, and the others are carried as labels."""


@contextmanager
def _jobs() -> Iterator[Any]:
    """The module that does the work, with its errors and warnings as plain lines."""
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: click.echo(f"Warning: {message}", err=True)
        try:
            with uncollected():
                jobs = import_module("briskmap.cli.jobs")
            yield jobs
        except BrokenPipeError:
            raise  # click ends quietly
        except (ValueError, OSError, MemoryError, ImportError) as error:
            raise click.ClickException(str(error) or type(error).__name__) from error


@click.group(context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.version_option(briskmap.__version__)
def main() -> None:
    """Fast, reproducible UMAP: from a table to a map of its rows.

    \b
      briskmap embed data.csv -o map.html --color species
      briskmap report data.csv -o report.html
    """


@main.command(epilog=_INPUTS)
@flags.source
@flags.outputs
@click.option(
    "--save-model", type=click.Path(dir_okay=False, path_type=Path), help="For `transform`."
)
@click.option("--n-components", default=2, help="Dimensions of the embedding.")
@flags.fitting
@flags.reading
def embed(source: Path, outputs: list[Path], save_model: Path | None, **given: Any) -> None:
    """Embed the rows of INPUT, as coordinates or as a picture.

    \b
      briskmap embed data.csv -o map.csv -o map.png --color species
      briskmap embed vectors.npy -o map.html --metric cosine --annotations titles.csv
    """
    for output in outputs:
        flags.check_suffix(output, flags.FORMATS)
    flags.check_targets([*outputs, save_model], [source, given["annotations"]])
    with _jobs() as jobs:
        jobs.embed(source, outputs, save_model, given)


@main.command(epilog=_INPUTS)
@click.argument("model", type=flags.EXISTING)
@flags.source
@flags.outputs
@flags.threads
@flags.reading
def transform(model: Path, source: Path, outputs: list[Path], **given: Any) -> None:
    """Place the rows of INPUT on the map of a saved MODEL.

    A table's columns are matched to the model's by name.

    \b
      briskmap embed old.csv -o old-map.csv --save-model map.briskmap
      briskmap transform map.briskmap new.csv -o new-map.csv
    """
    for output in outputs:
        flags.check_suffix(output, flags.FORMATS)
    flags.check_targets(outputs, [model, source, given["annotations"]])
    with _jobs() as jobs:
        jobs.transform(model, source, outputs, given)


@main.command(epilog=_INPUTS)
@flags.source
@click.option("-o", "--output", required=True, type=flags.NEW, help="The .html file to write.")
@flags.fitting
@flags.reading
def report(source: Path, output: Path, **given: Any) -> None:
    """Embed INPUT, and say which parts of the map to believe.

    \b
      briskmap report data.csv -o report.html --color species
    """
    flags.check_suffix(output, [".html"])
    flags.check_targets([output], [source, given["annotations"]])
    with _jobs() as jobs:
        jobs.report(source, output, given)


@main.command(context_settings={"allow_interspersed_args": False})
@click.argument("script", type=flags.EXISTING)
@click.argument("arguments", metavar="[ARGS]...", nargs=-1, type=click.UNPROCESSED)
def run(script: Path, arguments: tuple[str, ...]) -> None:
    """Run a Python SCRIPT with briskmap in place of umap-learn."""
    import_module("briskmap.interop.run").run_script(script, list(arguments))


@main.command()
@click.option("-o", "--output", default="briskmap-demo.png", type=flags.NEW, help="The picture.")
def demo(output: Path) -> None:
    """Embed 1,797 handwritten digits and draw them."""
    flags.check_suffix(output, [".png", ".svg", ".html"])
    flags.check_targets([output], [])
    with _jobs() as jobs:
        jobs.demo(output)
