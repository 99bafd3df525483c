"""Whether a window is accurate enough: for ordinary equations, and for those with space."""

from abc import ABC, abstractmethod

import numpy as np

from ..core.arrays import Array
from . import indicators
from .newton import NOISE, TINY, Newton, Outcome, known_sizes, magnitudes
from .rates import is_ill_posed, lacks_inflow, rates
from .setting import Setting
from .slab import Slab
from .solution import Cause, Stopped

HUGE = 1e100  # the variance of anything larger could overflow
LOST = 0.1  # the effect of rounding, in a field's size, past which nothing is left to follow
ROUNDING_MARGIN = 10  # no window need be more accurate than so many times rounding's effect
RESOLVED = 0.7  # a rate of growth times the window's length, for each of its points
BRIEF = 1e-2  # the first such share of the span counts for less, as it does in the rms error
START = (
    100  # the leniency for the initial values, whose jumps no mesh resolves; windows do the rest
)
SHAPED = 0.02  # a window with a smaller error shows the fields' range, and what the mesh lacks


class Control(ABC):
    """`checking` is for the second solve, whose Newton steps must go further than the first's."""

    def __init__(self, setting: Setting, count: int, tolerance: float, checking: bool) -> None:
        assert setting.scheme.time is not None
        self.setting, (self.axis, self.sign) = setting, setting.scheme.time
        self.degrees = count - (setting.scheme.orders[self.axis] == 0)
        self.ignored = setting.scheme.constrained
        self.tolerance, self.accuracy = tolerance, tolerance * (0.1 if checking else 1)
        self.largest, self.done = np.zeros(len(self.degrees)), 0

    @abstractmethod
    def newton(self) -> Newton: ...

    @abstractmethod
    def judge(self, slab: Slab, found: Outcome) -> tuple[float, list[Array] | None]:
        """The error in time over what is allowed; and the cells to halve first, if any."""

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

    def judge(self, slab: Slab, found: Outcome) -> tuple[float, None]:
        window = slab.window
        own = found.point.coefficients[:, 0, : window.rule.degree + 1]
        sizes = np.maximum(self.largest, np.abs(own).max(1))
        floors = ROUNDING_MARGIN * magnitudes(slab, found.point.coefficients)[:, -1] + TINY
        errors = indicators.polynomial_errors(own, self.degrees, sizes, self.tolerance, floors)
        # Radau's rule would damp a growth that is too fast for the window.
        growth = self.sign * rates(slab, found.linear, self.axis, np.zeros(1, int)).real
        growth = growth[growth < 1e12].max(initial=0) / self.setting.axes[self.axis].half_width
        unseen = min(2 * window.half * growth / (RESOLVED * window.rule.count), 1e6)
        allowed = self.tolerance * np.abs(own).max(1) + floors
        missed = 0 if self.ignored.any() else self._missed(slab, found, allowed, sizes)
        return float(max(errors[~self.ignored].max(), missed, unseen**window.rule.count)), None

    def _missed(self, slab: Slab, found: Outcome, allowed: Array, sizes: Array) -> float:
        """A switch before the first node shows only in the residual at the very start."""
        stencil, window = slab.stencil, slab.window
        ratio = self.setting.axes[self.axis].half_width / window.half
        slopes = np.abs(found.linear.slopes[:, 0]) * ratio ** stencil.orders[:, self.axis]
        allowed = allowed / (1 + window.rule.nodes[1]) + 1e3 * NOISE * sizes
        allowed = stencil.to_rows @ (slopes * allowed[stencil.fields])
        residuals = np.abs(found.linear.residuals[:, 0, 0])
        usable = np.isfinite(residuals) & (allowed > 0)
        return float(np.max(residuals[usable] / allowed[usable], initial=0))

    def accept(self, slab: Slab, found: Outcome) -> None:
        super().accept(slab, found)
        rounding = magnitudes(slab, found.point.coefficients)[:, -1]
        if (rounding > LOST * known_sizes(self.largest, self.setting.sizes)).any():
            raise Stopped(Cause.CHAOS)


class FieldControl(Control):
    """Errors are rms over space, and relative to each field's range so far."""

    def __init__(self, setting: Setting, count: int, tolerance: float, checking: bool) -> None:
        super().__init__(setting, count, tolerance, checking)
        self.low, self.high = np.outer([np.inf, -np.inf], np.ones(len(self.degrees)))
        self.start, end = np.sort(self.sign * setting.ends(self.axis))
        self.last: tuple[object, float] = None, 0.0  # where the latest window began, and its error
        self.brief = BRIEF * (end - self.start)

    def newton(self) -> Newton:
        sizes = known_sizes(self.largest, self.setting.sizes)
        # A small variation about a large value needs more digits.
        share = np.min((self.high - self.low) / sizes, where=self.high > self.low, initial=1)
        accuracy = max(1e-2 * share * self.accuracy, 1e-15)
        noise = max(self.tolerance / 10, 1e-11)
        return Newton(accuracy, noise, self.setting.sizes, self.largest, ignored=self.ignored)

    def judge_start(self, slab: Slab, found: Outcome) -> list[Array] | None:
        ends = indicators.variations(slab, found.point.coefficients)
        allowed = START * self.tolerance
        scales = indicators.spreads(*ends, self.setting.sizes, allowed)
        error, marks = indicators.cell_marks(slab, found, scales, allowed)
        return marks if error > 1 else None

    def judge(self, slab: Slab, found: Outcome) -> tuple[float, list[Array] | None]:
        coefficients = found.point.coefficients
        if self.done % 16 == 0 and is_ill_posed(slab, found.linear):
            raise Stopped(Cause.ILL_POSED)
        if self.done % 16 == 0 and lacks_inflow(slab, found.linear):
            raise Stopped(Cause.NO_INFLOW)
        low, high = indicators.variations(slab, coefficients)
        low, high = np.minimum(low, self.low), np.maximum(high, self.high)
        allowed = (
            self.tolerance * np.clip(self.brief / (slab.window.end - self.start), 1, 1e6) ** 0.5
        )
        scales = indicators.spreads(low, high, self.setting.sizes, allowed)
        errors = indicators.window_errors(slab.mesh, coefficients, self.degrees, scales)
        error = float(errors[~self.ignored].max())
        if error < SHAPED:
            self.low, self.high = low, high
        in_space, marks = indicators.cell_marks(slab, found, scales, allowed)
        # If a shorter window is no better, the mesh is at fault: a condition may have jumped.
        stuck = self.last[0] == (slab.mesh, slab.window.start) and error > self.last[1] / 2
        self.last = (slab.mesh, slab.window.start), error
        coarse = in_space > 1 and (stuck or error < SHAPED or in_space > error / allowed)
        return error / allowed, marks if coarse else None
