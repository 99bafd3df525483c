"""Reading structure from the terms."""

from collections.abc import Iterator

import numpy as np
import sympy as sp
import tensorflow as tf

from ..core.arrays import Array, Tensor
from ..domains import Region
from ..expressions import evaluate, symbol
from ..problem import Problem
from ..problem.problem import Term


def equations(problem: Problem, inner: bool) -> Iterator[tuple[Term, sp.Expr, Region]]:
    """The symbolic equations inside the domain, or those on edges; each one's form and region."""
    for term in problem.terms.values():
        expression = getattr(term.formula, "expression", None)
        if term.region and expression is not None and _is_inner(problem, term) == inner:
            yield term, expression, term.region


def _is_inner(problem: Problem, term: Term) -> bool:
    return term.region is not None and term.region.dimension == problem.domain.dimension


def orders_of(problem: Problem, atom: sp.Expr) -> dict[str, int]:
    """A field's derivative as coordinate to order; empty for anything but a field."""
    return dict(zip(problem.fields.get(atom.name, ()), atom.orders, strict=False))


def highest_order(problem: Problem, coordinates: set[str], field: str | None = None) -> int:
    """Of the derivatives along `coordinates` in the inner equations."""
    inner = [term for term in problem.terms.values() if _is_inner(problem, term)]
    atoms = [a for term in inner for a in term.formula.atoms if field in (None, a.name)]
    totals = [sum(orders_of(problem, atom).get(name, 0) for name in coordinates) for atom in atoms]
    return max(totals, default=0)


def prescribed(problem: Problem, term: Term, field: str) -> sp.Expr | None:
    """g, if the term reads a * field = a * g in the coordinates alone."""
    value, expression = problem.field(field), getattr(term.formula, "expression", None)
    if expression is None or term.formula.atoms != [value]:
        return None
    slope = expression.diff(value)
    if slope.has(value) or not term.formula.names <= set(problem.domain.axes):
        return None
    return -expression.xreplace({value: 0}) / slope


def at_points(problem: Problem, points: Array) -> dict[sp.Basic, Tensor]:
    return dict(zip(map(symbol, problem.domain.axes), tf.constant(points.T), strict=True))


def value_at(problem: Problem, expression: sp.Expr, points: Array) -> Array:
    if expression.is_Symbol:
        return points[:, problem.domain.names.index(expression.name)]
    return np.broadcast_to(evaluate(expression, at_points(problem, points)), len(points))


def elliptic_fields(problem: Problem) -> list[str]:
    """Those with second derivatives along every axis."""
    axes = problem.domain.axes
    return [f for f in problem.fields if all(highest_order(problem, {c}, f) == 2 for c in axes)]


def parts_of[T](region: object, kind: type[T]) -> Iterator[T]:
    """Everything of one kind from which a region is built."""
    if isinstance(region, kind):
        yield region
    elif isinstance(region, Region | list | tuple):
        for argument in region.arguments() if isinstance(region, Region) else region:
            yield from parts_of(argument, kind)
