"""Corners of plane domains under second-order elliptic equations."""

import numpy as np
import sympy as sp

from ..core.arrays import Array
from ..domains import Corner
from ..expressions import symbol
from ..problem import Problem
from .statement import elliptic_fields, equations, prescribed, value_at

STEP = 1e-7  # along an edge, in its own length


def jump_terms(problem: Problem) -> dict[str, sp.Expr]:
    """For each field, the sum of jump * angle / opening over corners where its values jump.

    That function is harmonic and takes the jump, so what is left for the network is continuous.
    """
    terms: dict[str, sp.Expr] = {}
    for corner in problem.domain.corners():
        for field in elliptic_fields(problem):
            near, further = (_sides(problem, field, corner, step) for step in (STEP, 10 * STEP))
            jump, drift = near[1] - near[0], np.abs(further - near).sum()
            if abs(jump) > 10 * drift + 1e-12 * abs(near[0]) and field not in problem.ansatz:
                _, angle, cutoff = _polar(problem, corner)
                terms[field] = terms.get(field, 0) + float(jump / corner.opening) * angle * cutoff
    return terms


def corner_functions(problem: Problem) -> list[sp.Expr]:
    """The leading singular solutions at each corner, of Laplace's and of Stokes's equations."""
    functions, elliptic = [], elliptic_fields(problem)
    is_flow = len(problem.fields) > len(elliptic) >= 2  # velocities and a pressure
    for corner in problem.domain.corners():
        for field in elliptic:
            near, further = (_sides(problem, field, corner, step) for step in (STEP, 10 * STEP))
            mixed = np.isnan(near).sum() == 1
            power = float(np.pi / corner.opening / (2 if mixed else 1))
            powers = [
                p for p in power * np.arange(1, 5, 1 + mixed) if p < 1.9 and abs(p - 1) > 0.02
            ]
            moving = is_flow and np.abs(further).sum() > 1e-12 * STEP
            if not (powers or moving):
                continue
            square, angle, cutoff = _polar(problem, corner)
            found = [square ** (p / 2) * f(p * angle) for p in powers for f in (sp.sin, sp.cos)]
            if moving:  # a wall's speed changes abruptly there, or starts to change
                waves = [f(k * angle) for k in (1, 2) for f in (sp.sin, sp.cos)]
                found += [sp.log(square) / 8, *(sp.sqrt(square) * w * angle for w in waves[:2])]
                if abs(near[1] - near[0]) > 10 * np.abs(further - near).sum():
                    found += [angle, *waves[2:], *(0.01 * w / sp.sqrt(square) for w in waves[:2])]
            functions += [function * cutoff for function in found]
    return functions


def _polar(problem: Problem, corner: Corner) -> tuple[sp.Expr, sp.Expr, sp.Expr]:
    """The squared distance in the domain's size, the angle from the bisector, and a cutoff.

    The angle's branch cut points outward. The cutoff ends before that ray meets the domain again.
    """
    domain = problem.domain
    size = max(axis.high - axis.low for axis in domain.axes.values())
    x, y = (symbol(name) - float(v) for name, v in zip(domain.axes, corner.point, strict=True))
    cosine, sine = map(float, corner.bisector)
    square = (x**2 + y**2) / size**2 + 1e-24  # like the angle, finite at the corner itself
    lengths = np.geomspace(1e-4, 1.5, 500)
    again = lengths[domain.contains(corner.point - size * lengths[:, None] * corner.bisector)]
    cutoff = sp.S.One
    if again.size:
        reach = square / float(0.97 * again[0]) ** 2
        cutoff = sp.Piecewise(((1 - reach) ** 5, reach < 1), (0, True))
    angle = sp.atan2(cosine * y - sine * x, cosine * x + sine * y + 1e-12 * size)
    return square, angle, cutoff


def _sides(problem: Problem, field: str, corner: Corner, step: float) -> Array:
    """The values that conditions give the field on the two edges; NaN where none does."""
    points, values = corner.point + step * corner.edges, np.full(2, np.nan)
    for term, _, region in equations(problem, inner=False):
        value = prescribed(problem, term, field)
        if value is not None and region.dimension == 1:
            values = np.where(region.contains(points), value_at(problem, value, points), values)
    return values
