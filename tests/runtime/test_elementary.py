import numpy as np
import pytest

from briskmap.runtime.access import load, store
from briskmap.runtime.elementary import exp2, log2, rough_exp, rough_log


@pytest.fixture(scope="module")
def evaluate():
    import numba

    @numba.njit
    def loop(x, exponent, out):
        for at in range(0, len(x), 16):
            store(out, (0, at), exp2(load(x, at)))
            store(out, (1, at), log2(load(x, at)))
            store(out, (2, at), rough_exp(rough_log(load(x, at), exponent)))

    def run(x, exponent=1):
        x, out = x.astype(np.float32), np.empty((3, len(x)), np.float32)
        loop(x, np.float32(exponent), out)
        return x.astype(np.float64), out

    return run


def test_exp2(evaluate):
    x, out = evaluate(np.linspace(-99, 100, 4096))
    np.testing.assert_allclose(out[0], 2**x, rtol=5e-7)


def test_log2(evaluate):
    x, out = evaluate(np.geomspace(1e-37, 1e37, 4096))
    np.testing.assert_allclose(out[1], np.log2(x), rtol=3e-7, atol=2e-7)


@pytest.mark.parametrize("exponent", [0.1, 0.79, 0.895, 1, 1.93])
def test_rough_power(evaluate, exponent):
    x, out = evaluate(np.geomspace(1e-10, 1e10, 4096), exponent)
    np.testing.assert_allclose(out[2], x**exponent, rtol=0.015)
