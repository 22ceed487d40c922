"""Array names and allocation for kernels."""

import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from briskmap.runtime.scratch import new_bytes
from briskmap.runtime.threads import over

type Array = NDArray[Any]

LANES = 16
"""Four-byte values in one vector. It is the same on every CPU, so sums keep their order."""


def round_up(count: int, multiple: int = LANES) -> int:
    return -(-count // multiple) * multiple


def aligned(shape: tuple[int, ...], dtype: DTypeLike = np.float32, zeros: bool = True) -> Array:
    """A new array that starts on a cache line. A vector load across two lines costs double."""
    raw = new_bytes(math.prod(shape) * np.dtype(dtype).itemsize + 64, zeros)
    return np.ndarray(shape, dtype, raw, -raw.__array_interface__["data"][0] % 64)


def take_rows(rows: Array, numbers: Array) -> Array:
    """`rows[numbers]`, aligned."""
    out = aligned((len(numbers), rows.shape[1]), rows.dtype, zeros=False)
    return rows.take(numbers, axis=0, out=out, mode="clip")


def copied(array: Array) -> Array:
    """A copy made on all threads, since fresh memory is slow to touch."""
    out = np.empty_like(array)
    over(len(array), 1 << 20, lambda start, stop: np.copyto(out[start:stop], array[start:stop]))
    return out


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


def grouped(labels: Array) -> Array:
    """The positions of int32 labels, by label and then by position. It beats a stable argsort."""
    return np.sort(labels.astype(np.int64) << 32 | np.arange(len(labels))).astype(np.int32)
