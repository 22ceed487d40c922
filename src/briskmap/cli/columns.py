"""Splitting a table into features and annotations."""

import difflib
import fnmatch
import unicodedata
from collections.abc import Iterable, Sequence

import numpy as np
import polars as pl

from briskmap.cli import numbers
from briskmap.cli.table import Table
from briskmap.runtime.arrays import Array


def listing(names: Sequence[str], most: int = 12) -> str:
    shown = names if len(names) <= most else [*names[: most - 3], "...", *names[-2:]]
    return ", ".join(name if name.isprintable() else repr(name) for name in shown)


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def named(wanted: Iterable[str], names: Sequence[str]) -> list[int]:
    """The place of each name, in any letter case if it is not there as it is."""
    places = {_folded(name): at for at, name in enumerate(names)}
    places |= {name: at for at, name in enumerate(names)}
    found = []
    for name in wanted:
        if (at := places.get(name, places.get(_folded(name)))) is None:
            near = listing(difflib.get_close_matches(name, names, cutoff=0))
            hint = f"The nearest: {near}." if near else "Give the rows some with --annotations."
            raise ValueError(f"The input has no column {name!r}. {hint}")
        found.append(at)
    return found


def matching(patterns: Iterable[str], names: Sequence[str]) -> list[int]:
    """The places of the names that flags give: whole, in lists with commas, or with wildcards."""
    found: list[int] = []
    for pattern in patterns:
        for part in [pattern] if pattern in names else map(str.strip, pattern.split(",")):
            matches = [] if part in names else fnmatch.filter(names, part)
            found += named(matches or [part], names)
    return [*dict.fromkeys(found)]


def features(table: Table, keys: list[str], decimal: str | None, missing: bool) -> Array:
    """These columns as numbers. With `missing`, an empty cell is NaN and no error."""
    cells = table.frame.select(keys)
    if cells.is_empty():
        raise ValueError("The table has no rows.")
    for key, dtype in cells.schema.items():
        if not (dtype.is_numeric() or dtype in (pl.String, pl.Boolean)):
            raise ValueError(f"Column {table.names[key]!r} holds {dtype}, not numbers.")
    if not table.typed:
        X = numbers.parse(cells, decimal, table.names, table.rows)
    else:
        single = all(dtype == pl.Float32 for dtype in cells.dtypes)
        X = cells.cast(pl.Float32 if single else pl.Float64, strict=False).to_numpy(order="c")
    if (bad := ~np.isfinite(X)).any() and missing:
        bad &= ~numbers.is_empty(cells.cast(pl.String))
    if bad.any():
        row, column = divmod(int(bad.argmax()), X.shape[1])
        words = [cell for cell in table.frame.row(row) if cell is not None]
        if not table.typed and len(keys) > 1 and bad[row].all():
            raise ValueError(
                f"Row {table.rows[row]} holds no numbers, only {listing(words, 5)[:80]!r}. "
                "If it is a note or a row of units, delete it."
            )
        name, cell = table.names[keys[column]], cells[row, column]
        fault = "is empty" if cell is None else f"holds {str(cell)[:40]!r}, not a number"
        more = f" There are {bad.sum():,} such cells." if bad.sum() > 1 else ""
        raise ValueError(
            f"Row {table.rows[row]}, column {name!r} {fault}.{more} "
            f"Mend the table, or keep the column out of the map with --annotate {name!r}."
        )
    return X


def _annotation(table: Table, key: str, decimal: str | None) -> pl.Series:
    """The column as numbers where that loses nothing: 007 and 2024-01-31 stay text."""
    column = table.frame[key]
    if table.typed or column.null_count() == len(column):
        return column
    whole = column.cast(pl.Int64, strict=False)
    if whole.cast(pl.String).eq_missing(column).all():
        return whole
    if key not in table.numeric or column.str.contains(r"^(0\d|\+|-?\d{16})").any():
        return column
    try:
        values = numbers.parse(column.to_frame(), decimal, table.names, table.rows)
    except ValueError:
        return column
    lost = np.isnan(values) & ~numbers.is_empty(column.to_frame())
    return column if lost.any() else pl.Series(values[:, 0], nan_to_null=True)


def annotations(table: Table, keys: Iterable[str], decimal: str | None) -> pl.DataFrame:
    return pl.DataFrame([_annotation(table, key, decimal).rename(table.names[key]) for key in keys])


def remarks(X: Array, names: list[str], metric: str) -> list[str]:
    """Warnings about features that would make a map of something else than the user means."""
    notes, some = [], X[:: 1 + len(X) // 1000]
    if len(X) >= 10:
        for at in np.flatnonzero((np.diff(X[:100], axis=0) == 1).all(axis=0)):
            notes.append(
                f"{names[at]!r} counts the rows. If it is no measurement, "
                f"pass --annotate {names[at]!r}."
            )
    with np.errstate(all="ignore"):
        shares = (variances := some.var(axis=0)) / variances.sum()
    if metric == "euclidean" and len(names) > 2 and shares.max() > 0.9:
        notes.append(
            f"{names[shares.argmax()]!r} makes up {shares.max():.0%} of the variance, so the map "
            "shows little else. --metric seuclidean weighs all columns alike."
        )
    return notes
