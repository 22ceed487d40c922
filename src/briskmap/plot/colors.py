"""From a column of labels or values to colors, alike in figures and in pages."""

import colorsys
import re
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from briskmap.diagnostics.diagnosis import points_of
from briskmap.runtime.arrays import Array

PLAIN, GRAY = "#2f6db5", "#b4b8be"
_FIRST = "1f77b4 ff7f0e 2ca02c d62728 9467bd 8c564b e377c2 243347 bcbd22 17becf"
_FEW = 20  # whole numbers with no more distinct values than this are labels


def _further(number: int) -> str:
    """Hues a golden angle apart, at three lightnesses."""
    rgb = colorsys.hls_to_rgb(0.12 + 0.382 * number, (0.68, 0.3, 0.5)[number % 3], 0.8)
    return "#" + bytes(round(255 * part) for part in rgb).hex()


PALETTE = [f"#{color}" for color in _FIRST.split()] + [_further(number) for number in range(30)]
RAMP = ["#440154", "#46327e", "#365c8d", "#277f8e", "#1fa187", "#4ac16d", "#a0da39", "#f0d91e"]
"""Viridis, with a darker end that shows on white."""


@dataclass(frozen=True)
class Labels:
    codes: Array
    """Each row's place in `names`, or -1 for none."""
    names: list[str]
    """The most frequent come first, one for each color of the palette. The rest are gray."""
    palette: Sequence[str] = tuple(PALETTE)


@dataclass(frozen=True)
class Values:
    values: Array
    low: float
    high: float


def flat(embedding: Any) -> Array:
    """The coordinates of an array or a fitted estimator, which must have two columns."""
    if (points := points_of(embedding)).shape[1] != 2:
        raise ValueError(f"A picture needs an embedding of 2 columns, not {points.shape[1]}.")
    return points


def _natural(name: str) -> list[Any]:
    """A sort key under which "cell 9" comes before "cell 10"."""
    parts = re.split(r"(^-?[0-9]{1,18}|[0-9]{1,18})", name.casefold())
    return [int(part) if at % 2 else part for at, part in enumerate(parts)]


def _labels(codes: Array, names: list[str]) -> Labels:
    order = np.argsort(-np.bincount(codes + 1, minlength=len(names) + 1)[1:], kind="stable")
    order[: len(PALETTE)] = sorted(order[: len(PALETTE)], key=lambda at: _natural(names[at]))
    return Labels(np.append(np.argsort(order), -1)[codes], [names[at] for at in order])


def coloring(column: Any, n: int, name: str = "color") -> Labels | Values:
    """Text, categories and a few whole numbers are labels. Other numbers lie on a scale."""
    values = np.array(column, object) if isinstance(column, list | tuple) else np.asarray(column)
    if values.shape != (n,):
        raise ValueError(f"{name} must have one entry for each of {n} rows, not {values.shape}.")
    categorical = str(getattr(column, "dtype", "")) == "category"
    if values.dtype.kind not in "iuf" or categorical:
        numbers: dict[Any, int] = {}
        listed = (values.astype(str) if values.dtype.kind in "mM" else values).tolist()
        codes = np.array([numbers.setdefault(each, len(numbers)) for each in listed])
        known = np.array([each is not None and str(each == each) == "True" for each in numbers])
        kinds = [each for each, there in zip(numbers, known, strict=True) if there]
        codes = np.where(known, np.cumsum(known) - 1, -1)[codes]
        numeric = all(isinstance(each, Real) and not isinstance(each, bool) for each in kinds)
        if categorical or not (kinds and numeric) or np.array(kinds).dtype.kind == "O":
            return _labels(codes, [str(each) for each in kinds])
        values = np.array(kinds)[codes] if known.all() else np.array([*kinds, np.nan])[codes]
    finite = values[np.isfinite(values)]
    kinds = np.unique(finite).tolist() if (finite == np.round(finite)).all() else []
    # Whole numbers past float64's reach are identifiers, and must keep every digit.
    huge = values.dtype.kind != "f" and max(-kinds[0], kinds[-1]) > 2**53
    if huge or 0 < len(kinds) <= _FEW or not len(finite):
        codes = np.where(np.isfinite(values), np.searchsorted(np.unique(finite), values), -1)
        return _labels(codes, [str(int(each)) for each in kinds])
    low, high = np.quantile(finite, [0.005, 0.995])  # a few outliers must not use up the scale
    return Values(values, *map(float, (low, high) if low < high else (finite.min(), finite.max())))
