"""Exact terms for jumps in boundary values, which no smooth network can follow."""

import numpy as np
import sympy as sp
import tensorflow as tf

from .arrays import Array
from .domains import Corner
from .expressions import evaluate, lower, symbol
from .problem import Problem

STEP = 1e-7  # along an edge, in the corner's own length


def jump_terms(problem: Problem) -> dict[str, sp.Expr]:
    """For each field of a steady 2-D problem, the sum of jump * angle / opening over corners.

    That function is harmonic and takes the jump, so what is left for the network is continuous.
    """
    terms: dict[str, sp.Expr] = {}
    for corner in problem.domain.corners():
        for field in problem.fields:
            sides = [corner.point + STEP * edge for edge in corner.edges]
            first, second = (_prescribed(problem, field, point) for point in sides)
            if first is None or second is None or not _is_elliptic(problem, field):
                continue
            further = [
                _prescribed(problem, field, corner.point + 10 * STEP * e) for e in corner.edges
            ]
            drift = sum(
                abs(a - b) for a, b in zip(further, (first, second), strict=True) if a is not None
            )
            if abs(second - first) > 10 * drift + 1e-12 * abs(first):
                angle = angle_from_bisector(problem, corner) / corner.opening
                terms[field] = terms.get(field, 0) + (second - first) * angle
    return {field: lower(term) for field, term in terms.items()}


def angle_from_bisector(problem: Problem, corner: Corner) -> sp.Expr:
    """It runs from -opening / 2 on the first edge to +opening / 2; its cut points outward."""
    x, y = (symbol(n) - float(v) for n, v in zip(problem.domain.axes, corner.point, strict=True))
    cosine, sine = map(float, corner.bisector)
    return sp.atan2(cosine * y - sine * x, cosine * x + sine * y)


def _is_elliptic(problem: Problem, field: str) -> bool:
    orders = {
        atom.orders
        for term in problem.terms.values()
        if term.region is not None and term.region.dimension == 2
        for atom in term.formula.atoms
        if atom.name == field
    }
    return {(2, 0), (0, 2)} <= orders


def _prescribed(problem: Problem, field: str, point: Array) -> float | None:
    """The value that a condition of the form a * field = g sets at a point, if one does."""
    value = problem.field(field)
    for term in problem.terms.values():
        expression, region = getattr(term.formula, "expression", None), term.region
        if region is None or expression is None or term.formula.atoms != [value]:
            continue
        slope = expression.diff(value)
        simple = not slope.has(value) and term.formula.names <= set(problem.domain.axes)
        if simple and region.dimension == 1 and region.contains(point[None])[0]:
            known = dict(zip(map(symbol, problem.domain.axes), tf.constant(point), strict=True))
            found = float(evaluate(-expression.xreplace({value: 0}) / slope, known))
            return found if np.isfinite(found) else None
    return None
