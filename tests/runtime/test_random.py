import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from briskmap.runtime.random import draws, sample, uniform


def test_draws_are_splitmix64():
    assert draws(0, 2).tolist() == [0xE220A8397B1DCDAF, 0x6E789E6AA1B965F4]


def test_uniform_fills_its_range():
    counts = np.histogram(uniform(1, (10_000, 2)), bins=10, range=(-1, 1))[0]
    assert counts.sum() == 20_000
    assert counts.min() > 1850


@given(st.integers(0, 2**62), st.integers(1, 500), st.integers(1, 500))
def test_a_sample_is_rising_and_in_range(key, n, size):
    chosen = sample(key, n, size)
    assert len(chosen) == min(n, size)
    assert (np.diff(chosen, prepend=-1, append=n) > 0).all()
