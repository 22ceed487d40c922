"""Finding the table among a file's cells: its header, its rows and its columns of numbers."""

import re
from dataclasses import dataclass, field
from itertools import compress

import numpy as np
import polars as pl

from briskmap.cli.numbers import is_empty, numberlike, stacked, unstacked
from briskmap.runtime.arrays import Array
from briskmap.runtime.threads import over, using

_HEAD = 60
_UNNAMED = re.compile(r"|Unnamed: \d+|__index_level_\d+__")
_TOTAL = re.compile(r"((grand )?totals?|sum):?", re.IGNORECASE)


@dataclass(frozen=True)
class Table:
    """The frame's columns go by keys of our own, since Polars reads some names as patterns."""

    frame: pl.DataFrame
    names: dict[str, str]
    """The user's name for each key. No two are the same."""
    numeric: list[str]
    """The keys of the columns that are features unless a flag says otherwise."""
    rows: Array
    """Each row's number, as a spreadsheet shows it."""
    named: bool = True
    typed: bool = False
    """Whether the file gave the columns types. If not, they all hold text."""
    notes: list[str] = field(default_factory=list)


def unique(names: list[str]) -> list[str]:
    """Repeats become "name (2)" and so on."""
    seen: dict[str, int] = {}
    for name in names:
        numbered = name
        while numbered in seen:
            seen[name] += 1
            numbered = f"{name} ({seen[name]})"
        seen[numbered] = 1
    return [*seen]


def typed_table(frame: pl.DataFrame) -> Table:
    """For a frame whose columns have types already. A column of vectors gives many columns."""
    columns: list[pl.Series] = []
    for column in frame:
        if isinstance(column.dtype, pl.List | pl.Array) and column.dtype.inner.is_numeric():
            lists = column.arr.to_list() if isinstance(column.dtype, pl.Array) else column
            if (lengths := lists.list.len()).n_unique() == 1 and len(lengths) and lengths[0]:
                columns += [
                    lists.list.get(at).rename(f"{column.name}[{at}]") for at in range(lengths[0])
                ]
                continue
        columns.append(column)
    index = [bool(_UNNAMED.fullmatch(each.name)) for each in columns]
    names = unique(["index" if i else each.name for i, each in zip(index, columns, strict=True)])
    return Table(
        pl.DataFrame([each.rename(str(at)) for at, each in enumerate(columns)]),
        {str(at): name for at, name in enumerate(names)},
        [str(at) for at, each in enumerate(columns) if each.dtype.is_numeric() and not index[at]],
        np.arange(1, frame.height + 1),
        typed=True,
    )


def _trimmed(cells: pl.DataFrame) -> tuple[pl.DataFrame, Array]:
    """The cells without padding, empty rows and empty columns, and the numbers of the rows."""
    n, columns = cells.height, cells.get_columns()
    filled = np.zeros(cells.shape, bool, order="F")

    def trim(start: int, stop: int) -> None:
        texts = stacked(pl.DataFrame(columns[start:stop])).str.strip_chars().replace("", None)
        filled[:, start:stop] = unstacked(texts.is_not_null(), n)
        for at in range(start, stop):
            columns[at] = texts.slice((at - start) * n, n).rename(str(at))

    if not cells.is_empty():
        with using(-1):
            over(cells.width, 1 + (1 << 19) // n, trim)
    if not (rows := filled.any(axis=1)).any():
        raise ValueError("The table is empty.")
    cells = pl.DataFrame([columns[at] for at in np.flatnonzero(filled.any(axis=0))])
    return cells.filter(rows), np.flatnonzero(rows) + 1


def _numbers_as_names(head: pl.DataFrame) -> bool:
    """Whether the first row counts up, as years or wavelengths do, while the others do not."""
    values = (
        head.select(pl.all().str.replace(",", ".", literal=True))
        .cast(pl.Float64, strict=False)
        .to_numpy()
    )
    with np.errstate(invalid="ignore"):
        steps = np.diff(values[:, np.isfinite(values[0])])
    if steps.shape[1] < 2:
        return False
    even = (steps == steps[:, :1]).all(axis=1) & (steps[:, 0] >= 1) & (steps[:, 0] % 1 == 0)
    ordered = ((steps > 0).all(axis=1) | (steps < 0).all(axis=1)) & (steps.shape[1] >= 8)
    return any(sign[0] and 4 * sign[1:].sum() < len(sign) for sign in (even, ordered))


def _like_an_index(column: pl.Series) -> bool:
    """Whether each row has a name or a whole number of its own."""
    if column.has_nulls() or not column.is_unique().all():
        return False
    return not column.str.contains(r"^[+-]?\d*[.,]\d+([eE][+-]?\d+)?$").any()


def _counts_up(column: pl.Series) -> bool:
    whole = column.cast(pl.Int64, strict=False)
    return not whole.has_nulls() and bool((whole.diff() > 0).all())


def _header(cells: pl.DataFrame, header: bool | None) -> tuple[int, bool]:
    """The table's first row, past any title, and whether it holds the names of the columns."""
    head = cells.head(_HEAD)
    filled = unstacked(stacked(head).is_not_null(), len(head))
    numbers = numberlike(head)
    body = slice(len(head) // 2, None)
    numeric = 2 * numbers[body].sum(axis=0) > filled[body].sum(axis=0)
    counts, width = filled.sum(axis=1), filled[body].any(axis=0).sum()
    if not numeric.any():
        return int((2 * counts > width).argmax()), header is not False
    # A line such as "Rows, 500" above the table has a number too, but does not fill the row.
    is_data = 2 * numbers[:, numeric].sum(axis=1) > numeric.sum()
    is_data &= (counts >= width - 1) | (numbers.sum(axis=1) >= min(3, width))
    first = int(is_data.argmax())
    if first and 2 * counts[:first].max() > width:
        words = (filled & ~numbers)[:first].sum(axis=1)
        best = int((counts[:first] * (width + 1) + words).argmax())
        return best, header is not False
    if header is None:
        corner = not filled[first, 0] and _like_an_index(cells[first + 1 :, 0])
        header = corner or _numbers_as_names(head[first:])
    return first, header


def _numeric(cells: pl.DataFrame) -> list[str]:
    """The columns where most cells that hold anything look like numbers."""
    sample = cells[list(range(0, cells.height, 1 + cells.height // max(50, 50_000 // cells.width)))]
    numbers, known = numberlike(sample).sum(axis=0), (~is_empty(sample)).sum(axis=0)
    if (blank := known == 0).any():
        whole = cells[:, np.flatnonzero(blank).tolist()]
        numbers[blank], known[blank] = numberlike(whole).sum(axis=0), (~is_empty(whole)).sum(axis=0)
    return list(compress(cells.columns, (2 * numbers >= known) & (known > 0)))


def find_table(cells: pl.DataFrame, header: bool | None) -> Table:
    cells, rows = _trimmed(cells)
    start, named = _header(cells, header)
    notes = [f"Skipped what is above row {rows[start]}, as a title."] * (start > 0)
    titles = {key: title or "" for key, title in cells.row(start, named=True).items() if named}
    if header is None and not named:
        notes.append(f"Read row {rows[start]} as data. If it names the columns, pass --header.")
    elif header is None and 2 * numberlike(cells[start]).sum() > cells.width:
        notes.append(f"Read row {rows[start]} as column names. If it is data, pass --no-header.")
    cells, rows = cells[start + named :], rows[start + named :]
    if cells.is_empty():
        raise ValueError("The table has no rows below its header.")
    first = cells.to_series()
    if _TOTAL.fullmatch(first[-1] or "") and (first == first[-1]).sum() == 1 and len(first) > 1:
        notes.append(f"Left out row {rows[-1]}, as a row of totals.")
        cells, rows = cells[:-1], rows[:-1]
    cells = pl.DataFrame([c for c in cells if titles.get(c.name) or c.null_count() < len(c)])
    names = [titles.get(key, "") for key in cells.columns]
    short = named and all(names[:-1]) and not names[-1] and not cells[:, -1].has_nulls()
    if short and _like_an_index(cells[:, 0]):
        names = ["", *names[:-1]]  # R's write.table gives the row names no cell in the header
    if not names[-1] and 2 * (last := cells[:, -1]).null_count() > len(last):
        row = rows[last.is_not_null().arg_max()]
        raise ValueError(f"Row {row} has more cells than the others. Is a separator not quoted?")
    n_index = next((at for at, name in enumerate(names) if not _UNNAMED.fullmatch(name)), 0)
    index = {
        column.name
        for at, (name, column) in enumerate(zip(names, cells, strict=True))
        if at < n_index or (named and _UNNAMED.fullmatch(name) and _counts_up(column))
    }
    names = [
        "index" if key in index else name or f"column {at + 1}"
        for at, (key, name) in enumerate(zip(cells.columns, names, strict=True))
    ]
    numeric = [key for key in _numeric(cells) if key not in index]
    return Table(
        cells,
        dict(zip(cells.columns, unique(names), strict=True)),
        numeric,
        rows,
        named,
        notes=notes,
    )
