"""The forces on 16 points at once, in units of length in which a = 1.

With q = d^2b, an edge costs log(1 + q) and a pair that repels costs log(1 + 1 / q). Each force is
minus the gradient of its cost, divided by 2b.
"""

from briskmap.runtime.elementary import rough_power
from briskmap.runtime.jit import inline
from briskmap.runtime.vector import Vector, dot

STEEPEST = 3.0
"""The largest b for which q stays a normal float32."""


@inline
def attraction(toward: Vector, b: float) -> Vector:
    """The pull along an edge."""
    d2 = dot(toward, toward) + 1e-10
    q = rough_power(d2, b)
    return toward * (q / (d2 + d2 * q))


@inline
def repulsion(away: Vector, b: float, softening: float, weight: float) -> Vector:
    """The push from a point that stands for `weight` others. `softening` bounds it up close."""
    d2 = dot(away, away) + softening
    return away * (weight / (d2 + d2 * rough_power(d2, b)))
