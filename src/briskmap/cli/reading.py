"""From a file of any supported kind to rows of numbers, and what goes with them."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import scipy.sparse as sp

from briskmap.cli import columns as split
from briskmap.cli.cells import sheet_cells, text_cells
from briskmap.cli.table import Table, find_table, typed_table, unique
from briskmap.estimators.sources import INDEX, is_zarr, read_stored, rows_of_table, scanning
from briskmap.runtime.arrays import Array

_KINDS = {
    **dict.fromkeys([".xlsx", ".xlsm", ".xls", ".ods"], "spreadsheet"),
    **dict.fromkeys([".parquet", ".pq"], "Parquet"),
    **{suffix: suffix for suffix in (".npy", ".npz", ".mtx", ".h5ad")},
}
_TABLE = {"columns", "annotate"}
_FLAGS = {
    "text": {*_TABLE, "header", "decimal", "separator", "encoding"},
    "spreadsheet": {*_TABLE, "header", "decimal", "sheet"},
    "Parquet": _TABLE,
    "Parquet folder": _TABLE,
    "Zarr": set(),
    ".h5ad": {"use"},
    **{suffix: {"transpose"} for suffix in (".npy", ".npz", ".mtx")},
}


@dataclass(frozen=True)
class Reading:
    """The flags that say how to read the input."""

    columns: Sequence[str] | None = None
    annotate: Sequence[str] | None = None
    annotations: Path | None = None
    header: bool | None = None
    separator: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    use: str | None = None
    transpose: bool | None = None


@dataclass(frozen=True)
class Data:
    X: Any
    names: list[str] | None = None
    """The features' names, if the file gives any."""
    annotations: pl.DataFrame = field(default_factory=pl.DataFrame)
    rows: Array | None = None
    """A table's own row numbers."""
    notes: list[str] = field(default_factory=list)
    color: str | None = None
    """The annotation to color by, as the file spells it."""
    anndata: Any = None


def kind_of(path: Path) -> str:
    if path.is_dir():
        return "Zarr" if is_zarr(path) else "Parquet folder"
    name = path.name.lower()
    return (
        ".mtx" if name.endswith((".mtx.gz", ".mtx.bz2")) else _KINDS.get(Path(name).suffix, "text")
    )


def import_anndata() -> Any:
    try:
        import anndata
    except ModuleNotFoundError as error:
        raise ImportError(f".h5ad files need briskmap's `h5ad` extra: {error}.") from error
    return anndata


@contextmanager
def _blaming(path: Path, kind: str) -> Iterator[None]:
    """Each library has its own errors for a damaged file."""
    try:
        yield
    except (MemoryError, ImportError, PermissionError):
        raise
    except Exception as error:
        if type(error) is ValueError and str(error).startswith(str(path)):
            raise
        what = "file of numbers" if kind.startswith(".") else "table"
        raise ValueError(f"{path} is not a whole {kind} {what}: {error}") from error


def _table(path: Path, how: Reading) -> Table:
    with _blaming(path, kind := kind_of(path)):
        if kind == "Parquet":
            return typed_table(pl.read_parquet(path, glob=False))
        if kind == "spreadsheet":
            cells, notes = sheet_cells(path, how.sheet)
        else:
            cells, notes = text_cells(path, how.separator, how.encoding), []
    table = find_table(cells, how.header)
    return replace(table, notes=notes + table.notes)


def _chosen(
    names: list[str],
    usual: Sequence[int],
    how: Reading,
    color: str | None,
    wanted: Sequence[str] | None,
) -> list[int]:
    """The places of the features: by --columns, else a model's, else the usual but the color."""
    aside = {*split.matching(how.annotate or (), names)}
    if how.columns:
        places = split.matching(how.columns, names)
    elif wanted is not None:
        places = split.named(wanted, names)
    else:
        places = [*usual]
        with suppress(ValueError):  # the color may be among the --annotations
            aside |= {*split.named([color] if color else [], names)}
    return [at for at in places if at not in aside]


def _from_table(
    table: Table, how: Reading, color: str | None, metric: str, wanted: Sequence[str] | None
) -> Data:
    keys, names = [*table.names], [*table.names.values()]
    numeric = set(table.numeric)
    usual = [at for at, key in enumerate(keys) if key in numeric]
    places = _chosen(names, usual, how, color, wanted if table.named else None)
    if not (used := [keys[at] for at in places]):
        raise ValueError(
            f"The table has no columns of numbers to embed. It has: {split.listing(names)}. "
            "If it was split wrongly, pass --separator."
        )
    X = split.features(table, used, how.decimal, missing=metric in ("nan_euclidean", "gower"))
    chosen = set(used)
    others = split.annotations(table, (key for key in keys if key not in chosen), how.decimal)
    names = [table.names[key] for key in used]
    notes = [*table.notes, f"Columns used ({len(names):,}): {split.listing(names)}"]
    if wanted is None:
        notes += split.remarks(X, names, metric)
    return Data(X, names if table.named else None, others, table.rows, notes)


def _from_folder(path: Path, how: Reading, color: str | None, wanted: Sequence[str] | None) -> Data:
    """The features are read in pieces, so they may exceed the memory."""
    if is_zarr(path):
        X = read_stored(path)[0]
        return Data(X.view(np.memmap), notes=[f"Columns used: all {X.shape[1]:,}"])
    with scanning(path) as table:
        schema = table.collect_schema()
        names = schema.names()
        usual = [at for at, kind in enumerate(schema.dtypes()) if kind.is_nested()] or [
            at
            for at, kind in enumerate(schema.dtypes())
            if kind.is_numeric() and not names[at].startswith(INDEX)
        ]
        if not (used := [names[at] for at in _chosen(names, usual, how, color, wanted)]):
            raise ValueError(f"{path} has no columns of numbers. It has: {split.listing(names)}.")
        X, features = rows_of_table(table.select(pl.selectors.by_name(used)))
        carried = [name for name in names if name not in used and not schema[name].is_nested()]
        others = table.select(pl.selectors.by_name(carried)).collect()
    notes = [f"Columns used ({len(used):,}): {split.listing(used)}"]
    return Data(X.view(np.memmap), features, others, notes=notes)


def _from_anndata(path: Path, use: str | None) -> Data:
    anndata = import_anndata()
    with _blaming(path, ".h5ad"):
        adata = anndata.read_h5ad(path)
    matrices = {**adata.obsm, **adata.layers, "X": adata.X}
    if (X := matrices.get(use or "X")) is None:
        there = [name for name, each in matrices.items() if name and each is not None]
        raise ValueError(f"{path} has no {use or 'X'}. --use takes: {split.listing(there)}.")
    names = None if use in adata.obsm else unique(adata.var_names.tolist())
    columns = [pl.Series(adata.obs_names.tolist(), dtype=pl.String)]
    for _, column in adata.obs.items():
        values = column.astype(object).where(column.notna(), None).tolist()
        columns.append(
            pl.Series(values, dtype=pl.String if column.dtype.kind == "O" else None, strict=False)
        )
    titles = unique([adata.obs.index.name or "index", *map(str, adata.obs.columns)])
    frame = pl.DataFrame([each.rename(title) for each, title in zip(columns, titles, strict=True)])
    notes = [f"Columns used: all {X.shape[1]:,} of {use or 'X'}"]
    return Data(X if sp.issparse(X) else np.asarray(X), names, frame, notes=notes, anndata=adata)


def _from_matrix(path: Path, kind: str, transpose: bool | None) -> Data:
    with _blaming(path, kind):
        if kind == ".npy":
            X = np.lib.format.open_memmap(path, "r")
        elif kind == ".npz":
            with path.open("rb") as file:
                if "format" not in np.load(file):
                    raise ValueError(f"{path} holds no sparse matrix. Save a dense one as .npy.")
                file.seek(0)
                X = sp.load_npz(file)
            if X.format in ("csr", "csc", "bsr"):
                X.check_format()  # before a conversion trusts its indices
        else:
            from scipy.io import mmread

            X = mmread(path, spmatrix=False)
    if X.ndim != 2:
        raise ValueError(f"{path} must have rows and columns, but it has shape {X.shape}.")
    if X.dtype.kind not in "biuf":
        raise ValueError(f"{path} holds {X.dtype}, not real numbers.")
    X = X.T if transpose else X
    return Data(X, notes=[f"Columns used: all {X.shape[1]:,}"])


def _annotated(data: Data, path: Path, how: Reading) -> Data:
    if kind_of(path).startswith("."):
        raise ValueError(f"--annotations takes a table, not {path}.")
    n, given = data.X.shape[0], Reading(encoding=how.encoding)
    table = _table(path, replace(given, header=True))
    if table.frame.height == n - 1 and not table.typed:
        table = _table(path, replace(given, header=False))
    if table.frame.height != n:
        raise ValueError(f"{path} has {table.frame.height:,} rows, but the input has {n:,}.")
    return replace(
        data, annotations=beside(data.annotations, split.annotations(table, table.names, None))
    )


def beside(*frames: pl.DataFrame) -> pl.DataFrame:
    """The columns of all the frames. Later ones give way where names clash."""
    columns = [column for frame in frames for column in frame]
    names = unique([column.name for column in columns])
    return pl.DataFrame([column.rename(name) for column, name in zip(columns, names, strict=True)])


def read(
    path: Path, how: Reading, color: str | None, metric: str, wanted: Sequence[str] | None = None
) -> Data:
    """`wanted` are the features that a model was fitted on, if they had names."""
    kind = kind_of(path)
    allowed = {*_FLAGS[kind], "annotations", *["encoding"] * bool(how.annotations)}
    for flag in fields(how):
        if getattr(how, flag.name) is not None and flag.name not in allowed:
            raise ValueError(f"--{flag.name} does not apply to a {kind} file.")
    if kind == ".h5ad":
        data = _from_anndata(path, how.use)
        if wanted is not None and data.names not in (None, wanted):
            data = replace(data, X=data.X[:, split.named(wanted, data.names)], names=[*wanted])
    elif path.is_dir():
        data = _from_folder(path, how, color, wanted)
    elif kind.startswith("."):
        data = _from_matrix(path, kind, how.transpose)
    else:
        data = _from_table(_table(path, how), how, color, metric, wanted)
    if how.annotations:
        data = _annotated(data, how.annotations, how)
    if data.annotations.width:
        data.notes.append(f"Carried along, not used: {split.listing(data.annotations.columns)}")
    if color is None:
        return data
    names = [*(data.names or []), *data.annotations.columns]
    return replace(data, color=names[split.named([color], names)[0]])
