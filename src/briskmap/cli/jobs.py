"""What the subcommands do, once their flags are checked."""

import sys
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import fields
from importlib import import_module
from pathlib import Path
from typing import Any

import click
import numpy as np
import polars as pl

import briskmap
from briskmap import plot
from briskmap.cli.flags import suffix_of
from briskmap.cli.reading import Data, Reading, kind_of, read
from briskmap.cli.writing import WRITERS, Result, check_writable, page_arguments
from briskmap.runtime.files import replacing
from briskmap.runtime.garbage import uncollected
from briskmap.runtime.progress import showing, stage


def _read(source: Path, flags: dict[str, Any], metric: Any, wanted: Any = None) -> Data:
    """Read the input by its flags, which leave `flags`, and say what was found."""
    how = Reading(**{each.name: flags.pop(each.name) for each in fields(Reading)})
    data = read(source, how, flags.pop("color"), metric, wanted)
    for note in data.notes:
        click.echo(note, err=True)
    return data


def _fit(source: Path, flags: dict[str, Any]) -> Result:
    with uncollected():
        with ThreadPoolExecutor() as pool:
            if kind_of(source) == "text":  # parsing leaves the interpreter free to import
                pool.submit(import_module, "briskmap.estimators.umap")
            data = _read(source, flags, flags["metric"])
        estimator = briskmap.UMAP
    given = {name: value for name, value in flags.items() if value is not None}
    model = estimator(verbose=sys.stderr.isatty(), **given).fit(data.X)
    return Result(data, model.embedding_, _title(source), model.set_params(verbose=False))


def _title(source: Path) -> str:
    return "Map" if str(source) == "-" else click.format_filename(source, shorten=True)


def _write(result: Result, outputs: Iterable[Path], model_path: Path | None = None) -> None:
    """No file takes its place until all are written."""
    files = [each for each in outputs if str(each) != "-"]
    with ExitStack() as drafts, showing(sys.stderr.isatty()), stage("writing"):
        for output in files:
            WRITERS[suffix_of(output)](result, drafts.enter_context(replacing(output)))
        if model_path is not None:
            if result.data.names is not None:
                result.model.feature_names_in_ = np.array(result.data.names, object)
            result.model.save(model_path)
    if any(str(each) == "-" for each in outputs):
        WRITERS[".csv"](result, sys.stdout.buffer)
    for output in files:
        n, width = result.embedding.shape
        click.echo(f"Wrote {n:,} × {width} coordinates to {output}", err=True)
    if model_path is not None:
        click.echo(f"Wrote the model to {model_path}", err=True)


def embed(
    source: Path, outputs: list[Path], model_path: Path | None, flags: dict[str, Any]
) -> None:
    check_writable({*map(suffix_of, outputs)}, flags["n_components"])
    _write(_fit(source, flags), outputs, model_path)


def transform(model_path: Path, source: Path, outputs: list[Path], flags: dict[str, Any]) -> None:
    model = briskmap.load(model_path).set_params(n_jobs=flags.pop("n_jobs"))
    if not hasattr(model, "embedding_"):
        raise ValueError(f"{model_path} holds a graph or slices, and no one map to place rows on.")
    check_writable({*map(suffix_of, outputs)}, model.embedding_.shape[1])
    wanted = vars(model).pop("feature_names_in_", None)  # the columns are chosen as they are read
    data = _read(source, flags, model.metric, None if wanted is None else wanted.tolist())
    with showing(sys.stderr.isatty()), stage("placing"):
        embedding = model.transform(data.X)
    _write(Result(data, embedding, _title(source)), outputs)


def report(source: Path, output: Path, flags: dict[str, Any]) -> None:
    result = _fit(source, flags)
    data, model = result.data, result.model
    settings = ", ".join(f"{name}={value}" for name, value in flags.items() if value is not None)
    with showing(sys.stderr.isatty()):
        notes = [*data.notes, f"briskmap {briskmap.__version__}: {settings}"]
        page = plot.report(
            data.X,
            model,
            names=data.names,
            notes=notes,
            n_jobs=model.n_jobs,
            **page_arguments(result),
        )
    page.save(output)
    click.echo(f"Wrote a report on {len(result.embedding):,} rows to {output}", err=True)


def demo(output: Path) -> None:
    check_writable({suffix_of(output)}, 2)
    from sklearn.datasets import load_digits

    X, labels = load_digits(return_X_y=True)
    model = briskmap.UMAP(random_state=0, verbose=sys.stderr.isatty()).fit(X)
    data = Data(X, annotations=pl.DataFrame({"digit": labels}), color="digit")
    with replacing(output) as file:
        WRITERS[suffix_of(output)](
            Result(data, model.embedding_, "Handwritten digits", model), file
        )
    click.echo(f"Embedded {len(X):,} digits and wrote {output}")
