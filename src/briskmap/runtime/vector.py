"""A vector type for kernels, with Python's operators.

A vector is 64 bytes on every CPU, and LLVM splits it into the registers that the target has. So a
kernel is written once, does not rest on the auto-vectoriser, and rounds alike everywhere. A vector
of `depth` d is a stack of d such vectors: 16 points with d coordinates each. In an operation a
scalar stands for every lane, and a vector of depth 1 for every layer.
"""

import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from briskmap.runtime.arrays import LANES

type Vector = Any
"""A vector value, in the annotations of kernels."""
type Lowering = tuple[Any, Callable[..., Any]]
"""What an intrinsic returns: its signature and the function that emits its code."""

I32, I64 = ir.IntType(32), ir.IntType(64)


class VectorType(types.Type):
    def __init__(self, dtype: Any, depth: int = 1) -> None:
        self.dtype, self.depth = dtype, depth
        self.lanes = LANES // 2 if getattr(dtype, "bitwidth", 0) == 64 else LANES
        super().__init__(f"Vector({dtype}, {depth})")


@register_model(VectorType)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: VectorType) -> None:
        layer = ir.VectorType(manager.lookup(kind.dtype).get_value_type(), kind.lanes)
        super().__init__(manager, kind, ir.ArrayType(layer, kind.depth))


def shuffle(builder: Any, first: Any, lanes: Iterable[int], second: Any = None) -> Any:
    picks = list(lanes)
    mask = ir.VectorType(I32, len(picks))(picks)
    return builder.shuffle_vector(first, first if second is None else second, mask)


def repeat(builder: Any, scalar: Any, lanes: int) -> Any:
    one = builder.insert_element(ir.VectorType(scalar.type, lanes)(None), scalar, I32(0))
    return shuffle(builder, one, [0] * lanes)


def call(builder: Any, name: str, result: Any, *args: Any) -> Any:
    """Call one of LLVM's own intrinsics."""
    kind = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), args)


def layers(context: Any, builder: Any, value: Any, kind: Any, like: VectorType) -> list[Any]:
    """The LLVM vectors of `value`, broadcast to the shape of `like`."""
    if isinstance(kind, VectorType):
        return cgutils.unpack_tuple(builder, value, kind.depth) * (like.depth // kind.depth)
    scalar = context.cast(builder, value, kind, like.dtype)
    return [repeat(builder, scalar, like.lanes)] * like.depth


def _common(kinds: Sequence[Any]) -> VectorType | None:
    vectors = [kind for kind in kinds if isinstance(kind, VectorType)]
    return VectorType(vectors[-1].dtype, max(v.depth for v in vectors)) if vectors else None


def _lanewise(emit: Callable[..., Any]) -> Callable[..., Any]:
    """Turn `emit(builder, dtype, *llvm_vectors)` into code for broadcast operands of any depth."""

    def generate(context: Any, builder: Any, signature: Any, values: Sequence[Any]) -> Any:
        like: Any = _common(signature.args)
        if isinstance(signature.return_type, VectorType) and like.dtype == types.boolean:
            like = VectorType(signature.return_type.dtype, like.depth)
        pairs = zip(values, signature.args, strict=True)
        operands = zip(*(layers(context, builder, *pair, like) for pair in pairs), strict=True)
        return cgutils.pack_array(builder, [emit(builder, like.dtype, *row) for row in operands])

    return generate


def _define(functions: Iterable[Any], emit: Callable[..., Any], dtype: Any = None) -> None:
    def typer(left: Any, right: Any) -> VectorType | None:
        like = _common((left, right))
        return like and VectorType(dtype or like.dtype, like.depth)

    for function in functions:
        type_callable(function)(lambda _: typer)
        for pair in (
            (VectorType, VectorType),
            (VectorType, types.Number),
            (types.Number, VectorType),
        ):
            lower_builtin(function, *pair)(_lanewise(emit))


def _arithmetic(for_floats: str, for_integers: str) -> Callable[..., Any]:
    def emit(builder: Any, dtype: Any, left: Any, right: Any) -> Any:
        name = for_floats if isinstance(dtype, types.Float) else for_integers
        return getattr(builder, name)(left, right)

    return emit


def _comparison(symbol: str) -> Callable[..., Any]:
    def emit(builder: Any, dtype: Any, left: Any, right: Any) -> Any:
        if isinstance(dtype, types.Float):
            return builder.fcmp_ordered(symbol, left, right)
        return builder.icmp_signed(symbol, left, right)

    return emit


def _choice(symbol: str) -> Callable[..., Any]:
    """The left operand where it compares so, else the right one, which is what a NaN gives."""
    return lambda builder, dtype, left, right: builder.select(
        _comparison(symbol)(builder, dtype, left, right), left, right
    )


_define((operator.add, operator.iadd), _arithmetic("fadd", "add"))
_define((operator.sub, operator.isub), _arithmetic("fsub", "sub"))
_define((operator.mul, operator.imul), _arithmetic("fmul", "mul"))
_define((operator.truediv,), _arithmetic("fdiv", "sdiv"))
_define((operator.and_,), _arithmetic("", "and_"))
_define((operator.or_,), _arithmetic("", "or_"))
_define((operator.xor,), _arithmetic("", "xor"))
_define((operator.lshift,), _arithmetic("", "shl"))
_define((operator.rshift,), _arithmetic("", "ashr"))
_define((operator.lt,), _comparison("<"), types.boolean)
_define((operator.le,), _comparison("<="), types.boolean)
_define((operator.gt,), _comparison(">"), types.boolean)
_define((operator.eq,), _comparison("=="), types.boolean)


@intrinsic
def minimum(_: Any, left: Any, right: Any) -> Lowering:
    kind: Any = _common((left, right))
    return kind(left, right), _lanewise(_choice("<"))


@intrinsic
def maximum(_: Any, left: Any, right: Any) -> Lowering:
    kind: Any = _common((left, right))
    return kind(left, right), _lanewise(_choice(">"))


@intrinsic
def where(_: Any, mask: Any, chosen: Any, other: Any) -> Lowering:
    """`chosen` where `mask` holds, else `other`. Two scalars give float32."""
    kind = _common((chosen, other)) or VectorType(types.float32)
    return kind(mask, chosen, other), _lanewise(lambda builder, _, *args: builder.select(*args))


def _function(name: str) -> Any:
    return intrinsic(lambda _, x: (x(x), _lanewise(lambda b, _, v: call(b, name, v.type, v))))


def _conversion(instruction: str, dtype: Any, element: Any) -> Any:
    def emit(builder: Any, _: Any, layer: Any) -> Any:
        return getattr(builder, instruction)(layer, ir.VectorType(element, LANES))

    return intrinsic(lambda _, x: (VectorType(dtype, x.depth)(x), _lanewise(emit)))


def _reduction(emit: Callable[..., Any]) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Sequence[Any]) -> Any:
        layer = builder.extract_value(values[0], 0)
        while (half := layer.type.count // 2) > 0:
            low, high = (shuffle(builder, layer, range(at, at + half)) for at in (0, half))
            layer = emit(builder, signature.return_type, low, high)
        return builder.extract_element(layer, I32(0))

    return intrinsic(lambda _, x: (x.dtype(x), generate))


sqrt, absolute = _function("llvm.sqrt.v16f32"), _function("llvm.fabs.v16f32")
popcount = _function("llvm.ctpop.v16i32")
to_float = _conversion("sitofp", types.float32, ir.FloatType())
truncate = _conversion("fptosi", types.int32, I32)
float_bits = _conversion("bitcast", types.int32, I32)
from_bits = _conversion("bitcast", types.float32, ir.FloatType())
total, largest = _reduction(_arithmetic("fadd", "add")), _reduction(_choice(">"))


@intrinsic
def full(_: Any, scalar: Any) -> Lowering:
    """A vector with `scalar` in every lane. Any float gives float32."""
    kind = VectorType(types.float32 if isinstance(scalar, types.Float) else scalar)

    def generate(context: Any, builder: Any, signature: Any, values: Sequence[Any]) -> Any:
        return cgutils.pack_array(builder, layers(context, builder, values[0], scalar, kind))

    return kind(scalar), generate


@intrinsic
def dot(_: Any, left: Any, right: Any) -> Lowering:
    """The sum over layers of `left * right`: for each lane, the dot product of two points."""

    def generate(context: Any, builder: Any, signature: Any, values: Sequence[Any]) -> Any:
        operands = (cgutils.unpack_tuple(builder, value) for value in values)
        result, *products = map(builder.fmul, *operands)
        for product in products:
            result = builder.fadd(result, product)
        return cgutils.pack_array(builder, [result])

    return VectorType(left.dtype)(left, right), generate


@intrinsic
def mask_bits(_: Any, mask: Any) -> Lowering:
    """An integer whose bit i says whether lane i holds."""

    def generate(context: Any, builder: Any, signature: Any, values: Sequence[Any]) -> Any:
        bits = builder.bitcast(builder.extract_value(values[0], 0), ir.IntType(LANES))
        return builder.zext(bits, I64)

    return types.int64(mask), generate


@intrinsic
def slide(_: Any, before: Any, after: Any) -> Lowering:
    """The last lane of `before`, then all lanes of `after` but its last."""
    lanes = range(after.lanes - 1, 2 * after.lanes - 1)
    return after(before, after), _lanewise(lambda builder, _, a, b: shuffle(builder, a, lanes, b))
