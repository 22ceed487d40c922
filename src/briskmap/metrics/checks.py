"""Values that a metric cannot take, reported by row and column."""

from typing import NoReturn

import numpy as np

from briskmap.metrics import changes, formulas
from briskmap.metrics.block import Block
from briskmap.metrics.catalog import Metric
from briskmap.runtime.arrays import Array


def refuse(block: Block, bad: Array, first_row: int, advice: str) -> NoReturn:
    """Raise for the first entry that `bad` marks."""
    entry = int(bad.argmax())
    (row, column), value = block.place(entry), block.values.flat[entry]
    what = "NaN" if np.isnan(value) else "infinity" if np.isinf(value) else value
    raise ValueError(f"X has {what} in row {first_row + row}, column {column}. {advice}")


def check_values(block: Block, metric: Metric, name: object, first_row: int) -> None:
    values = block.values
    if not values.size or (callable(name) and metric.missing):
        return
    low, high = values.min(), values.max()
    if not (np.isfinite(low) and np.isfinite(high)):
        bad = np.isinf(values) if metric.missing else ~np.isfinite(values)
        if bad.any():
            advice = "Drop or impute it. For missing values, metric='nan_euclidean' takes NaN."
            refuse(block, bad, first_row, advice)
    if metric.nonnegative and low < 0:
        refuse(block, values < 0, first_row, f"Negative values in data do not fit metric={name!r}.")
    if metric.change is changes.unpacked and (bad := ~np.isin(values, np.arange(256))).any():
        refuse(block, bad, first_row, f"metric={name!r} needs bytes, as np.packbits makes them.")
    if metric.change is changes.as_is and metric.degree is None:
        limit = float(np.finfo(np.float32).max)
        if max(-float(low), float(high)) > limit:
            refuse(block, np.abs(values) > limit, first_row, "Rescale X: it must fit float32.")
    if metric.formula is formulas.POINCARE:
        squares = block.map(lambda x: np.square(x.astype(np.float32), dtype=np.float64)).sum()
        if (squares >= 1).any():
            row = first_row + int((squares >= 1).argmax())
            raise ValueError(f"metric='poincare' needs rows shorter than 1, but row {row} is not.")
