"""One polynomial in time: its collocation points, and which part of it is unknown."""

import functools
import math
from dataclasses import dataclass

import numpy as np
from numpy.polynomial import legendre as leg
from scipy import special

from ..core.arrays import Array
from ..core.basis import gauss
from ..expressions.atoms import MAX_ORDER

NUDGE = 512  # units in the last place: the points at a window's ends stay clear of a step there


@dataclass(frozen=True, eq=False)
class Rule:
    """Collocation for fields of up to that `order` in time, on [-1, 1].

    It is that of the first-order system, since the direct kind is unstable for stiff waves. So
    each derivative has a polynomial of its own: v_j = v_(j-1)' + a_j b, where b is zero at the
    nodes. A field's coefficients are those of v_0 in Legendre's basis, and then the a_j.
    """

    nodes: Array
    count: int  # of a field's unknowns
    degree: int
    order: int = 1
    checks: int = 0  # leading nodes at which the equations are only checked
    initial: bool = False  # whether the derivatives at the start are the unknowns

    @classmethod
    def radau(cls, count: int, order: int, check: bool) -> Rule:
        """Radau IIA, of order 2 count - 1. It damps what is too fast for the window."""
        inner = special.roots_jacobi(count - 1, 1, 0)[0]
        return cls(np.r_[[-1.0] * check, inner, 1], count, count, order, int(check))

    def at_start(self, count: int) -> Rule:
        return Rule(np.array([-1.0]), count, self.degree, self.order, initial=True)

    @property
    def size(self) -> int:
        return self.degree + self.order

    def values(self, s: Array, order: int) -> Array:
        """`(points, size)`."""
        return leg.legvander(s, self.degree) @ _derivative(self.degree, self.order, order)

    @functools.cached_property
    def at_nodes(self) -> list[Array]:
        """For each order."""
        terms = leg.legvander(self.nodes, self.degree)
        return [terms @ _derivative(self.degree, self.order, k) for k in range(MAX_ORDER + 1)]

    @functools.cached_property
    def at_ends(self) -> Array:
        """`(2, size, orders)`."""
        return np.stack([self.values(np.array([-1, 1]), j) for j in range(self.order)], -1)

    @functools.cached_property
    def taylor(self) -> Array:
        """Row j is (1 + s)^j / j!."""
        rows = [leg.legpow([1, 1], j) / math.factorial(j) for j in range(self.degree + 1)]
        return np.array([_padded(row, self.size) for row in rows])

    def unknown(self, order: int) -> Array:
        """`(size, count)`: what a solve adds to a field of that order."""
        if self.initial:
            return self.taylor[: self.count].T * (np.arange(self.count) <= order)
        return _integrals(self.count, self.degree, self.size, order)

    def restricted(self, low: float, high: float) -> Array:
        """Maps Legendre coefficients to a field's on the part from `low` to `high`."""
        nodes = gauss(self.degree + 1)[0]
        values = leg.legvander(low + (high - low) * (1 + nodes) / 2, self.degree)
        return values.T @ _analysis(self.degree, self.size)


STEADY = Rule(np.zeros(1), 1, 0)


@dataclass(frozen=True)
class Window:
    """In the time of the march, which always increases."""

    rule: Rule
    start: float = 0
    end: float = 2
    at_step: bool = False  # whether it may end at one

    @property
    def half(self) -> float:
        return (self.end - self.start) / 2

    def at(self, s: Array) -> Array:
        return self.start + self.half * (1 + s)

    def times(self) -> Array:
        if self.rule.initial:
            return np.array([self.start])
        nudge = min(NUDGE * np.spacing(max(-self.start, self.end, self.half)), self.half / 128)
        times = self.at(self.rule.nodes)
        return np.minimum(np.maximum(times, self.start + nudge), self.end - nudge * self.at_step)

    def derivatives(self, coefficients: Array, at_end: bool) -> Array:
        """Those below the rule's order, along the last axis."""
        found = coefficients @ self.rule.at_ends[int(at_end)]
        return found / self.half ** np.arange(self.rule.order)

    def continued(self, derivatives: Array) -> Array:
        """The Taylor polynomial from the start."""
        order = self.rule.order
        return (derivatives * self.half ** np.arange(order)) @ self.rule.taylor[:order]


def _padded(rows: Array, size: int) -> Array:
    return np.pad(rows, [(0, size - len(rows))] + [(0, 0)] * (rows.ndim - 1))


def _node_polynomial(degree: int) -> Array:
    return np.r_[np.zeros(degree - 1), -1, 1]


@functools.cache
def _derivative(degree: int, highest: int, order: int) -> Array:
    """From a field's coefficients to the Legendre coefficients of v_order."""
    if not order:
        return np.eye(degree + 1, degree + highest)
    found = _padded(leg.legder(_derivative(degree, highest, order - 1)), degree + 1)
    if order < highest:
        found[:, degree + order] += _node_polynomial(degree)
    return found


@functools.cache
def _integrals(count: int, degree: int, size: int, order: int) -> Array:
    """The fields that start from rest, and whose v_order is one of Legendre's polynomials."""
    found = np.zeros((size, count))
    own: Array = np.eye(count)
    for j in reversed(range(order)):
        own = leg.legint(own, lbnd=-1)
        if j:
            found[degree + j] = own[-1]
            own = (own - np.outer(_node_polynomial(degree), own[-1]))[:-1]
    found[: len(own)] = own
    return found


@functools.cache
def _analysis(degree: int, size: int) -> Array:
    """From values at Gauss points to a field's coefficients."""
    nodes, weights = gauss(degree + 1)
    found = leg.legvander(nodes, degree) * weights[:, None] * (np.arange(degree + 1) + 0.5)
    return _padded(found.T, size).T
