"""For `metric="gower"`: a data frame of numbers, dates, categories and gaps as numbers and NaN."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from briskmap.runtime.arrays import Array

type Categories = list[list[str] | None]
"""For each column, its categories in order, or None where it is on a scale."""


def _is_scale(column: nw.Series[Any]) -> bool:
    return column.dtype.is_numeric() or column.dtype.is_temporal()


def _texts(column: nw.Series[Any]) -> tuple[Array, Array]:
    """Which cells have a value, and those values as text."""
    present = ~column.is_null().to_numpy().astype(bool)
    return present, np.array([str(cell) for cell in column.drop_nulls().to_list()], str)


def categories_of(X: Any) -> Categories | None:
    """None unless X is a data frame."""
    if not nw.dependencies.is_into_dataframe(X):
        return None
    columns = nw.from_native(X, eager_only=True).iter_columns()
    return [None if _is_scale(each) else np.unique(_texts(each)[1]).tolist() for each in columns]


def encoded(X: Any, categories: Categories) -> Array:
    """A category becomes its place in the list, and one that is not there the next number."""
    if not nw.dependencies.is_into_dataframe(X):
        raise ValueError("This model was fitted on a data frame, so it needs one.")
    frame = nw.from_native(X, eager_only=True)
    out = np.full(frame.shape, np.nan)
    for cells, column, known in zip(out.T, frame.iter_columns(), categories, strict=True):
        if column.is_null().all():
            continue
        if known is not None:
            present, texts = _texts(column)
            places = np.searchsorted(known, texts)
            cells[present] = np.where(np.isin(texts, known), places, len(known))
        elif not _is_scale(column):
            raise ValueError(f"Column {column.name!r} holds {column.dtype}, but it held numbers.")
        else:
            present, column = ~column.is_null().to_numpy().astype(bool), column.drop_nulls()
            if column.dtype == nw.Duration:
                column = column.dt.total_microseconds()
            elif column.dtype in (nw.Date, nw.Datetime):
                column = column.dt.timestamp("us")
            cells[present] = column.cast(nw.Float64).to_numpy()
    return out
