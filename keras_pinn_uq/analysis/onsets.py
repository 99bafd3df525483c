"""Sudden changes of a boundary condition in time, which start a layer of zero thickness."""

from collections.abc import Sequence

import numpy as np
import sympy as sp

from ..core.arrays import Array
from ..domains import Domain
from ..expressions import evaluate, lower, symbol
from ..expressions.lowering import piecewise_derivative
from ..problem import Problem
from ..problem.given_values import given_value
from .levels import levels
from .statement import at_points, equations, highest_order, orders_of, prescribed

EARLIEST = 1e-4  # the share of the remaining time from which a layer's growth is resolved
MOST_ONSETS = 12


class Clock:
    """A time that runs fast just after each onset: the network's view, and so the points'."""

    def __init__(self, domain: Domain, name: str, onsets: Sequence[float]) -> None:
        self.name, self.onsets = name, list(onsets)
        self.column, self.axis = domain.names.index(name), domain.axes[name]
        after = np.geomspace(EARLIEST / 10, 1, 200)
        ticks = [self.axis.from_unit(np.linspace(-1, 1, 400))]
        ticks += [np.r_[start, start + after * (self.axis.high - start)] for start in onsets]
        self.times = np.unique(np.concatenate(ticks))
        plain = self.axis.to_unit(self.times)
        since = [np.maximum(self.times - t, 0) / (self.axis.high - t) for t in onsets]
        fast = plain + sum(2 * np.log1p(s / EARLIEST) for s in since) / np.log1p(1 / EARLIEST)
        self.rates = np.diff(fast) / np.maximum(np.diff(plain), 1e-300)
        self.warped = self.axis.from_unit(np.interp(fast, fast[[0, -1]], [-1, 1]))

    def features(self) -> list[sp.Expr]:
        """The time since each onset and its logarithm, in which a diffusing layer is smooth."""
        time, found = symbol(self.name), []
        for start in self.onsets:
            since = (time - start) / (self.axis.high - start)
            if start > self.axis.low:
                since = sp.Piecewise((since, time > start), (0, True))
                found.append(since)
            found.append(2 * sp.log(1 + since / EARLIEST) / float(np.log1p(1 / EARLIEST)) - 1)
        return found

    def crowded(self, points: Array) -> Array:
        """Points that were even in time, made even on this clock."""
        return self._mapped(points, self.warped, self.times)

    def spread(self, points: Array) -> Array:
        return self._mapped(points, self.times, self.warped)

    def rate(self, points: Array) -> Array:
        index = np.searchsorted(self.times, points[:, self.column], "right") - 1
        return self.rates[np.clip(index, 0, len(self.rates) - 1)]

    def leniency(self, points: Array) -> Array:
        """A condition's divisor. It grows without bound at an onset: no network can jump there."""
        times, factor = points[:, self.column], np.ones(len(points))
        for start in self.onsets if np.ptp(times) else ():
            since = np.abs(times - start) / (self.axis.high - start)
            factor *= np.where(times >= start, 1 + (3 * EARLIEST / (since + 1e-12)) ** 2, 1)
        return factor

    def _mapped(self, points: Array, source: Array, target: Array) -> Array:
        moved = points.copy()
        if np.ptp(points[:, self.column]):  # a condition at one instant stays there
            moved[:, self.column] = np.interp(points[:, self.column], source, target)
        return moved


def find_clock(problem: Problem) -> Clock | None:
    for name, axis in problem.domain.axes.items():
        others = set(problem.domain.axes) - {name}
        first_order = highest_order(problem, {name}) == 1
        if axis.periodic or not first_order or highest_order(problem, others) < 2:
            continue
        time, onsets = symbol(name), set()
        for _, expression, region in (*equations(problem, True), *equations(problem, False)):
            for level in levels(problem, expression, region):
                if level.free_symbols != {time}:
                    continue
                start = -level.xreplace({time: 0}) / piecewise_derivative(level, time)
                if start.is_number and axis.low < start < axis.high:
                    onsets.add(float(start))
        if not axis.log and _starts_abruptly(problem, name):
            onsets.add(axis.low)
        if 0 < len(onsets) <= MOST_ONSETS:
            return Clock(problem.domain, name, sorted(onsets))
    return None


def _starts_abruptly(problem: Problem, time: str) -> bool:
    """Whether the initial values break a boundary condition."""
    column, rng = problem.domain.names.index(time), np.random.default_rng(0)
    start, sides = problem.domain.axes[time].low, []
    initial: dict[str, sp.Expr] = {}
    for term, expression, region in equations(problem, inner=False):
        points = region.sample(32, rng)
        if (points[:, column] == start).all():
            initial |= {
                f: g for f in problem.fields if (g := prescribed(problem, term, f)) is not None
            }
        elif np.ptp(points[:, column]):
            sides.append((term, expression, points))
    for term, expression, points in sides:
        fields = [atom for atom in term.formula.atoms if atom.name in problem.fields]
        if any(a.name not in initial or a.args != problem.field(a.name).args for a in fields):
            continue
        early = points.copy()
        early[:, column] = start
        # Rounding is told from a mismatch by how large the same residual gets just inside.
        inside = problem.domain.sample(len(points), rng)
        sizes = []
        for where in (early, inside):
            known = at_points(problem, where)
            coordinates = list(known.values())
            known |= {
                symbol(n): 0 * coordinates[0] + problem.unknowns[n].start
                for n in problem.parameters
            }
            for atom in term.formula.atoms:
                if atom in fields:
                    steps = [(symbol(n), k) for n, k in orders_of(problem, atom).items()]
                    slope = piecewise_derivative(initial[atom.name], *steps)
                    known[atom] = evaluate(lower(slope), known)
                else:
                    known[atom] = given_value(problem, atom, known, coordinates)
            sizes.append(np.abs(np.nan_to_num(evaluate(expression, known))).max())
        if sizes[0] > 1e-3 * sizes[1]:
            return True
    return False
