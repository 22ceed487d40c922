"""Counter-based random numbers: a draw depends on its key and its number, not on earlier draws.

So no draw depends on which thread makes it, on the CPU or on NumPy's version.
"""

from typing import Any
from zlib import crc32

import numpy as np

from briskmap.runtime.arrays import Array
from briskmap.runtime.jit import inline

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_FIRST, _SECOND = np.uint64(0xBF58476D1CE4E5B9), np.uint64(0x94D049BB133111EB)


def _splitmix(key: Any, counter: Any) -> Any:
    """The 64 bits that SplitMix64 (Steele, Lea and Flood 2014) gives at step `counter`."""
    bits = np.uint64(key) + np.uint64(counter) * _GOLDEN
    bits = (bits ^ (bits >> np.uint64(30))) * _FIRST
    bits = (bits ^ (bits >> np.uint64(27))) * _SECOND
    return bits ^ (bits >> np.uint64(31))


draw = inline(_splitmix)


def draws(key: int, count: int) -> Array:
    """The first `count` draws of `key`, as uint64."""
    return _splitmix(key, np.arange(1, count + 1, dtype=np.uint64))


def derive(key: int, purpose: str) -> int:
    """A key of its own for each use of a seed. It fits an int64."""
    return int(_splitmix(key, np.array([crc32(purpose.encode())], np.uint64))[0]) >> 1


def _to_uniform(bits: Array) -> Array:
    return (bits >> np.uint64(40)).astype(np.float32) / (1 << 23) - 1


def uniform(key: int, shape: tuple[int, int]) -> Array:
    """float32 values in [-1, 1)."""
    return _to_uniform(draws(key, shape[0] * shape[1]).reshape(shape))


def uniform_each(keys: Array, count: int) -> Array:
    """`count` such values for each of the keys."""
    return _to_uniform(_splitmix(keys[:, None], np.arange(1, count + 1)))


def sample(key: int, n: int, size: int) -> Array:
    """`min(n, size)` of `range(n)` in rising order, one from each of that many equal stretches."""
    size = min(n, size)
    edges = np.arange(size + 1) * n // size
    within = draws(key, size) % np.diff(edges).astype(np.uint64)
    return (edges[:-1] + within.astype(np.int64)).astype(np.int32)
