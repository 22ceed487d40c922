"""Changes of coordinates, made once for each row so that the formula for a pair stays cheap."""

import math

import numpy as np

from briskmap.metrics.block import Block, DenseBlock
from briskmap.runtime.arrays import Array

BLANK = 4.0
"""The length given to a row with no direction, which leaves it far from the whole unit sphere."""


def as_is(block: Block) -> Block:
    return block


def _bounded(block: Block) -> Block:
    """Each row times the power of two that brings its largest entry near 1, in float64."""
    exponents = np.frexp(block.map(np.abs).max().astype(np.float64))[1]
    return block.map(np.multiply, np.ldexp(1.0, -np.maximum(exponents, -1000)))


def unit(block: Block) -> Block:
    """Rows of length 1, between which the squared distance is twice the cosine distance."""
    if block.values.dtype != np.float32:  # whose squares float64 holds as they are
        block = _bounded(block)
    block, lengths = block.normalized()
    if lengths.all():
        return block
    return block.map(np.add, np.where(lengths > 0, 0, BLANK / np.sqrt(block.n_features)))


def centered_unit(block: Block) -> Block:
    block = _bounded(block)
    block = block.map(np.subtract, block.max())  # leaves a constant row exactly zero
    return unit(block.map(np.subtract, block.sum() / block.n_features))


def ranked_unit(block: Block) -> Block:
    return centered_unit(block.ranks())


def distribution(block: Block) -> Block:
    """Rows that sum to 1. A row of zeros stays so."""
    block = _bounded(block)
    sums = block.sum()
    return block.map(np.divide, np.where(sums > 0, sums, 1))


def smoothed_distribution(block: Block, z: float) -> Block:
    return distribution(block.map(lambda x: np.add(x, z, dtype=np.float64)))


def root(block: Block) -> Block:
    return block.map(lambda x: np.copysign(np.sqrt(np.abs(x)), x))


def root_unit(block: Block) -> Block:
    """Square roots of distributions, between which the distance is √2 times Hellinger's."""
    return unit(_bounded(block).map(np.sqrt))


def softmax_root_unit(block: Block) -> Block:
    return unit(block.map(lambda x, top: np.exp((x - top) / 2), block.max().astype(np.float64)))


def on_sphere(block: Block) -> Block:
    """Latitude and longitude in radians as a point of the unit sphere."""
    latitude, longitude = block.values.T.astype(np.float64)
    ring = np.cos(latitude)
    axes = (ring * np.cos(longitude), ring * np.sin(longitude), np.sin(latitude))
    return DenseBlock(np.stack(axes, axis=1))


def nonzero(block: Block) -> Block:
    return block.map(lambda x: x != 0)


def unpacked(block: Block) -> Block:
    return DenseBlock(np.unpackbits(block.values.astype(np.uint8), axis=1))


def light_unit(block: Block) -> Block:
    """Rows of length about 1 in their own precision, which is enough for a proxy."""
    lengths = np.sqrt(block.map(np.square).sum()).astype(block.values.dtype)
    return block.map(np.multiply, 1 / np.where(lengths > 0, lengths, 1))


def known(block: Block) -> Block:
    return block.map(np.nan_to_num)


def scattered(block: Block) -> Block:
    """For Gower's coordinates: categories, which start at 2, strewn over the numbers' own range."""

    def scatter(x: Array) -> Array:
        return np.where(x >= 2, x * np.float32(0.618034) % 1 * 2 - 0.5, np.nan_to_num(x, nan=0.5))

    return block.map(scatter)


def cumulative(block: Block) -> Block:
    """Running sums of dense rows. Sparse ones stay as they are."""
    return DenseBlock(block.values.cumsum(axis=1)) if isinstance(block, DenseBlock) else block


def power_of_two(magnitude: float) -> float:
    """The power of two at or just below `magnitude`, or 1 for 0. Dividing by it loses nothing."""
    return math.ldexp(0.5, max(math.frexp(magnitude)[1], -1000)) if magnitude else 1.0
