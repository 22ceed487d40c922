"""Rows that are not in memory: Zarr arrays, Parquet files and Dask collections."""

import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from briskmap.runtime.arrays import Array, aligned
from briskmap.runtime.scratch import spilling

_ENTRIES = 1 << 22  # read at a time
_INDEX = "__index_level_"  # how pandas names an index in a Parquet file


def is_stored(X: Any) -> bool:
    return isinstance(X, str | os.PathLike) or type(X).__module__.startswith("zarr.")


def _gather(
    blocks: Iterable[Array], shape: tuple[int, int], dtype: Any, spill_from: float
) -> Array:
    with spilling(spill_from):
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


def _zarr(array: Any, spill_from: float) -> Array:
    array = _numbers(array)
    step = array.chunks[0] * max(1, _ENTRIES // (array.chunks[0] * array.shape[1]))
    blocks = (array[start : start + step] for start in range(0, array.shape[0], step))
    return _gather(blocks, array.shape, array.dtype, spill_from)


def _natural(path: Path) -> list[Any]:
    """Sorts part-2 before part-10."""
    return [int(x) if x.isdecimal() else x for x in re.split(r"(\d+)", path.as_posix())]


def parquet_files(path: Path) -> list[Path]:
    """The file itself, or those in a folder, in the order of their names and the numbers there."""
    found = [path] if path.is_file() else path.rglob("*")
    files = [x for x in found if x.suffix.lower() in (".parquet", ".pq") and x.is_file()]
    shown = [x for x in files if not any(part[0] in "._" for part in x.relative_to(path).parts)]
    return sorted(shown, key=_natural)


def _parquet(files: list[Path], spill_from: float) -> tuple[Array, list[str] | None]:
    import polars as pl

    table = pl.scan_parquet(files, glob=False, hive_partitioning=False)
    table = table.drop(name for name in table.collect_schema() if name.startswith(_INDEX))
    schema, n = table.collect_schema(), table.select(pl.len()).collect().item()
    names: list[str] | None = schema.names()
    if len(schema) == 1 and isinstance(schema.dtypes()[0], pl.List | pl.Array) and n:
        width, names = len(table.head(1).collect().item()), None
        vectors = pl.first().cast(pl.Array(kind := schema.dtypes()[0].inner, width))  # type: ignore[attr-defined]
        table, schema = table.select(vectors), pl.Schema({schema.names()[0]: kind})
    for name, kind in schema.items():
        if not (kind.is_numeric() or kind == pl.Boolean):
            raise ValueError(f"Column {name!r} of {files[0]} holds {kind}, not numbers.")
    narrow = (pl.Float32, pl.Boolean, pl.Int8, pl.UInt8, pl.Int16, pl.UInt16)
    dtype = np.float32 if all(kind in narrow for kind in schema.dtypes()) else np.float64
    shape = n, width if names is None else len(names)
    step = 1 + _ENTRIES // max(1, shape[1])
    batches = table.collect_batches(chunk_size=step)
    blocks = (x.to_numpy() if names else x.to_series().to_numpy() for x in batches)
    return _gather(blocks, shape, dtype, spill_from), names


def read_stored(X: Any, spill_from: float) -> tuple[Array, list[str] | None]:
    """The rows as one array, in a scratch file from that size on, and the columns' names."""
    if not isinstance(X, str | os.PathLike):
        return _zarr(X, spill_from), None
    if not (path := Path(X)).exists():
        raise FileNotFoundError(f"X names {path}, and there is no such file or folder.")
    if path.suffix.lower() == ".npy":
        return _numbers(np.lib.format.open_memmap(path, "r")), None
    if (path / "zarr.json").exists() or (path / ".zarray").exists():
        import zarr

        return _zarr(zarr.open_array(path, mode="r"), spill_from), None
    if not (files := parquet_files(path)):
        raise ValueError(f"{path} is no .npy file, Zarr array, Parquet file or folder of those.")
    from polars.exceptions import PolarsError

    try:
        return _parquet(files, spill_from)
    except PolarsError as error:
        raise ValueError(f"The Parquet files at {path} are not one table: {error}") from error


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
