"""Rows that are not in memory: Zarr arrays, Parquet files and Dask collections."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from briskmap.runtime.arrays import Array, aligned
from briskmap.runtime.scratch import spilling

_ENTRIES = 1 << 22  # read at a time
_LARGEST = 1 << 26  # bytes of rows that are read into memory, not into a scratch file
INDEX = "__index_level_"  # how pandas names an index in a Parquet file


def is_stored(X: Any) -> bool:
    return isinstance(X, str | os.PathLike) or type(X).__module__.startswith("zarr.")


def _gather(blocks: Iterable[Array], shape: tuple[int, int], dtype: Any) -> Array:
    with spilling(_LARGEST):
        out, filled = aligned(shape, dtype, zeros=False), 0
    for block in blocks:
        out[filled : filled + len(block)] = block
        filled += len(block)
    if filled != len(out):
        raise ValueError(f"X changed while it was read: it had {len(out)} rows, then {filled}.")
    return out


def _numbers(X: Any) -> Any:
    if X.ndim != 2 or not X.size or X.dtype.kind not in "biuf":
        raise ValueError(f"X must be rows of numbers, not {X.dtype} of shape {X.shape}.")
    return X


def _zarr(array: Any) -> Array:
    (n, d), height = _numbers(array).shape, array.chunks[0]
    step = height * max(1, _ENTRIES // (height * d))
    return _gather(
        (array[start : start + step] for start in range(0, n, step)), (n, d), array.dtype
    )


def is_zarr(path: Path) -> bool:
    return (path / "zarr.json").exists() or (path / ".zarray").exists()


def _natural(path: Path) -> list[Any]:
    """Sorts part-2 before part-10."""
    return [int(x) if x.isdecimal() else x for x in re.split(r"(\d+)", path.as_posix())]


@contextmanager
def scanning(path: Path) -> Iterator[Any]:
    """A lazy Polars table of a Parquet file, or of a folder's in the order of their names."""
    import polars as pl

    found = [path] if path.is_file() else path.rglob("*")
    files = [x for x in found if x.suffix.lower() in (".parquet", ".pq") and x.is_file()]
    shown = [x for x in files if not any(part[0] in "._" for part in x.relative_to(path).parts)]
    if not shown:
        raise ValueError(f"{path} is no .npy file, Zarr array, Parquet file or folder of those.")
    try:
        table = pl.scan_parquet(sorted(shown, key=_natural), glob=False, hive_partitioning=False)
        yield table
    except pl.exceptions.PolarsError as error:
        raise ValueError(f"The Parquet files at {path} are not one table: {error}") from error


def rows_of_table(table: Any) -> tuple[Array, list[str] | None]:
    """A lazy table's columns of numbers and their names, or its one column of vectors."""
    import polars as pl

    schema, n = table.collect_schema(), table.select(pl.len()).collect().item()
    names, width = schema.names(), len(schema)
    if vectors := width == 1 and n and isinstance(schema[names[0]], pl.List | pl.Array):
        width, schema = len(table.head(1).collect().item()), {names[0]: schema[names[0]].inner}
        table = table.select(pl.first().cast(pl.Array(schema[names[0]], width)))
    for name, kind in schema.items():
        if not (kind.is_numeric() or kind == pl.Boolean):
            raise ValueError(f"Column {name!r} of X holds {kind}, not numbers.")
    narrow = (pl.Float32, pl.Boolean, pl.Int8, pl.UInt8, pl.Int16, pl.UInt16)
    dtype = np.float32 if all(kind in narrow for kind in schema.values()) else np.float64
    batches = table.collect_batches(chunk_size=1 + _ENTRIES // max(1, width))
    blocks = ((each.to_series() if vectors else each).to_numpy() for each in batches)
    return _gather(blocks, (n, width), dtype), None if vectors else names


def read_stored(X: Any) -> tuple[Array, list[str] | None]:
    """The rows as one array, which lies in a file if it is large, and the columns' names."""
    if not isinstance(X, str | os.PathLike):
        return _zarr(X), None
    if not (path := Path(X)).exists():
        raise FileNotFoundError(f"X names {path}, and there is no such file or folder.")
    if path.suffix.lower() == ".npy":
        return _numbers(np.lib.format.open_memmap(path, "r")), None
    if is_zarr(path):
        try:
            import zarr
        except ModuleNotFoundError as error:
            raise ImportError(f"Zarr arrays need briskmap's `zarr` extra: {error}.") from error
        return _zarr(zarr.open_array(path, mode="r")), None
    with scanning(path) as table:
        return rows_of_table(table.drop(x for x in table.collect_schema() if x.startswith(INDEX)))


def dask_rows(X: Any) -> tuple[Any, list[str] | None]:
    """A Dask array or data frame as an array of known shape, and the columns' names."""
    names = None
    if hasattr(X, "columns"):
        for name, dtype in X.dtypes.items():
            if dtype.kind not in "biuf":
                raise ValueError(f"Column {name!r} of X holds {dtype}, not numbers. Drop it.")
        kind = np.result_type(np.float32, *(getattr(x, "numpy_dtype", x) for x in X.dtypes))
        names = list(X.columns) if all(isinstance(name, str) for name in X.columns) else None
        X = X.astype(kind).to_dask_array(lengths=True)
    elif np.isnan(X.shape).any():
        X = X.copy().compute_chunk_sizes()
    return _numbers(X), names
