"""The subcommands. Each imports what it needs when it runs, so that `--help` answers at once."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click

import briskmap

_OUTPUT = click.Path(dir_okay=False, path_type=Path)


@contextmanager
def _plain_errors() -> Iterator[None]:
    try:
        yield
    except (ValueError, OSError, MemoryError) as error:
        raise click.ClickException(str(error)) from error


def _check_output(output: Path, suffix: str) -> None:
    if output.suffix.lower() != suffix:
        raise click.BadParameter(f"{output} must end in {suffix}.", param_hint="--output")
    if not output.resolve().parent.is_dir():
        raise click.BadParameter(f"There is no folder {output.parent}.", param_hint="--output")


@click.group(context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.version_option(briskmap.__version__)
def main() -> None:
    """Fast, reproducible UMAP."""


@main.command()
@click.argument("source", metavar="INPUT", type=click.Path(True, dir_okay=False, path_type=Path))
@click.option("-o", "--output", required=True, type=_OUTPUT, help="The .npy file to write.")
@click.option("--n-neighbors", default=15, help="Size of a neighborhood, the row included.")
@click.option("--n-components", default=2, help="Dimensions of the embedding.")
@click.option("--metric", default="euclidean", help="Distance between rows, such as cosine.")
@click.option("--min-dist", default=0.1, help="How tightly points may pack.")
@click.option("--detail", default=0.2, help="From 0 (classic UMAP) to 1 (like t-SNE).")
@click.option("--pca", type=int, help="Reduce to this many principal components first.")
@click.option("--seed", "random_state", default=0, help="The same seed gives the same result.")
@click.option("--n-jobs", default=-1, help="Threads to use; -1 is every core.")
def embed(source: Path, output: Path, **parameters: Any) -> None:
    """Embed the rows of INPUT, a two-dimensional .npy array."""
    _check_output(output, ".npy")
    if output.exists() and output.samefile(source):
        raise click.BadParameter("It would overwrite the input.", param_hint="--output")
    import numpy as np

    from briskmap.runtime.files import replacing

    with _plain_errors():
        try:
            X = np.lib.format.open_memmap(source, "r")
        except ValueError as error:
            raise ValueError(f"{source} is not a whole .npy file of numbers: {error}") from error
        embedding = briskmap.UMAP(verbose=sys.stderr.isatty(), **parameters).fit_transform(X)
        with replacing(output) as file:
            np.save(file, embedding)
    click.echo(f"Wrote {len(embedding):,} × {embedding.shape[1]} coordinates to {output}", err=True)


@main.command()
@click.option("-o", "--output", default="briskmap-demo.png", type=_OUTPUT, help="The picture.")
def demo(output: Path) -> None:
    """Embed 1,797 handwritten digits, which come with scikit-learn, and draw them."""
    _check_output(output, ".png")
    try:
        from briskmap.cli.picture import draw
    except ModuleNotFoundError as error:
        raise click.ClickException(f"The picture needs matplotlib: {error}.") from error
    from sklearn.datasets import load_digits

    X, labels = load_digits(return_X_y=True)
    embedding = briskmap.UMAP(random_state=0, verbose=sys.stderr.isatty()).fit_transform(X)
    with _plain_errors():
        draw(embedding, labels, [str(digit) for digit in range(10)], "Handwritten digits", output)
    click.echo(f"Embedded {len(X):,} digits and wrote {output}")
