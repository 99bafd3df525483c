"""Whether a window is accurate enough: for ordinary equations, and for those with space."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from ..core.arrays import Array
from . import indicators
from .events import EVENT_MARGIN, Path
from .newton import NOISE, TINY, Newton, Outcome, known_sizes, magnitudes
from .rates import is_ill_posed, lacks_inflow, rates
from .setting import Setting
from .slab import Point, Slab
from .solution import Cause, Stopped

HUGE = 1e100  # the variance of anything larger could overflow
LOST = 0.1  # the effect of rounding, in a field's size, past which nothing is left to follow
ROUNDING_MARGIN = 10  # no window need be more accurate than so many times rounding's effect
EVENT_GRID = -np.cos(np.linspace(0, np.pi, 65))
SWITCH_GAIN = 1e3
HARMLESS, MOST_GROWTH = 2, 60  # logarithms of a growth of errors: the least and most to allow for
RESOLVED = 0.7  # a rate of growth times the window's length, for each of its points
BRIEF = 1e-2  # the first such share of the span counts for less, as it does in the rms error
MOST_LENIENCY = 1e3  # in that time; no mesh resolves a jump in the initial values
SHAPED = 0.02  # a window with a smaller error shows the fields' range, and what the mesh lacks


class Judgement(NamedTuple):
    error: float  # in time, over what is allowed
    marks: list[Array] | None = None  # cells to halve before anything else
    cut: float | None = None  # a time at which a term switches or peaks, to end the window at


class Control(ABC):
    """`checking` is for the second solve, whose Newton steps must go further than the first's."""

    def __init__(self, setting: Setting, count: int, tolerance: float, checking: bool) -> None:
        assert setting.scheme.time is not None
        self.setting, (self.axis, self.sign) = setting, setting.scheme.time
        self.degrees = count - (setting.scheme.orders[self.axis] == 0)
        self.ignored = setting.scheme.constrained
        self.tolerance, self.accuracy = tolerance, tolerance * (0.1 if checking else 1)
        self.largest, self.done = np.zeros(len(self.degrees)), 0
        self.low, self.high = np.outer([np.inf, -np.inf], np.ones(len(self.degrees)))  # so far

    def _range(self, slab: Slab, found: Outcome) -> tuple[Array, Array]:
        low, high = indicators.variations(slab, found.point.coefficients)
        return np.minimum(low, self.low), np.maximum(high, self.high)

    @abstractmethod
    def newton(self) -> Newton: ...

    @abstractmethod
    def judge(self, slab: Slab, found: Outcome) -> Judgement: ...

    def judge_start(self, slab: Slab, found: Outcome) -> list[Array] | None:
        """The cells to halve, if the initial values need it."""
        return None

    def accept(self, slab: Slab, found: Outcome) -> None:
        self.largest = np.maximum(self.largest, magnitudes(slab, found.point.coefficients)[:, 0])
        self.done += 1
        if self.largest.max() > HUGE:
            raise Stopped(Cause.BLOW_UP)

    def relent(self) -> bool:
        """A field may be nothing but rounding error. Judge by the first guess at its size."""
        before, self.largest = self.largest, known_sizes(self.largest, self.setting.sizes)
        return bool((self.largest > before).any())


class OrdinaryControl(Control):
    """Each field is followed relative to its size in the window."""

    def newton(self) -> Newton:
        accuracy = max(1e-5 * self.accuracy, 1e-16)
        return Newton(accuracy, 1e-11, self.setting.sizes, self.largest, ignored=self.ignored)

    def judge(self, slab: Slab, found: Outcome) -> Judgement:
        window, (low, high) = slab.window, self._range(slab, found)
        own = found.point.coefficients[:, 0, : window.rule.degree + 1]
        sizes = np.maximum(self.largest, np.abs(own).max(1))
        rounding = magnitudes(slab, found.point.coefficients)[:, -1]
        allowed = self.tolerance * np.minimum(np.abs(own).max(1), high - low)
        allowed += ROUNDING_MARGIN * rounding + 1e-2 * NOISE * np.abs(own[:, 0]) + TINY
        error = indicators.polynomial_errors(own, self.degrees, sizes, allowed)[~self.ignored].max()
        # Radau's rule would damp a growth that is too fast for the window.
        growth = self.sign * rates(slab, found.linear, self.axis, np.zeros(1, int)).real
        growth = growth[growth < 1e12].max(initial=0) / self.setting.axes[self.axis].half_width
        unseen = min(2 * window.half * growth / (RESOLVED * window.rule.count), 1e6)
        error = max(error, unseen**window.rule.count)
        if self.ignored.any():
            return Judgement(float(error))
        # A switch before the first node shows only in the residual at the very start.
        ratio, floors = self.setting.axes[self.axis].half_width / window.half, 1e3 * NOISE * sizes
        gap = 1 + window.rule.nodes[1]
        missed = indicators.excess(slab, found.linear, ratio, allowed / gap + floors)[:, 0].max()
        cut = self._event(slab, found, ratio, allowed + floors)
        return Judgement(float(max(error, missed)), cut=cut)

    def _event(self, slab: Slab, found: Outcome, ratio: float, allowed: Array) -> float | None:
        """The first place that the formulas point to, at which the equations are not met."""
        window, (coefficients, outer) = slab.window, found.point
        path = Path(
            lambda s: self.setting.physical(self.axis, self.sign * window.at(s)),
            lambda s, k: coefficients[:, 0] @ window.rule.values(s, k).T * (self.sign * ratio) ** k,
            outer,
        )
        sides = self.setting.events.minima(EVENT_GRID, path)
        if not sides.size:
            return None
        probe = slab.at_nodes(sides.ravel())
        linear = probe.evaluate(Point(coefficients[:, :1], outer))
        misses = indicators.excess(probe, linear, ratio, allowed).max(0).reshape(sides.shape)
        # A switch's timing may matter far more than its residual shows, and is cheap to find.
        misses = np.maximum(misses.max(0) / EVENT_MARGIN, SWITCH_GAIN * np.ptp(misses, axis=0))
        places = sides.mean(0)[misses * (1 - np.abs(sides.mean(0))) > 1]
        return float(window.at(places.min())) if places.size else None

    def accept(self, slab: Slab, found: Outcome) -> None:
        super().accept(slab, found)
        self.low, self.high = self._range(slab, found)
        rounding = magnitudes(slab, found.point.coefficients)[:, -1]
        if (rounding > LOST * known_sizes(self.largest, self.setting.sizes)).any():
            raise Stopped(Cause.CHAOS)


class FieldControl(Control):
    """Errors are rms over space, and relative to each field's range so far."""

    def __init__(self, setting: Setting, count: int, tolerance: float, checking: bool) -> None:
        super().__init__(setting, count, tolerance, checking)
        self.start, self.end = np.sort(self.sign * setting.ends(self.axis))
        self.last: tuple[object, float] = None, 0.0  # where the latest window began, and its error
        self.brief = BRIEF * (self.end - self.start)

    def newton(self) -> Newton:
        sizes = known_sizes(self.largest, self.setting.sizes)
        # A small variation about a large value needs more digits.
        share = np.min((self.high - self.low) / sizes, where=self.high > self.low, initial=1)
        accuracy = max(1e-2 * share * self.accuracy, 1e-15)
        noise = max(self.tolerance / 10, 1e-11)
        ranges = np.where(self.high - self.low > NOISE * sizes, self.high - self.low, 0)
        known = self.setting.sizes, self.largest
        return Newton(accuracy, noise, *known, ignored=self.ignored, ranges=ranges)

    def judge_start(self, slab: Slab, found: Outcome) -> list[Array] | None:
        ends = indicators.variations(slab, found.point.coefficients)
        self.low, self.high = ends = self._range(slab, found) if self.done else ends
        scales = indicators.spreads(*ends, self.setting.sizes, self.tolerance)
        error, marks = indicators.cell_marks(slab, found, scales, self.tolerance, MOST_LENIENCY)
        return marks if error > 1 else None

    def judge(self, slab: Slab, found: Outcome) -> Judgement:
        coefficients = found.point.coefficients
        if self.done % 16 == 0 and is_ill_posed(slab, found.linear):
            raise Stopped(Cause.ILL_POSED)
        if self.done % 16 == 0 and lacks_inflow(slab, found.linear):
            raise Stopped(Cause.NO_INFLOW)
        low, high = self._range(slab, found)
        leniency = np.clip(np.sqrt(self.brief / (slab.window.end - self.start)), 1, MOST_LENIENCY)
        allowed = self.tolerance * leniency
        scales = indicators.spreads(low, high, self.setting.sizes, allowed)
        errors = indicators.window_errors(slab.mesh, coefficients, self.degrees, scales)
        error = float(errors[~self.ignored].max())
        if error < SHAPED:
            self.low, self.high = low, high
        least = self._least_shares(slab, found)
        in_space, marks = indicators.cell_marks(
            slab, found, scales, self.tolerance, leniency, least
        )
        # If a shorter window is no better, the mesh is at fault: a condition may have jumped.
        stuck = self.last[0] == (slab.mesh, slab.window.start) and error > self.last[1] / 2
        self.last = (slab.mesh, slab.window.start), error
        coarse = in_space > 1 and (stuck or error < SHAPED or in_space > error / allowed)
        return Judgement(error / allowed, marks if coarse else None)

    def _least_shares(self, slab: Slab, found: Outcome) -> Array | None:
        """For each cell of one axis, the share of a field's range that could grow to all of it."""
        if len(slab.mesh.axes) > 1:
            return None
        cells = slab.stencil.cells[next(s for face, s in slab.stencil.faces if not face.fixed), 0]
        rows, still = np.flatnonzero(np.diff(cells, prepend=-1)), np.zeros(2)
        growth = (self.sign * rates(slab, found.linear, self.axis, rows, still).real).max(
            1, initial=0
        )
        left = (self.end - slab.window.start) / self.setting.axes[self.axis].half_width
        return np.exp(-np.clip(growth * left - HARMLESS, 0, MOST_GROWTH))
