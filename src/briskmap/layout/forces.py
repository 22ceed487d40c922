"""The forces on 16 points at once, in units of length in which a = 1.

With q = d^2b, an edge costs log(1 + q) and a pair that repels costs log(1 + 1 / q). Each force is
minus the gradient of its cost, divided by 2b. `d2` is d², and `away` is the gradient of d² / 2.
"""

from briskmap.runtime.jit import inline
from briskmap.runtime.vector import Vector

STEEPEST = 3.0
"""The largest b for which q stays a normal float32."""


@inline
def attraction(d2: Vector, q: Vector, away: Vector) -> Vector:
    """The pull along an edge, with its sign turned."""
    return away * (q / (d2 + d2 * q))


@inline
def repulsion(d2: Vector, q: Vector, away: Vector, weight: float) -> Vector:
    """The push from a point that stands for `weight` others."""
    return away * (weight / (d2 + d2 * q))
