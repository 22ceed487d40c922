"""Array names and allocation for kernels."""

import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

type Array = NDArray[Any]

LANES = 16
"""Four-byte values in one vector. It is the same on every CPU, so sums keep their order."""


def round_up(count: int, multiple: int = LANES) -> int:
    return -(-count // multiple) * multiple


def aligned(shape: tuple[int, ...], dtype: DTypeLike = np.float32) -> Array:
    """Zeros that start on a cache line. A vector load across two lines costs double."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    raw = np.zeros(size + 64, np.uint8)
    return np.ndarray(shape, dtype, raw, -raw.ctypes.data % 64)


def offsets(counts: Array) -> Array:
    """Where each group starts when groups of these sizes lie end to end, and then the total."""
    starts = np.zeros(len(counts) + 1, np.int64)
    np.cumsum(counts, out=starts[1:])
    return starts


def padded(block: Array, dtype: DTypeLike = np.float32) -> Array:
    """An aligned copy whose rows are filled up with zeros to whole vectors."""
    out = aligned((len(block), round_up(block.shape[1])), dtype)
    out[:, : block.shape[1]] = block
    return out
