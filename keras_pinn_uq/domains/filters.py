"""Tests that points must pass, and what they can say about a whole cell at once.

A cell is given by a stencil: each column is `(cells, points)`, with the centre first, then the
two ends of each of the cell's `count` axes, then any further points.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import sympy as sp
import tensorflow as tf
from sympy.core.relational import Relational

from ..core.arrays import Array
from ..expressions import evaluate, symbol
from .patches import Columns, stacked

if TYPE_CHECKING:
    from .domain import Domain


class Verdict(NamedTuple):
    """For each cell: whether some, and all, of it may pass, and how much each axis matters."""

    some: Array
    every: Array
    variation: Array


class Filter(ABC):
    names: tuple[str, ...]  # the coordinates that it reads
    rounds = 0  # halvings before a verdict is believed
    trusted = True  # whether points in a cell that passes as a whole can go untested
    least = 0.0  # the share of a patch below which what passes is only rounding

    @abstractmethod
    def passes(self, columns: Columns) -> Array: ...

    @abstractmethod
    def judge(self, stencil: Columns, count: int) -> Verdict: ...


class ShapeFilter(Filter):
    """A test whose outcome changes only across the boundary of one of a domain's shapes."""

    def __init__(self, domain: Domain, test: Callable[[Array], Array], least: float = 0) -> None:
        self.domain, self.names, self.test, self.least = domain, domain.names, test, least

    def passes(self, columns: Columns) -> Array:
        return self.test(stacked(columns, self.domain.names))

    def judge(self, stencil: Columns, count: int) -> Verdict:
        domain = self.domain
        moves = sum((a.to_unit(stencil[n]) - a.to_unit(stencil[n][:, :1])) ** 2
                    for n, a in domain.axes.items())  # fmt: skip
        moves = np.sqrt(moves)
        variation = _by_axis(moves, count)
        # Levels change no faster than distance; the margin is for curved cells.
        reach = 1.1 * np.maximum(moves.max(1), np.linalg.norm(variation, axis=1)) + domain.touch
        points = stacked(stencil, domain.names)
        settled = np.ones(len(points), bool)
        for shape in domain.shapes():
            level = np.abs(domain.level_of(shape, points[:, 0]))
            clear, on = level > reach, level <= domain.touch
            if on.any():  # a cell that lies along the shape's boundary does not cross it
                along = domain.level_of(shape, points[on].reshape(-1, domain.dimension))
                clear[on] = (np.abs(along).reshape(on.sum(), -1) <= domain.touch).all(1)
            settled &= clear
        passed = self.test(points[:, 0])
        return Verdict(passed | ~settled, passed & settled, _shares(variation, ~settled))


class ConditionFilter(Filter):
    """A lowered condition. Cells are judged by how far each relation is from changing."""

    rounds, trusted = 9, False

    def __init__(self, condition: sp.Basic) -> None:
        self.condition = condition
        self.names = tuple(free.name for free in condition.free_symbols)

    def passes(self, columns: Columns) -> Array:
        return _value(self.condition, columns)

    def judge(self, stencil: Columns, count: int) -> Verdict:
        with np.errstate(all="ignore"):
            return _judge(self.condition, stencil, count)


def _judge(node: sp.Basic, stencil: Columns, count: int) -> Verdict:
    if isinstance(node, sp.And | sp.Or):
        somes, everys, variations = zip(
            *(_judge(a, stencil, count) for a in node.args), strict=True
        )
        combine = np.all if isinstance(node, sp.And) else np.any
        return Verdict(combine(somes, 0), combine(everys, 0), np.sum(variations, 0))
    if isinstance(node, sp.Not):
        inner = _judge(node.args[0], stencil, count)
        return Verdict(~inner.every, ~inner.some, inner.variation)
    passed = _value(node, stencil)
    gap = 0.5 - passed
    if isinstance(node, Relational):
        gap = _value(node.lhs, stencil) - _value(node.rhs, stencil)
    changes = np.nan_to_num(np.abs(gap - gap[:, :1]), nan=1, posinf=1)
    variation = _by_axis(changes, count)
    open_ = np.abs(gap[:, 0]) < 2 * np.maximum(variation.sum(1), changes.max(1))
    some, every = passed.any(1) | open_, passed.all(1) & ~open_
    return Verdict(some, every, _shares(variation, some & ~every))


def _value(expression: sp.Basic, columns: Columns) -> Array:
    known = {symbol(s.name): tf.constant(columns[s.name]) for s in expression.free_symbols}
    return np.broadcast_to(evaluate(expression, known).numpy(), next(iter(columns.values())).shape)


def _by_axis(changes: Array, count: int) -> Array:
    return np.maximum(changes[:, 1 : 1 + count], changes[:, 1 + count : 1 + 2 * count])


def _shares(variation: Array, undecided: Array) -> Array:
    return variation / (variation.sum(1, keepdims=True) + 1e-300) * undecided[:, None]
