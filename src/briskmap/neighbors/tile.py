"""Integer dot products of 8 queries with a panel of 32 rows, in each CPU's best instruction.

Query bytes lie in 1..127, so they read the same as signed or unsigned, and a sum of two products
fits 16 bits. Every version is therefore exact, and all give the same integers.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from briskmap.runtime.access import offset
from briskmap.runtime.vector import I32, I64, Lowering, call, repeat, shuffle

QUERIES, PANEL = 8, 32
_I8, _I16 = ir.IntType(8), ir.IntType(16)


@dataclass(frozen=True)
class Recipe:
    """`step(builder, sums, query, rows)` adds to each lane the dot product of its four bytes."""

    lanes: int
    queries: int
    vectors: int
    """`queries * vectors` sums stay in registers."""
    step: Callable[[Any, Any, Any, Any], Any]


def _fused(name: str) -> Callable[..., Any]:
    return lambda builder, sums, query, rows: call(builder, name, sums.type, sums, query, rows)


def _paired(bytes_to_words: str, words_to_sums: str) -> Callable[..., Any]:
    def step(builder: Any, sums: Any, query: Any, rows: Any) -> Any:
        words = ir.VectorType(_I16, 2 * sums.type.count)
        pairs = call(builder, bytes_to_words, words, query, rows)
        ones = words([1] * words.count)
        return builder.add(sums, call(builder, words_to_sums, sums.type, pairs, ones))

    return step


def _plain(builder: Any, sums: Any, query: Any, rows: Any) -> Any:
    def add_pairs(vector: Any) -> Any:
        even, odd = (shuffle(builder, vector, range(i, vector.type.count, 2)) for i in (0, 1))
        return builder.add(even, odd)

    words = ir.VectorType(_I16, query.type.count)
    pairs = add_pairs(builder.mul(builder.sext(query, words), builder.sext(rows, words)))
    return builder.add(sums, add_pairs(builder.sext(pairs, ir.VectorType(I32, pairs.type.count))))


RECIPES = {
    "+avx512vnni": Recipe(16, 8, 2, _fused("llvm.x86.avx512.vpdpbusd.512")),
    "+avxvnni": Recipe(8, 2, 4, _fused("llvm.x86.avx512.vpdpbusd.256")),
    "+avx512bw": Recipe(
        16, 8, 2, _paired("llvm.x86.avx512.pmaddubs.w.512", "llvm.x86.avx512.pmaddw.d.512")
    ),
    "+avx2": Recipe(8, 4, 2, _paired("llvm.x86.avx2.pmadd.ub.sw", "llvm.x86.avx2.pmadd.wd")),
    "+ssse3": Recipe(4, 4, 2, _paired("llvm.x86.ssse3.pmadd.ub.sw.128", "llvm.x86.sse2.pmadd.wd")),
    "+dotprod": Recipe(4, 4, 4, _fused("llvm.aarch64.neon.sdot.v4i32.v16i8")),
}
PLAIN = Recipe(4, 4, 2, _plain)


def recipe_for(triple: str, features: str) -> Recipe:
    present = features.split(",")
    if triple.startswith(("arm64-apple", "aarch64-apple")):
        present.append("+dotprod")  # every Apple CPU has it, but LLVM does not list it there
    return next((RECIPES[feature] for feature in RECIPES if feature in present), PLAIN)


def emit(builder: Any, recipe: Recipe, pointers: Sequence[Any], words: Any, stride: Any) -> None:
    """`out[q, r] = start[r] + Σ queries[q, w] · panel[w, r]`, through pointers to int32 words."""
    queries, panel, start, out = pointers
    kind, as_bytes = ir.VectorType(I32, recipe.lanes), ir.VectorType(_I8, 4 * recipe.lanes)
    span = recipe.vectors * recipe.lanes
    for first_query, first_row in product(range(0, QUERIES, recipe.queries), range(0, PANEL, span)):
        some = range(first_query, first_query + recipe.queries)
        places = range(first_row, first_row + span, recipe.lanes)
        sums = {
            (q, r): cgutils.alloca_once_value(
                builder, builder.load(offset(builder, start, r, kind), align=4)
            )
            for q, r in product(some, places)
        }
        with cgutils.for_range(builder, words) as loop:
            line = builder.gep(panel, [builder.mul(loop.index, I64(PANEL))])
            rows = {r: builder.load(offset(builder, line, r, as_bytes), align=4) for r in places}
            for q in some:
                at = builder.add(builder.mul(stride, I64(q)), loop.index)
                word = builder.load(offset(builder, queries, at, I32))
                query = builder.bitcast(repeat(builder, word, recipe.lanes), as_bytes)
                for r in places:
                    stepped = recipe.step(builder, builder.load(sums[q, r]), query, rows[r])
                    builder.store(stepped, sums[q, r])
        for (q, r), total in sums.items():
            builder.store(builder.load(total), offset(builder, out, q * PANEL + r, kind), align=4)


@intrinsic
def tile(_: Any, queries: Any, panel: Any, start: Any, out: Any) -> Lowering:
    """All are int32: queries (8, at least words), panel (words, 32), start (32,), out (8, 32)."""

    def generate(context: Any, builder: Any, signature: Any, values: Sequence[Any]) -> None:
        pairs = zip(signature.args, values, strict=True)
        arrays = [context.make_array(kind)(context, builder, value) for kind, value in pairs]
        triple, _, features = context.codegen().magic_tuple()
        stride, words = (builder.extract_value(arrays[i].shape, 1 - i) for i in (0, 1))
        emit(builder, recipe_for(triple, features), [a.data for a in arrays], words, stride)

    return types.void(queries, panel, start, out), generate
