"""A start for the nested fit: splines fitted to the readings and the equations together.

The equations weigh little at first, and more in each stage (generalised profiling: Ramsay, Hooker,
Campbell and Cao, 2007). The curve thus stays by the readings, and no wrong frequency traps it.
"""

import numpy as np

from ..core.arrays import Array
from ..residuals import State
from . import steady
from .mesh import Mesh
from .setting import Setting
from .slab import Factor, Linear, Point, Slab
from .solution import Solution
from .stencil import Stencil
from .window import STEADY, Window

DEGREE = 4
MOST_CELLS = 300, 20  # along each axis, by the number of axes
MOST_READINGS = 2000  # of each term
LIGHTEST, TIGHTENING = 0.1, 3
STEPS = 8  # in each stage
RADIUS = 1.0  # the longest move of an unconstrained parameter in one step


def relax(setting: Setting, state: State, tolerance: float) -> Solution:
    """Not a solution of the equations, but a guess for one."""
    system, axes = setting.system, list(range(len(setting.axes)))
    readings = system.reading_rows(MOST_READINGS)
    at = np.vstack([rows.points for rows in readings.values()])
    knots, breaks = setting.knots(state, tolerance), []
    for axis in axes:
        places, most = (
            np.union1d(setting.chart(axis, at[:, axis]), setting.ends(axis)),
            MOST_CELLS[len(axes) - 1],
        )
        cells = int(np.clip(3 * len(places), min(24, most), most))
        # Half of the cells follow the readings, and half are even.
        levels = np.linspace(0, 1, len(places)) + (places - places[0]) / np.ptp(places)
        own = np.interp(np.linspace(0, 2, cells + 1), levels, places)
        breaks.append(np.r_[setting.ends(axis)[0], own[1:-1], setting.ends(axis)[1]])
        if len(knots[axis].steps) > most:
            knots[axis] = knots[axis]._replace(steps=np.zeros(0), inner=np.zeros(0))
    mesh = Mesh.over(setting, knots, axes, breaks, DEGREE)
    stencil = Stencil(mesh, setting.scheme.faces, {i: rows.points for i, rows in readings.items()})
    slab = Slab(stencil, Window(STEADY), state, setting.outer_count)
    targets, fixed = np.zeros((2, len(stencil.points), 1))
    for index, rows in readings.items():
        own = np.asarray(rows.targets)
        targets[stencil.formulas == index, 0] = own
        fixed[stencil.formulas == index] = 1 / (
            (own.std() or np.abs(own).max() or 1) * len(own) ** 0.5
        )
    fit = _Fit(
        slab,
        targets,
        Point(steady.start(mesh, setting.constant(), slab.tangents), setting.outer_of(state)),
    )
    spacing = 2 / max(len(own) for own in breaks) * 3
    with np.errstate(all="ignore"):
        for stage in range(int(np.log(1 / (LIGHTEST * spacing)) / np.log(TIGHTENING)) + 3):
            fit.descend(fixed, min(LIGHTEST * TIGHTENING**stage * spacing, 1e2), frees=stage > 0)
    return Solution(steady.as_spline(mesh, fit.point.coefficients[:, :1]), fit.point.outer)


class _Fit:
    def __init__(self, slab: Slab, targets: Array, point: Point) -> None:
        self.slab, self.targets, self.point = slab, targets, point
        self.damping, self.sizes = 1e-3, slab.setting.sizes

    def _evaluate(self, point: Point) -> Linear:
        """With the slopes in the unknowns at fixed coefficients, as the tangents are kept at 0."""
        found = self.slab.evaluate(point)
        residuals = found.residuals.copy()
        residuals[:, 0] -= self.targets
        return found._replace(residuals=residuals)

    def descend(self, fixed: Array, reach: float, frees: bool) -> None:
        """The equations hold over about `reach` of the unit coordinates."""
        slab, stencil, linear = self.slab, self.slab.stencil, self._evaluate(self.point)
        order = np.zeros(len(stencil.points), int)
        np.maximum.at(order, stencil.rows, stencil.orders.sum(1))
        divisors = slab.divisors(linear, self.sizes)
        weights = np.sqrt(stencil.shares)[:, None] / np.where(divisors > 0, divisors, np.inf)
        weights *= np.where(stencil.bulk, reach ** np.maximum(order, 1), max(reach, 1))[:, None]
        weights = np.where(fixed > 0, fixed, weights)
        loss = _loss(linear, weights)
        for _ in range(STEPS if np.isfinite(loss) else 0):
            change, left = Factor(slab, linear, self.sizes, weights).reduced(linear.residuals)
            outer = self._outer_step(left) * frees
            change[:, 0] += outer @ change[:, 1:]
            change[:, 1:] = 0
            for share in 0.25 ** np.arange(5):
                trial = Point(
                    self.point.coefficients + share * change, self.point.outer + share * outer
                )
                if (after := _loss(found := self._evaluate(trial), weights)) < loss:
                    break
            else:
                return
            self.damping = max(self.damping * (0.3 if share == 1 else 10), 1e-8)
            self.point, linear, loss, before = trial, found, after, loss
            if loss > 0.99 * before and share == 1:
                return

    def _outer_step(self, left: Array) -> Array:
        """Levenberg's step on what the coefficients cannot absorb (variable projection)."""
        gram, gradient = left[:, 1:].T @ left[:, 1:], left[:, 1:].T @ left[:, 0]
        scale = np.maximum(np.abs(self.point.outer), 1)
        ridge = self.damping * (left[:, 0] @ left[:, 0] + 1e-300) / scale**2
        step = -np.linalg.solve(gram + np.diag(ridge + 1e-12 * gram.diagonal()), gradient)
        return step / max(np.abs(step / scale).max(initial=0) / RADIUS, 1)


def _loss(linear: Linear, weights: Array) -> float:
    return float(np.sum((weights * linear.residuals[:, 0]) ** 2))
