"""Powers and logarithms of vectors, from the float's own bits and a polynomial.

libm differs between platforms in the last bit, and a call to it would end vectorisation.
"""

from briskmap.runtime.jit import inline
from briskmap.runtime.vector import Vector, float_bits, from_bits, maximum, to_float, truncate

_ONE = 127 << 23
_FRACTION = (1 << 23) - 1
ROUNDER = 1.5 * (1 << 23)  # adding it leaves the nearest integer in the low bits


@inline
def exp2(x: Vector) -> Vector:
    """2 ** x for x < 128, to a relative 3e-7. Below -100 it gives 2 ** -100."""
    x = maximum(x, -100.0)
    rounded = x + ROUNDER
    f = x - (rounded - ROUNDER)
    tail = 0.0555041087 + f * (0.0096181291 + f * (0.0013333558 + f * 0.0001540353))
    near = 1.0 + f * (0.6931471806 + f * (0.2402265070 + f * tail))
    return from_bits(float_bits(near) + (float_bits(rounded) << 23))


@inline
def log2(x: Vector) -> Vector:
    """log2(x) for x > 0, to about float32 precision. At 0 it gives -127."""
    exponent = (float_bits(x) - 0x3F3504F3) >> 23  # leaves a mantissa within a factor √2 of 1
    mantissa = from_bits(float_bits(x) - (exponent << 23))
    s = (mantissa - 1.0) / (mantissa + 1.0)
    q = s * s
    series = 2.8853900818 + q * (0.9617966939 + q * (0.5770780164 + q * 0.4121985831))
    return to_float(exponent) + s * series


@inline
def rough_log(x: Vector, exponent: float) -> Vector:
    """What `rough_exp` turns into x ** exponent, to about 1%. That must be a normal float.

    Read as an integer, a float is a piecewise linear log2. One parabola corrects that on the way
    in and one on the way out. Together they cost a third of `log2` and `exp2`.
    """
    bits = float_bits(x)
    m = to_float(bits & _FRACTION)
    log = to_float(bits) + m * (0.3466 - m * (0.3466 / (1 << 23)))
    return log * exponent + (1.0 - exponent) * _ONE


@inline
def rough_exp(log: Vector) -> Vector:
    bits = truncate(log)
    f = to_float(bits & _FRACTION)
    return from_bits(bits - truncate(f * (0.3398 - f * (0.3398 / (1 << 23)))))
