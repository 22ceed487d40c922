"""An embedding and its annotations, in the format that a file's extension names."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, BinaryIO

import numpy as np
import polars as pl
import scipy.sparse as sp

from briskmap import plot
from briskmap.cli.reading import Data, beside, import_anndata
from briskmap.runtime.arrays import Array

_PAGE_CELLS = 3_000_000
_PAGE_COLUMNS = 1000


@dataclass(frozen=True)
class Result:
    data: Data
    embedding: Array
    title: str
    model: Any = None
    """The UMAP that was fitted on these rows, if they were not placed by an earlier one."""


def _frame(result: Result) -> pl.DataFrame:
    coordinates = {f"umap{at + 1}": axis for at, axis in enumerate(result.embedding.T)}
    frame, n = beside(pl.DataFrame(coordinates), result.data.annotations), len(coordinates)
    return pl.DataFrame([*frame.get_columns()[n:], *frame.get_columns()[:n]])


def _plain(column: pl.Series) -> pl.Series:
    """Numbers that NumPy holds, or else text. Without the name, which Polars may misread."""
    column = column.rename("")
    if column.dtype.is_nested() or column.dtype in (pl.Binary, pl.Duration):
        return pl.Series(
            [None if each is None else str(each) for each in column.to_list()], dtype=pl.String
        )
    if column.dtype.is_decimal():
        return column.cast(pl.Float64)
    return column if column.dtype.is_numeric() else column.cast(pl.String)


def _inert(text: pl.Series) -> pl.Series:
    """A spreadsheet would run text that starts like a formula, unless an apostrophe leads it."""
    formula = text.str.contains(r"^\s*[=+\-@]|^[\t\r]")
    number = text.str.contains(r"^[+-]?\d+\.?\d*([eE][+-]?\d+)?$")
    return ("'" + text).zip_with((formula & ~number).fill_null(False), text)


def _write_csv(result: Result, file: BinaryIO, separator: str = ",") -> None:
    frame = _frame(result)
    columns = [each if each.dtype.is_numeric() else _inert(_plain(each)) for each in frame]
    names = _inert(pl.Series(frame.columns))
    frame = beside(*(c.rename(name).to_frame() for c, name in zip(columns, names, strict=True)))
    # Quoted, a text stays in one cell for a spreadsheet that splits at another separator.
    risky = any(c.str.contains(r"[;\t]").any() for c in [names, *columns] if c.dtype == pl.String)
    frame.write_csv(file, separator=separator, quote_style="non_numeric" if risky else "necessary")


def _write_anndata(result: Result, file: BinaryIO) -> None:
    data, anndata = result.data, import_anndata()
    if (adata := data.anndata) is None:
        adata = anndata.AnnData(sp.csr_array(data.X) if sp.issparse(data.X) else np.asarray(data.X))
        if data.names:
            adata.var_names = data.names
    known = 0 if data.anndata is None else 1 + adata.obs.shape[1]
    for column in data.annotations.get_columns()[known:]:
        name = column.name.replace("/", "_")  # which would start a group in HDF5
        adata.obs[name] = _plain(column).to_numpy()
        if not column.dtype.is_numeric():
            adata.obs[name] = adata.obs[name].astype("category")
    adata.obsm["X_umap"] = result.embedding
    adata.write_h5ad(file.name)  # HDF5 must read what it writes, so it opens the draft itself


def _column(data: Data, name: str) -> Array:
    if name in data.annotations:
        return _plain(data.annotations[name]).to_numpy()
    values = data.X[:, [(data.names or []).index(name)]]
    return (values.toarray() if sp.issparse(values) else values).ravel()


def _write_figure(result: Result, file: BinaryIO, kind: str) -> None:
    from matplotlib.figure import Figure

    figure, color = Figure(figsize=(8, 6.4), dpi=150, layout="constrained"), result.data.color
    values = None if color is None else _column(result.data, color)
    plot.points(result.embedding, values, name=color, title=result.title, ax=figure.subplots())
    figure.savefig(file, format=kind)


def page_arguments(result: Result) -> dict[str, Any]:
    """For `plot.explore` and `plot.report`. The features go into the page too, unless too many."""
    data, names = result.data, result.data.names or []
    few = len(names) <= _PAGE_COLUMNS and len(names) * len(result.embedding) <= _PAGE_CELLS
    shown = [*data.annotations.columns, *[data.color] * bool(data.color), *names * few]
    columns = {name: _column(data, name) for name in dict.fromkeys(shown) if name is not None}
    return {
        "columns": columns,
        "color": data.color,
        "title": result.title,
        "row_numbers": data.rows,
    }


def _write_page(result: Result, file: BinaryIO) -> None:
    model, X = result.model, result.data.X
    measurable = model is not None and not (model.metric == "precomputed" and sp.issparse(X))
    if measurable and len(np.unique(result.embedding[:, 0])) >= 4:
        page = plot.explore(model, X=X, n_jobs=model.n_jobs, **page_arguments(result))
    else:
        page = plot.explore(result.embedding, **page_arguments(result))
    file.write(page.html.encode())


WRITERS: dict[str, Callable[[Result, BinaryIO], object]] = {
    ".csv": _write_csv,
    ".tsv": lambda result, file: _write_csv(result, file, "\t"),
    ".parquet": lambda result, file: _frame(result).write_parquet(file),
    ".npy": lambda result, file: np.save(file, result.embedding),
    ".h5ad": _write_anndata,
    ".png": lambda result, file: _write_figure(result, file, "png"),
    ".svg": lambda result, file: _write_figure(result, file, "svg"),
    ".html": _write_page,
}


def check_writable(suffixes: set[str], n_components: int) -> None:
    """Refuse before the fit what would fail after it."""
    pictures = suffixes & {".png", ".svg", ".html"}
    if pictures and n_components != 2:
        raise ValueError(f"A {min(pictures)} file shows 2 components, not {n_components}.")
    if pictures - {".html"}:
        _ = plot.points  # whose error names the missing extra
    if ".h5ad" in suffixes:
        import_anndata()
