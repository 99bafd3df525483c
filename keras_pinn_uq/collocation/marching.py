"""A problem with initial conditions: one window of time after another, each as long as will do."""

import functools
import math
from dataclasses import replace

import numpy as np

from ..analysis.scheme import Face
from ..core.arrays import Array
from ..core.basis import halved
from ..core.spline import Spline
from ..residuals import State
from .control import FieldControl, OrdinaryControl
from .history import Guide, History
from .initial import solve_impulse, solve_start
from .mesh import Mesh, narrowest
from .newton import PATIENT, Newton, Outcome, defects
from .slab import ROUNDING, Factor, Point, Slab
from .solution import MOST_WEIGHTS, MOST_WINDOWS, Cause, Failure, Solution, Stopped
from .stencil import Stencil
from .window import Rule, Window

TIME_POINTS = 14, 8, 4  # in a window, by the number of axes in space
MANY_STEPS = 100  # windows are then short anyway, and half as many points will do
STEADY_LENGTHS = 1, 1.3, 2  # a length stays unless it can grow so much, since its factor serves on
GROWTH = 3.0
MOST_FORCED = 30  # windows in a row that are too coarse, yet too short to divide
OUTLOOK = 2000, 200_000  # windows or weights after which the rest of the work is foreseen


class March:
    """With a `guide`, its windows are halved and it is the guess: that is the second solve."""

    def __init__(self, mesh: Mesh, like: State, tolerance: float, guide: Spline | None) -> None:
        self.setting = setting = mesh.setting
        assert setting.scheme.time is not None
        self.axis, self.sign = axis, sign = setting.scheme.time
        self.like, self.outer, self.orders = (
            like,
            setting.outer_of(like),
            setting.scheme.orders[axis],
        )
        knots, ordinary, count = mesh.knots[axis], not mesh.axes, TIME_POINTS[len(mesh.axes)]
        count = max(count // 2, 4) if len(knots.steps) > MANY_STEPS else count
        order = int(self.orders.max())
        count = max(count, order + 2)
        self.rule = Rule.radau(count, order, check=ordinary)
        kind = OrdinaryControl if ordinary else FieldControl
        self.control = kind(setting, count, tolerance, guide is not None)
        self.steps = set((sign * np.r_[setting.ends(axis), knots.steps]).tolist())
        stops = np.r_[setting.ends(axis), knots.steps, knots.features]
        stops = np.union1d(stops, halved(guide.bases[axis].breaks)) if guide else stops
        self.stops, self.guide = np.unique(sign * stops), guide and Guide(guide, mesh, self.rule)
        self.longest = float(np.ptp(self.stops)) / (16 if setting.may_hide_features(axis) else 4)
        self.impulses: dict[float, list[Face]] = {}  # by the stop at which they act
        for face in setting.scheme.faces:
            if face.is_interface and axis in face.fixed:
                gaps = np.abs(self.stops - sign * setting.chart(axis, np.array(face.fixed[axis])))
                self.impulses.setdefault(float(self.stops[gaps.argmin()]), []).append(face)
        self.history = History(self.rule, float(self.stops[0]))
        self.rounding = int(ordinary)  # columns that follow its effect
        self.columns = 1 + len(self.outer) + self.rounding
        self.defects: dict[int, float] = {}
        self.rng = np.random.default_rng(0)
        self._use(mesh, None)

    def _use(self, mesh: Mesh, derivatives: Array | None) -> None:
        """`derivatives` are `(mesh rows, columns, orders)` at the start of the next window."""
        faces = [face for face in self.setting.scheme.faces if self.axis not in face.fixed]
        self.mesh, self.stencil, self.derivatives = mesh, Stencil(mesh, faces), derivatives
        self.factor: Factor | None = None
        # Those that a field carries on. An algebraic one's value is the guess at the next.
        self.carried = np.arange(self.orders.max()) < self.orders[mesh.owners, None, None].clip(1)

    def run(self) -> Solution:
        try:
            self._march()
        except Stopped as stop:
            return self._cut_short(stop.args[0])
        spline = self.history.spline(self.mesh)
        return Solution(spline, self.outer, len(self.outer), 0, self.rounding, self.defects)

    def _cut_short(self, cause: Cause) -> Solution:
        """The last values are held to the end."""
        now, mesh, last = self.history.breaks[-1], self.mesh, self.derivatives
        held = np.zeros((mesh.starts[-1], self.columns, self.rule.size))
        held[:, 0, 0] = self.setting.offsets[mesh.owners] if last is None else last[:, 0, 0]
        if now < self.stops[-1]:
            self.history.append(float(self.stops[-1]), mesh, held)
        time = float(self.setting.physical(self.axis, np.array(self.sign * now)))
        return Solution(self.history.spline(mesh).alone(), self.outer, failure=Failure(cause, time))

    def _march(self) -> None:
        length, forced, growth = self.longest, 0, GROWTH
        stops = self.stops[:0:-1].tolist()
        while stops:
            stop = stops.pop()
            while (now := self.history.breaks[-1]) < stop:
                parts = max(math.ceil((stop - now) / length - 0.1), 1)
                end = stop if parts == 1 else now + (stop - now) / parts
                window = Window(self.rule, now, end, end in self.steps)
                least = float(narrowest(max(-now, window.end), self.stops))
                slab, found = self._attempt(window)
                error, marks, cut = (
                    self.control.judge(slab, found) if found.converged else [None] * 3
                )
                if marks is not None:
                    self._refine(marks)
                    continue
                if cut is not None and now + least < cut < window.end - least:
                    stops, stop, length = [*stops, stop], cut, cut - now
                    continue
                change = (
                    0.25 if error is None else 0.85 * max(error, 1e-30) ** (-1 / self.rule.count)
                )
                if (error is None or error > 1) and window.half >= least:
                    length, growth = max(2 * window.half * min(max(change, 0.1), 0.7), least), 1.0
                    continue
                if error is None or (forced := (forced + 1) * (error > 1)) > MOST_FORCED:
                    forced = self._relent(slab, found)
                    continue
                self._accept(slab, found)
                if not 0.9 < change < STEADY_LENGTHS[len(self.mesh.axes)]:
                    wanted = 2 * window.half * min(max(change, 0.5), growth)
                    length = max(wanted, length * (parts == 1 and change > 1), least)
                length, growth = min(length, self.longest), GROWTH

    def _relent(self, slab: Slab, found: Outcome) -> int:
        if self.control.relent():
            return 0
        if (self.control.largest < 1e6 * np.minimum(self.setting.sizes, 1e3)).all():
            slab.check(found.linear)
        raise Stopped(Cause.BLOW_UP)

    def _refine(self, marks: list[Array]) -> None:
        marks = self.mesh.widened(marks) if self.history.windows else marks
        finer, known = self.mesh.refined(marks), self.derivatives
        if finer.is_too_large(self.rule.count, checking=self.guide is not None):
            raise Stopped(Cause.TOO_LARGE)
        if known is not None and self.history.windows:
            self._use(finer, finer.taken_from(self.mesh, known))
        else:
            self._use(finer, None)  # the initial conditions are solved again

    def _attempt(self, window: Window) -> tuple[Slab, Outcome]:
        newton, tangents = self.control.newton(), len(self.outer)
        while self.derivatives is None:
            arguments = self.like, replace(newton, **PATIENT), tangents, self.columns
            start, found = solve_start(self.mesh, window, *arguments)
            if marks := self.control.judge_start(start, found):
                self._refine(marks)
            else:
                own = window.derivatives(found.point.coefficients, at_end=False)
                self.derivatives, self.defects = own * self.carried, defects(start, found)
        derivatives = self._after_impulse(window, replace(newton, **PATIENT))
        past = functools.partial(self.history.at, self.mesh) if self.history.windows else None
        slab = Slab(self.stencil, window, self.like, tangents, past)
        if self.rounding:
            slab.rounding = self.rng.standard_normal((len(self.stencil.points), 1))
        starts = [window.continued(derivatives)]
        if self.guide:
            guess = self.guide.guess(self.mesh, window)
            guess *= np.arange(guess.shape[1]) <= self.control.degrees[self.mesh.owners, None]
            guess -= window.continued(window.derivatives(guess, False) * self.carried[:, 0])
            starts.insert(0, starts[0].copy())
            starts[0][:, 0] += guess
        same = self.factor and abs(window.half / self.factor.half - 1) < 0.1
        for guess in starts:
            found = newton.solve(slab, Point(guess, self.outer), self.factor if same else None)
            if found.converged:
                break
        self.factor = found.factor
        return slab, found

    def _after_impulse(self, window: Window, newton: Newton) -> Array:
        """The derivatives from which the window starts."""
        assert self.derivatives is not None
        if window.start not in self.impulses:
            return self.derivatives
        stencil = Stencil(self.mesh, self.impulses[window.start])
        past = functools.partial(self.history.at, self.mesh)
        before = Point(self.derivatives, self.outer)
        slab, found = solve_impulse(stencil, window, before, self.like, newton, past)
        if marks := self.control.judge_start(slab, found):
            self._refine(marks)
            return self._after_impulse(window, newton)
        return window.derivatives(found.point.coefficients, at_end=False) * self.carried

    def _accept(self, slab: Slab, found: Outcome) -> None:
        coefficients, done = found.point.coefficients, len(self.history.windows)
        if slab.outside.any():
            slab.check(found.linear)
        if not done & (done - 1):  # a few windows are enough to show a conflict
            for index, defect in defects(slab, found).items():
                self.defects[index] = max(self.defects.get(index, 0), defect)
        self.history.append(slab.window.end, self.mesh, coefficients)
        self.derivatives = slab.window.derivatives(coefficients, at_end=True) * self.carried
        if self.rounding:
            values = self.derivatives[:, 0]
            self.derivatives[:, -1] += ROUNDING * self.rng.standard_normal(values.shape) * values
        self.control.accept(slab, found)
        if not self.guide and self._is_endless():
            raise Stopped(Cause.TOO_LARGE)

    def _is_endless(self) -> bool:
        """Whether the limits are passed, or will be at a pace that has stopped rising."""
        breaks, done = self.history.breaks, len(self.history.windows)
        each = self.mesh.starts[-1] * (self.rule.degree + 1)
        most = min(MOST_WINDOWS, MOST_WEIGHTS / each)
        if done > most or (done < OUTLOOK[0] and (done * each < OUTLOOK[1] or done < 100)):
            return done > most
        earlier, later = breaks[done // 2] - breaks[0], breaks[-1] - breaks[done // 2]
        return later < 2 * earlier and (self.stops[-1] - breaks[-1]) / later * done / 2 > 4 * most
