"""Inputs that let the right derivative of a network jump at each surface."""

from collections.abc import Sequence

import numpy as np
import sympy as sp

from ..domains.contour import Contour
from ..domains.regions import Planes
from ..expressions import symbol
from ..expressions.lowering import STEPS
from ..problem import Problem
from ..problem.problem import Term
from .interfaces import lowest_free_orders
from .levels import levels
from .statement import equations, highest_order, value_at
from .steps import coordinates_in

THIN = 0.01  # of a layer or a pulse, in the domain's size
MOST_KINKS = 32


def kinks(problem: Problem, interfaces: Sequence[Term]) -> list[sp.Expr]:
    """Where only a source jumps, an equation of order m has a jump in the m-th derivative."""
    powers: dict[sp.Expr, int] = {}
    for term in interfaces:
        if isinstance(region := term.region, Planes):
            own = [symbol(region.name) - float(value) for value in region.values]
        else:
            own = [region.level] if isinstance(region, Contour) else []
        power = min(lowest_free_orders(problem, term, coordinates_in(problem, own[0])).values())
        powers |= {level: min(powers.get(level, power), power) for level in own}
    if len(powers) > MOST_KINKS:
        raise ValueError(f"A network takes at most {MOST_KINKS} interfaces and impulses.")
    needed = dict(powers)
    for _, expression, region in equations(problem, inner=True):
        for level in levels(problem, expression, region):
            across = coordinates_in(problem, level)
            # A level that jumps itself would pass its jumps on to the solution.
            plain = len(across) == len(level.free_symbols) and not level.has(
                *STEPS, sp.Heaviside, sp.sign
            )
            if (
                plain
                and not any(_is_same(level, other) for other in powers)
                and Contour(problem.domain, level).found
            ):
                powers[level] = highest_order(problem, across)
    # So many steps are a rough signal, which the network follows as it can.
    items = list((needed if len(powers) > MOST_KINKS else powers).items())
    return [
        ramp(problem, level, power, [other for other, own in items[:index] if own == power > 0])
        for index, (level, power) in enumerate(items)
    ]


def _is_same(level: sp.Expr, other: sp.Expr) -> bool:
    gaps = sp.expand(level - other), sp.expand(level + other)
    return any(
        gap.is_number and abs(gap) <= 1e-13 * abs(level.as_coeff_Add()[0]) + 1e-18 for gap in gaps
    )


def ramp(problem: Problem, level: sp.Expr, power: int, others: Sequence[sp.Expr] = ()) -> sp.Expr:
    """Zero where `level` is negative, and rising from there as its `power` to about 1.

    Close beside one of the `others` it would be all but the same input, and the solution would
    need huge weights. It is then their difference, magnified.
    """
    for name, axis in problem.domain.axes.items():
        slope = level.diff(symbol(name))
        if axis.periodic and slope.is_number and coordinates_in(problem, level) == {name}:
            # Bernoulli's polynomials join up, but for that one derivative.
            share = level / abs(slope) / (axis.high - axis.low)
            turn = sp.Piecewise((share, level > 0), (share + 1, True))
            return (
                (2 * np.pi) ** (power + 1)
                / sp.factorial(power + 1)
                / 2
                * sp.bernoulli(power + 1, turn)
            )
    values = value_at(problem, level, problem.domain.sample(1024, np.random.default_rng(0)))
    size = float(max(np.nanmax(values), 0.1 * np.nanmax(np.abs(values))))

    def rising(start: sp.Expr) -> sp.Expr:
        return sp.Piecewise(((start / size) ** power, start > 0), (0, True))

    gaps = [gap for gap in (other - level for other in others) if gap.is_number]
    gap = min(gaps, key=abs, default=size)
    if 0 < abs(gap) < THIN * size:
        return (rising(level + gap) - rising(level)) * (size / gap)
    return rising(level)
