"""Moving vectors between registers and C-contiguous arrays. No access checks its bounds."""

from collections.abc import Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from briskmap.runtime.arrays import LANES, round_up
from briskmap.runtime.vector import I32, I64, Lowering, VectorType, call, repeat, shuffle


def address(context: Any, builder: Any, signature: Any, values: Sequence[Any], at: int = 0) -> Any:
    """The address of `array[index]`, for arguments `at` and `at + 1`. Missing indices are 0."""
    kind, index_kind = signature.args[at : at + 2]
    array, index = context.make_array(kind)(context, builder, values[at]), values[at + 1]
    if isinstance(index_kind, types.BaseTuple):
        parts = list(zip(cgutils.unpack_tuple(builder, index), index_kind, strict=True))
    else:
        parts = [(index, index_kind)]
    indices = [context.cast(builder, *part, types.intp) for part in parts]
    indices += [I64(0)] * (kind.ndim - len(indices))
    return cgutils.get_item_pointer(context, builder, kind, array, indices)


def offset(builder: Any, pointer: Any, elements: Any, kind: Any) -> Any:
    """`pointer + elements`, as a pointer to `kind`."""
    step = I64(elements) if isinstance(elements, int) else elements
    return builder.bitcast(builder.gep(pointer, [step]), kind.as_pointer())


def _loader(kind: VectorType) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Sequence[Any]) -> Any:
        first, layer = address(context, builder, signature, values), context.get_value_type(kind)
        places = (offset(builder, first, LANES * i, layer.element) for i in range(kind.depth))
        return cgutils.pack_array(builder, [builder.load(place, align=1) for place in places])

    return generate


@intrinsic
def load(_: Any, array: Any, index: Any) -> Lowering:
    """The vector that starts at `array[index]`."""
    kind = VectorType(array.dtype)
    return kind(array, index), _loader(kind)


@intrinsic
def load_like(_: Any, array: Any, index: Any, like: Any) -> Lowering:
    """A vector as deep as `like`, whose layers lie end to end from `array[index]`."""
    return like(array, index, like), _loader(like)


@intrinsic
def store(_: Any, array: Any, index: Any, vector: Any) -> Lowering:
    """Write the layers of `vector` from `array[index]` on. Integers are cut to the array's type."""

    def generate(context: Any, builder: Any, signature: Any, values: Sequence[Any]) -> None:
        first = address(context, builder, signature, values)
        kind = ir.VectorType(context.get_data_type(array.dtype), vector.lanes)
        for i, layer in enumerate(cgutils.unpack_tuple(builder, values[2])):
            narrow = layer if layer.type == kind else builder.trunc(layer, kind)
            builder.store(narrow, offset(builder, first, LANES * i, kind), align=1)

    return types.void(array, index, vector), generate


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Lowering:
    """Ask for the cache line of `array[index]`. Any address is safe."""

    def generate(context: Any, builder: Any, signature: Any, values: Sequence[Any]) -> None:
        place = offset(builder, address(context, builder, signature, values), 0, ir.IntType(8))
        call(builder, "llvm.prefetch.p0", ir.VoidType(), place, I32(0), I32(2), I32(1))

    return types.void(array, index), generate


def point_width(n_components: int) -> int:
    """Columns in an array of points: the coordinates, padded to what one load reads."""
    return 2 if n_components <= 2 else round_up(n_components, 4)


def _join(builder: Any, parts: list[Any]) -> Any:
    while len(parts) > 1:
        lanes = range(2 * parts[0].type.count)
        parts = [
            shuffle(builder, a, lanes, b) for a, b in zip(parts[::2], parts[1::2], strict=True)
        ]
    return parts[0]


def _transpose_quads(builder: Any, four: list[Any]) -> list[Any]:
    """Transpose each 4 × 4 square across four vectors, by shuffles that every CPU has."""

    def both(picks: tuple[int, ...], left: Any, right: Any) -> list[Any]:
        lanes = [quad + pick for quad in range(0, LANES, 4) for pick in picks]
        return [shuffle(builder, left, (lane + half for lane in lanes), right) for half in (0, 2)]

    (a, b), (c, d) = (both((0, LANES, 1, LANES + 1), *pair) for pair in (four[:2], four[2:]))
    return both((0, 1, LANES, LANES + 1), a, c) + both((0, 1, LANES, LANES + 1), b, d)


def _transposed(builder: Any, rows: list[Any], depth: int) -> Any:
    """Read 16 points from their addresses into one layer for each coordinate."""
    found, quad = [], ir.VectorType(ir.FloatType(), 4)
    if depth <= 2:  # as doubles, since LLVM would split a pair of floats into two loads
        pairs = ir.VectorType(ir.DoubleType(), LANES)(None)
        for lane, row in enumerate(rows):
            pair = builder.load(offset(builder, row, 0, ir.DoubleType()), align=4)
            pairs = builder.insert_element(pairs, pair, I32(lane))
        joined = builder.bitcast(pairs, ir.VectorType(ir.FloatType(), 2 * LANES))
        found = [shuffle(builder, joined, range(axis, 2 * LANES, 2)) for axis in (0, 1)]
    while len(found) < depth:
        quads = [builder.load(offset(builder, row, len(found), quad), align=4) for row in rows]
        found += _transpose_quads(builder, [_join(builder, quads[i::4]) for i in range(4)])
    return cgutils.pack_array(builder, found[:depth])


@intrinsic
def load_points(_: Any, points: Any, index: Any, axes: Any) -> Lowering:
    """16 consecutive points. `axes` is a tuple with one item for each coordinate."""
    width = point_width(len(axes))

    def generate(context: Any, builder: Any, signature: Any, values: Sequence[Any]) -> Any:
        first = address(context, builder, signature, values)
        rows = [builder.gep(first, [I64(lane * width)]) for lane in range(LANES)]
        return _transposed(builder, rows, len(axes))

    return VectorType(types.float32, len(axes))(points, index, axes), generate


@intrinsic
def gather_points(_: Any, points: Any, index: Any, numbers: Any, at: Any, like: Any) -> Lowering:
    """The 16 points whose numbers, counted from `points[index]`, start at `numbers[at]`.

    Plain loads, since gather instructions are slower on AMD and on patched Intel CPUs.
    """
    width = point_width(like.depth)

    def generate(context: Any, builder: Any, signature: Any, values: Sequence[Any]) -> Any:
        first, listed = (address(context, builder, signature, values, i) for i in (0, 2))
        picks = (builder.load(offset(builder, listed, lane, I32)) for lane in range(LANES))
        rows = [builder.gep(first, [builder.mul(builder.zext(p, I64), I64(width))]) for p in picks]
        return _transposed(builder, rows, like.depth)

    return like(points, index, numbers, at, like), generate


@intrinsic
def repeat_point(_: Any, points: Any, index: Any, like: Any) -> Lowering:
    """The point at `points[index]` in every lane."""

    def generate(context: Any, builder: Any, signature: Any, values: Sequence[Any]) -> Any:
        first = address(context, builder, signature, values)
        scalars = (builder.load(builder.gep(first, [I64(i)])) for i in range(like.depth))
        return cgutils.pack_array(builder, [repeat(builder, x, LANES) for x in scalars])

    return like(points, index, like), generate


@intrinsic
def store_points(_: Any, points: Any, index: Any, vector: Any) -> Lowering:
    """Write 16 consecutive points."""
    width = point_width(vector.depth)

    def generate(context: Any, builder: Any, signature: Any, values: Sequence[Any]) -> None:
        first = address(context, builder, signature, values)
        columns = cgutils.unpack_tuple(builder, values[2])
        columns += [columns[0].type(None)] * (width - vector.depth)
        if width == 2:
            picks = (axis * LANES + lane for lane in range(LANES) for axis in (0, 1))
            pairs = shuffle(builder, columns[0], picks, columns[1])
            builder.store(pairs, offset(builder, first, 0, pairs.type), align=4)
            return
        for column in range(0, width, 4):
            four = _transpose_quads(builder, columns[column : column + 4])
            for lane in range(LANES):
                quad = shuffle(builder, four[lane % 4], range(lane // 4 * 4, lane // 4 * 4 + 4))
                builder.store(
                    quad, offset(builder, first, lane * width + column, quad.type), align=4
                )

    return types.void(points, index, vector), generate
