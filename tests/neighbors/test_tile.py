import llvmlite.binding as llvm
import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from llvmlite import ir

from briskmap.neighbors.tile import PLAIN, emit, recipe_for, tile


@numba.njit
def run_tile(queries, panel, start, out):
    tile(queries, panel, start, out)


@given(st.integers(1, 70), st.booleans())
def test_dot_products_are_exact(words, extreme):
    rng = np.random.default_rng(words)
    queries = rng.integers(127 if extreme else 1, 128, (8, words + 3, 4), np.uint8)
    panel = rng.integers(-127, -126 if extreme else 128, (words, 32, 4), np.int8)
    start, out = rng.integers(-99, 99, 32, np.int32), np.empty((8, 32), np.int32)
    run_tile(queries.view(np.int32)[..., 0].copy(), panel.view(np.int32)[..., 0].copy(), start, out)
    expected = np.einsum("qwb,wrb->qr", queries[:, :words].astype(int), panel.astype(int))
    np.testing.assert_array_equal(out, start + expected)


@pytest.mark.parametrize(
    ("triple", "features", "instruction"),
    [
        ("aarch64-linux-gnu", "+neon,+dotprod", "sdot"),
        ("arm64-apple-darwin", "", "sdot"),
        ("aarch64-linux-gnu", "+neon", "smull"),
        ("x86_64-linux-gnu", "+avx2", "vpmaddubsw"),
        ("x86_64-linux-gnu", "+avx2,+avxvnni", "vpdpbusd"),
        ("x86_64-linux-gnu", "+avx512f,+avx512vnni", "vpdpbusd"),
    ],
)
def test_each_cpu_gets_its_instruction(triple, features, instruction):
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    module, arguments = ir.Module(), [ir.IntType(32).as_pointer()] * 4 + [ir.IntType(64)] * 2
    function = ir.Function(module, ir.FunctionType(ir.VoidType(), arguments), "tile")
    builder = ir.IRBuilder(function.append_basic_block())
    emit(builder, recipe_for(triple, features), function.args[:4], *function.args[4:])
    builder.ret_void()
    cpu = "apple-m1" if "apple" in triple else ""
    machine = llvm.Target.from_triple(triple).create_target_machine(cpu, features)
    assert instruction in machine.emit_assembly(llvm.parse_assembly(str(module)))


def test_an_unknown_cpu_gets_the_plain_recipe():
    assert recipe_for("riscv64-linux-gnu", "+v") is PLAIN
