"""Array steps that run wherever the array lives, so that a stage's control flow is written once.

These are the versions for NumPy. The GPU backend registers its own for tensors, here and for each
kernel that is a `singledispatch`. Indexing and arithmetic are spelled alike in both.
"""

from functools import singledispatch
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from briskmap.runtime.arrays import Array, aligned
from briskmap.runtime.random import uniform


@singledispatch
def on_host(value: Any) -> Any:
    """The value in the computer's own memory. It is a copy only if it has to be."""
    return value


@singledispatch
def beside(like: Any, values: Any) -> Array:
    """`values`, where `like` lives."""
    return values


@singledispatch
def zeros_beside(like: Any, shape: tuple[int, ...], dtype: DTypeLike = np.float32) -> Array:
    return aligned(shape, dtype)


@singledispatch
def counting_beside(like: Any, n: int) -> Array:
    return np.arange(n, dtype=np.int32)


@singledispatch
def uniform_beside(like: Any, key: int, shape: tuple[int, int]) -> Array:
    return uniform(key, shape)


@singledispatch
def rows_at(array: Any, numbers: Array) -> Array:
    return array.take(numbers, axis=0)  # several times faster than indexing, for short rows


@singledispatch
def group_means(array: Any, groups: Array) -> Array:
    """The float32 mean of the rows in each group, and 0 for a group that has none."""
    sizes = np.maximum(np.bincount(groups), 1)
    return np.stack([np.bincount(groups, axis) / sizes for axis in array.T], 1, dtype=np.float32)
