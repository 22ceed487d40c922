"""Numbers as people write them: with decimal commas, grouped thousands or a typographic minus."""

import numpy as np
import polars as pl

from briskmap.runtime.arrays import Array

_GROUPS = {".": r"[, '’]", ",": r"[. '’]"}
_EMPTY = r"(?i)^(n\.?/?a\.?|nan|null|none|missing|[-?.–—]+|#[a-z0/]+[!?]?)$"
# Not all of these can be read, but a column of them must not pass for text.
_NUMBERLIKE = (
    r"^[(<>~$€£¥+\- ]{0,4}(\d+|\d{1,3}([., '’]\d{3})+|)(\d|[.,]\d+)?([eE][+-]?\d+)?[)%$€£\- ]{0,3}$"
)
_WITH_UNIT = r"^[+-]?(\d*[.,]\d+ ?|\d+ )[a-zA-Zμ°][a-zA-Z/23]{0,3}$"


def stacked(cells: pl.DataFrame) -> pl.Series:
    """Column after column. Polars is slow to plan an expression for each of thousands."""
    return pl.concat(cells.get_columns(), rechunk=True)


def unstacked(values: pl.Series, height: int) -> Array:
    return values.to_numpy().reshape(-1, height).T


def _tidy(cells: pl.Series) -> pl.Series:
    if not cells.str.contains(r"[^\x00-\x7f]").any():
        return cells
    return cells.str.normalize("NFKC").str.replace("−", "-", literal=True)


def _fits(cells: pl.Series, mark: str) -> pl.Series:
    whole = rf"(\d*|[1-9]\d{{0,2}}({_GROUPS[mark]}\d{{3}})+)"
    return cells.str.contains(rf"^[+-]?{whole}([{mark}]\d*)?([eE][+-]?\d+)?$").fill_null(False)


def is_empty(cells: pl.DataFrame) -> Array:
    """Whether each cell is empty, or holds a word for that."""
    return unstacked(stacked(cells).str.contains(_EMPTY).fill_null(True), cells.height)


def numberlike(cells: pl.DataFrame) -> Array:
    """Whether each cell looks like a number."""
    texts = stacked(cells)
    looks = texts.cast(pl.Float64, strict=False).is_finite().fill_null(False).to_numpy().copy()
    tidy = _tidy(texts.filter(~looks).fill_null(""))
    looks[~looks] = tidy.str.contains(f"{_NUMBERLIKE}|{_WITH_UNIT}") & tidy.str.contains(r"\d")
    return looks.reshape(-1, cells.height).T


def parse(cells: pl.DataFrame, mark: str | None, names: dict[str, str], rows: Array) -> Array:
    """Floats, and NaN for what is no number. `names` and `rows` serve an error message.

    Without a `mark`, it is the one that more cells need. 1,234 fits both, and so decides nothing.
    """
    plain = cells.cast(pl.Float64, strict=False)
    values = plain.to_numpy(order="c", writable=True)
    if mark != "," and plain.null_count().equals(cells.null_count()):
        return values
    tidy = _tidy(stacked(cells))
    point, comma = _fits(tidy, "."), _fits(tidy, ",")
    points, commas = (point & ~comma).sum(), (comma & ~point).sum()
    if not (mark or points or commas) and len(doubt := (point & tidy.str.contains(",")).arg_true()):
        column, row = divmod(doubt[0], cells.height)
        raise ValueError(
            f"Row {rows[row]}, column {names[cells.columns[column]]!r} holds "
            f"{cells[row, column]!r}, whose comma may mark decimals or thousands. "
            "Pass --decimal comma or --decimal point."
        )
    mark = mark or ("," if commas > points else ".")
    bare = tidy.str.replace_all(_GROUPS[mark], "").str.replace(",", ".", literal=True)
    values[:] = unstacked(bare.cast(pl.Float64, strict=False), cells.height)
    values[~unstacked(comma if mark == "," else point, cells.height)] = np.nan
    return values
