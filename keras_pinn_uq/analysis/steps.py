"""The places along one axis at which a formula steps or has a kink, however many there are."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping

import numpy as np
import sympy as sp
import tensorflow as tf
from sympy.core.function import AppliedUndef
from sympy.core.relational import Relational

from ..core.arrays import Array
from ..expressions import atoms_of, evaluate, symbol
from ..problem import Problem
from ..problem.given import Table
from ..problem.given_values import given_value

GRID = 2**14  # a condition that switches twice between its points is a narrow feature
MOST_STEPS = 200_000
SAME = 64  # units in the last place, within which two steps are one

type Count = Callable[[Array], Array]  # from a level's values to integers that change at each step


class Line:
    """One axis, along which expressions are evaluated at given values of the parameters."""

    def __init__(self, problem: Problem, name: str, parameters: Mapping[str, float]) -> None:
        self.problem, self.name, self.axis = problem, name, problem.domain.axes[name]
        self.parameters = {symbol(n): tf.constant(v, "float64") for n, v in parameters.items()}
        self.grid = self.axis.from_unit(np.linspace(-1, 1, GRID + 1))

    def values(self, expression: sp.Expr, points: Array) -> Array:
        at = tf.constant(points.ravel())
        known = self.parameters | {symbol(self.name): at}
        for atom in atoms_of(expression):
            known[atom] = given_value(self.problem, atom, known, [at])
        return np.broadcast_to(evaluate(expression, known), points.size).reshape(points.shape)

    def steps(self, forms: Iterable[sp.Basic], least: float = 0) -> Array:
        """A table's point counts if a smooth curve would miss it by `least` of the range."""
        found = np.zeros(0)
        for level, count in switches(self.problem, forms, least):
            if coordinates_in(self.problem, level) == {self.name}:
                found = np.union1d(found, self.crossings(level, count, found))
        return self.distinct(found)

    def crossings(self, level: sp.Expr, count: Count, steps: Array) -> Array:
        """Where the count changes. The level is continuous but for the `steps`."""
        near = SAME * np.spacing(np.abs(steps))
        points = np.unique(np.r_[self.grid, steps - near, steps, steps + near])
        counts = count(np.nan_to_num(self.values(level, points)))
        changes = np.diff(counts)
        if np.abs(changes).sum() > MOST_STEPS:
            raise ValueError(f"it has more than {MOST_STEPS:,} steps along '{self.name}'.")
        cells = np.arange(len(changes)).repeat(np.abs(changes).astype(int))
        signs, rows = np.sign(changes[cells])[:, None], np.arange(len(cells))
        targets = counts[cells, None] + signs * (1 + rows - np.searchsorted(cells, cells))[:, None]
        low, high, parts = points[cells], points[cells + 1], max(1024 // max(len(cells), 1), 2)
        for _ in range(int(64 / np.log2(parts)) + 1):
            if np.all(high - low <= np.spacing(np.abs(high))):
                break
            tried = np.linspace(low, high, parts + 1, axis=1)
            passed = signs * (count(np.nan_to_num(self.values(level, tried))) - targets) >= 0
            first = np.maximum(passed.argmax(1), 1)
            low, high = tried[rows, first - 1], tried[rows, first]
        return high

    def distinct(self, steps: Array) -> Array:
        """Sorted, and clear of each other and of the ends."""
        low, high = self.axis.low, self.axis.high
        steps = np.unique(np.r_[low, steps[(steps > low) & (steps < high)]])
        least = 4 * SAME * np.spacing(np.abs(steps[1:])) + (not self.axis.log) * 1e-19 * (
            high - low
        )
        return steps[1:][(np.diff(steps) > least) & (high - steps[1:] > least)]


def passed(points: Array) -> Count:
    return lambda values: np.searchsorted(points, values, "right")


def coordinates_in(problem: Problem, expression: sp.Basic) -> set[str]:
    return {free.name for free in expression.free_symbols} & set(problem.domain.axes)


def switches(
    problem: Problem, forms: Iterable[sp.Basic], least: float = 0
) -> Iterator[tuple[sp.Expr, Count]]:
    """Those that depend on no field, inner ones first."""
    for node in dict.fromkeys(n for form in forms for n in sp.postorder_traversal(form)):
        for level, count in _switches(problem, node, least):
            if all(atom.name in problem.given for atom in atoms_of(level)):
                yield level, count


def is_plain_step(problem: Problem, node: sp.Basic) -> bool:
    """Whether it switches along one axis, by a level that is linear between its own steps."""
    levels = [level for level, _ in _switches(problem, node, 0)]
    linear = sp.Add, sp.Mul, sp.Abs, sp.Mod, sp.floor, sp.ceiling, sp.Symbol

    def is_plain(part: sp.Basic) -> bool:
        varying = [each for each in part.args if coordinates_in(problem, each)]
        return (
            isinstance(part, linear)
            and all(map(is_plain, varying))
            and not (part.is_Mul and varying[1:])
        )

    return bool(levels) and all(
        len(coordinates_in(problem, f)) == 1 and is_plain(f) for f in levels
    )


def _switches(problem: Problem, node: sp.Basic, least: float) -> Iterator[tuple[sp.Expr, Count]]:
    if isinstance(node, Relational):
        yield node.lhs - node.rhs, np.sign
    elif isinstance(node, sp.Heaviside | sp.sign | sp.Abs):
        yield node.args[0], np.sign
    elif isinstance(node, sp.Min | sp.Max):
        yield from ((a - b, np.sign) for a, b in itertools.combinations(node.args, 2))
    elif isinstance(node, sp.floor | sp.ceiling | sp.Mod):
        yield node.args[0] / node.args[1] if isinstance(node, sp.Mod) else node.args[0], np.floor
    elif isinstance(node, AppliedUndef) and isinstance(
        table := problem.given.get(node.name), Table
    ):
        points = table.rough_points(0 if any(node.orders) else least)
        yield node.args[0], passed(points)
