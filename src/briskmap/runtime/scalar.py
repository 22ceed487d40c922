"""Scalar instructions that Numba does not offer: bit tricks and shared counters."""

from collections.abc import Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from briskmap.runtime.access import address
from briskmap.runtime.vector import I32, I64, Lowering


@intrinsic
def lowest_bit(_: Any, bits: Any) -> Lowering:
    """The position of the lowest set bit of a nonzero integer."""
    return types.int64(types.int64), lambda _, b, __, args: b.cttz(args[0], ir.IntType(1)(1))


@intrinsic
def count_bits(_: Any, bits: Any) -> Lowering:
    return types.int64(types.int64), lambda _, b, __, args: b.ctpop(args[0])


@intrinsic
def bits_of(_: Any, value: Any) -> Lowering:
    return types.int32(types.float32), lambda _, b, __, args: b.bitcast(args[0], I32)


@intrinsic
def float_of(_: Any, bits: Any) -> Lowering:
    return types.float32(types.int32), lambda _, b, __, args: b.bitcast(args[0], ir.FloatType())


@intrinsic
def read_counter(_: Any, counters: Any, index: Any) -> Lowering:
    """Read an int64, and see all that was written before it was last raised."""

    def generate(context: Any, builder: Any, signature: Any, values: Sequence[Any]) -> Any:
        return builder.load_atomic(address(context, builder, signature, values), "acquire", 8)

    return types.int64(counters, index), generate


@intrinsic
def raise_counter(_: Any, counters: Any, index: Any) -> Lowering:
    """Add 1 to an int64, after all earlier writes."""

    def generate(context: Any, builder: Any, signature: Any, values: Sequence[Any]) -> None:
        builder.atomic_rmw("add", address(context, builder, signature, values), I64(1), "acq_rel")

    return types.void(counters, index), generate


@intrinsic
def claim(_: Any, counters: Any, index: Any, seen: Any) -> Lowering:
    """Add 1 to an int64 if it is still `seen`, and say whether it was."""

    def generate(context: Any, builder: Any, signature: Any, values: Sequence[Any]) -> Any:
        place, old = address(context, builder, signature, values), values[2]
        outcome = builder.cmpxchg(place, old, builder.add(old, I64(1)), "acq_rel", "acquire")
        return builder.extract_value(outcome, 1)

    return types.boolean(counters, index, types.int64), generate
