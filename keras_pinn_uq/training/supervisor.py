"""Between epochs: judge the fit on fresh points, move the unknowns, add points or capacity."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np

from ..arrays import Array
from ..inference import Assessment, Assessor
from ..objective import Objective
from ..residuals import Batch, Rows, State
from ..residuals.batch import BLOCK
from .window import find_time_axis
from .progress import HISTORY, Progress, Status, Verdict, checksum, store

TRUSTED = 0.02  # above this, a linear estimate of the error can be several times too small
WARM_UP = 3  # review intervals
MOST_OUTER_STEPS = 80
MOST_RESIZES = 30
WINDOWS = (0.06, 0.12, 0.2, 0.3, 0.4, 0.5, 0.62, 0.74, 0.87, 1)  # fractions of the time axis


@dataclass(frozen=True)
class Settings:
    tolerance: float = 1e-4
    second_order: bool = True
    batch_size: int | Mapping[str, int] | None = None

    def check(self, objective: Objective) -> None:
        if not 0 < self.tolerance < np.inf:
            raise ValueError(f"`tolerance` must be a positive number. Received: {self.tolerance}")
        sizes = self.batch_size
        names = [objective.terms[index].name for index in objective.equations]
        if isinstance(sizes, Mapping) and not set(sizes) <= set(names):
            raise ValueError(f"`batch_size` names {list(sizes)}, but the equations are {names}.")
        for size in sizes.values() if isinstance(sizes, Mapping) else [sizes]:
            if size is not None and (not isinstance(size, Integral) or size < 1):
                raise ValueError(f"`batch_size` must be a positive integer. Received: {size!r}")

    @property
    def patience(self) -> int:
        """Reviews within which the loss must halve."""
        return 4 if self.second_order else 10


class Supervisor:
    """Everything here is a function of the saved variables, so a resumed run is the same run."""

    def __init__(self, objective: Objective, progress: Progress, seed: int) -> None:
        self.objective, self.trial = objective, objective.trial
        self.progress, self.seed = progress, seed
        self.assessor = Assessor(objective)
        self._drawn: tuple[Any, dict[int, Rows]] = None, {}
        self._thorough: tuple[Any, Assessment] | None = None

    def rng(self, *keys: float) -> np.random.Generator:
        return np.random.default_rng([self.seed, *map(int, keys)])

    def begin_epoch(self, settings: Settings) -> tuple[State, dict[int, Rows]]:
        """Take the step that the last review asked for, and draw the epoch's rows."""
        status = self.progress.read()
        state = self._state(status)
        anchors = {}
        if self.warming_up(status):
            anchors = self._raw_readings(state)
        elif 1 < status.stage <= len(WINDOWS) and not status.reviews:
            anchors = self._behind(state, status)
        if status.due or status.anchored:
            step = self.progress.step.numpy()[state.directions]
            if status.anchored:
                anchors = self._anchors(state, step * status.due, settings, status)
                step[: state.solved] = 0
            if status.due:
                state = self._jump(state, step, settings, status)
                state.layout.write(state.vector)
        self.progress.write(replace(status, due=0, verdict=Verdict.UNFINISHED))
        return state, self._rows(state, settings, status) | anchors

    def warming_up(self, status: Status) -> bool:
        """At first, networks and parameters fit equations and readings together, as in any PINN.

        That bends the equations, so it is no answer. But it is a start from which neither the
        zero solution nor a wrong frequency traps the nested fit that follows.
        """
        objective = self.objective
        return bool(objective.observed and objective.solved_fields and status.warmed < WARM_UP)

    def end_epoch(self, settings: Settings, steps: int, loss: float) -> Assessment | None:
        """Review the fit if it is time to; `progress` then holds the verdict."""
        status = self.progress.read()
        status.epoch += 1
        status.steps += steps
        status.tolerance = settings.tolerance
        interval = 10 if settings.second_order else 100 if self.objective.nested else 1000
        assessment = None
        if status.steps >= interval and self.warming_up(status):
            status.steps, status.warmed = 0, status.warmed + 1
            status.steps = 0 if self.warming_up(status) else interval
        if status.steps >= interval:
            status.steps = 0
            assessment = self._review(settings, status, loss)
        status.checksum = checksum(self.trial.layout().read())
        self.progress.write(status)
        return assessment

    def restart(self) -> None:
        """Forget what was concluded from the former readings."""
        old = self.progress.read()
        fresh = Status(old.epoch, doublings=old.doublings, warmed=old.warmed)
        fresh.verdict, fresh.anchored = min(old.verdict, Verdict.UNFINISHED), old.anchored
        self.progress.write(fresh)
        store(self.progress.step, np.zeros(0))

    def thorough(self) -> Assessment:
        """The assessment of the present weights on many points, which is also the posterior."""
        state = self.trial.layout().state(self.rng(0))
        key = np.asarray(state.vector).tobytes(), tuple(self.objective.terms)
        if self._thorough is None or self._thorough[0] != key:
            rng = self.rng(1)
            rows = max(2 * self.objective.default_rows(state), 4 * BLOCK)
            drawn = self.objective.draw(state, self.objective.counts(rows), rng)
            self._thorough = key, self.assessor.assess(state, drawn, rng, thorough=True)
        return self._thorough[1]

    def _state(self, status: Status) -> State:
        return self.trial.layout().state(self.rng(2, status.epoch))

    @functools.cached_property
    def _time(self) -> Any:
        return find_time_axis(self.trial.domain, list(self.objective.regions.values()))

    def _window(self, status: Status) -> Callable[[Array], Array]:
        if not 0 < status.stage <= len(WINDOWS):
            return np.asarray
        return functools.partial(self._time.squeeze, fraction=WINDOWS[int(status.stage) - 1])

    def _rows(self, state: State, settings: Settings, status: Status) -> dict[int, Rows]:
        objective, size = self.objective, settings.batch_size
        rows = objective.default_rows(state)
        rows = rows if settings.second_order else min(rows, 4 * BLOCK)
        counts = objective.counts(
            int(size) if isinstance(size, Integral) else rows << int(status.doublings)
        )
        if isinstance(size, Mapping):
            counts = {i: size.get(objective.terms[i].name, count) for i, count in counts.items()}
        key = np.asarray(state.vector).tobytes(), status.epoch, status.stage, counts
        if self._drawn[0] != key:  # a review's points go on to train the next epoch
            rng = self.rng(3, status.epoch)
            self._drawn = key, objective.draw(state, counts, rng, self._window(status))
        return self._drawn[1]

    def _jump(self, state: State, step: Array, settings: Settings, status: Status) -> State:
        """Move the unknowns; the solved weights follow as far as the linear model holds."""
        if not self.objective.equations or not step[: state.solved].any():
            return state.moved(step)
        batch = Batch(self.objective.evaluator, self._rows(state, settings, status))
        is_solved = np.arange(len(step)) < state.solved
        moves = [state.moved(np.where(is_solved, share, 1) * step) for share in (0, 0.5, 1)]
        losses = [np.sum(np.asarray(batch.values(move)) ** 2) for move in moves]
        return moves[int(np.argmin(np.nan_to_num(losses, nan=np.inf)))]

    def _raw_readings(self, state: State) -> dict[int, Rows]:
        rows = self.objective.some_readings(BLOCK // len(self.objective.observed))
        scaled = self.objective.scaled(state, {index: row.points for index, row in rows.items()})
        return {index: row._replace(targets=rows[index].targets) for index, row in scaled.items()}

    def _behind(self, state: State, status: Status) -> dict[int, Rows]:
        """Rows that hold the window already solved, while the next one's residual is large."""
        objective, rng = self.objective, self.rng(4, status.epoch)
        window = self._window(replace(status, stage=status.stage - 1))
        points = window(self.trial.domain.sample(BLOCK // 8, rng))
        rows = objective.scaled(state, dict.fromkeys(objective.field_index.values(), points))
        batch = Batch(objective.evaluator, {index: Rows(points) for index in rows})
        values = batch.split(batch.values(state))
        return {index: row._replace(targets=values[index]) for index, row in rows.items()}

    def _anchors(
        self, state: State, step: Array, settings: Settings, status: Status
    ) -> dict[int, Rows]:
        """Rows that draw the networks to the linear posterior's mean, where equations leave room.

        Their targets satisfy the equations, as noisy readings would not, so they bend nothing.
        """
        objective, rng = self.objective, self.rng(4, status.epoch)
        indices = [objective.field_index[field] for field in objective.solved_fields]
        count = BLOCK // (len(indices) + len(objective.observed))
        points = {index: self.trial.domain.sample(count, rng) for index in indices}
        points |= {index: row.points for index, row in objective.some_readings(count).items()}
        batch = Batch(objective.evaluator, {index: Rows(p) for index, p in points.items()})
        values, change = batch.along(state, step[:, None])
        targets = batch.split(values + change[:, 0])
        weight = 0.1 if settings.second_order else 1.0
        rows = objective.scaled(state, points)
        return {i: Rows(row.points, weight * row.weights, targets[i]) for i, row in rows.items()}

    def _review(self, settings: Settings, status: Status, training_loss: float) -> Assessment:
        state = self._state(status)
        rows = self._rows(state, settings, status)
        found = self.assessor.assess(
            state, rows, self.rng(5, status.epoch), False, self._window(status)
        )
        history = [found.loss, *self.progress.history.numpy()[: int(status.reviews)]][:HISTORY]
        marching = 0 < status.stage <= len(WINDOWS)
        verdict: Verdict | None = Verdict.UNFINISHED if marching else self._judge(found, settings)
        # A compromise between conflicting equations has a tiny estimated error too. Unlike a
        # true solution's, its residual is neither small nor reducible.
        small = _relative_residual(found) < 10 * settings.tolerance
        if verdict != Verdict.UNFINISHED and (small or found.reducible > 0.3):
            verdict = self._judge(self.thorough(), settings)
            found = self.thorough() if verdict != Verdict.UNFINISHED else found
        else:
            verdict = Verdict.UNFINISHED
        if verdict == Verdict.UNFINISHED:
            lost = max(found.numerical_error.values()) > 0.05 or _relative_residual(found) > 0.1
            stalled = _stalled(history, settings.patience - lost, 0.35 if lost else 0.5)
            if marching and not lost and (_relative_residual(found) < 3e-3 or stalled):
                status.stage, history = status.stage + 1, []
            if self._resize(found, status) or self._plan_outer_step(found, status, stalled):
                history = []
            elif history and stalled:
                verdict = self._relieve(found, settings, status, history, training_loss, lost)
                history = history if verdict is None else []
            if status.outer_steps > MOST_OUTER_STEPS:
                verdict = Verdict.STALLED
        status.verdict = verdict or Verdict.UNFINISHED
        if status.verdict != Verdict.UNFINISHED:
            history, status.due, status.outer_steps, status.halvings = [], 0, 0, 0
        status.reviews = len(history)
        store(self.progress.history, np.array(history))
        return found

    def _judge(self, found: Assessment, settings: Settings) -> Verdict:
        target = min(settings.tolerance, TRUSTED) / 2
        pull, numerical, statistical = found.parameter_errors()
        errors = [found.pull_error, found.numerical_error, found.statistical_error]
        if not self.objective.nested:
            if max(found.numerical_error.values()) > target:
                return Verdict.UNFINISHED
            return Verdict.UNDETERMINED if found.undetermined else Verdict.TOLERANCE_MET
        fields = np.array([list(error.values()) for error in errors])
        pull, numerical, statistical = np.hstack([fields, [pull, numerical, statistical]])
        exact = np.hypot(pull, numerical) < target
        # An undetermined quantity's wide band is no licence for a sloppy fit.
        settled = (pull < 0.1 * statistical) & (numerical < 0.25 * np.minimum(statistical, TRUSTED))
        if not (exact | settled).all():
            return Verdict.UNFINISHED
        if found.undetermined and not self.objective.observed:
            return Verdict.UNDETERMINED
        return Verdict.TOLERANCE_MET if exact.all() else Verdict.NOISE_LIMITED

    def _resize(self, found: Assessment, status: Status) -> bool:
        """Correct the sizes of fields that turned out far from them; the fields stay the same."""
        sizes, unknowns = found.state.sizes, self.trial.problem.unknowns
        for part in self.trial.parts:
            if hasattr(part.network, "grow") and status.resizes < MOST_RESIZES:
                factors = np.array([found.amplitudes[field] for field in part.fields])
                fixed = [field in unknowns and unknowns[field].bounded for field in part.fields]
                factors[np.array(fixed) | ((factors > 0.05) & (factors < 4))] = 1
                part.network.shrink_outputs(factors)
                sizes[[self.trial.fields.index(field) for field in part.fields]] *= factors
        if (sizes == found.state.sizes).all():
            return False
        store(self.trial.scalars[-1], sizes)
        store(self.progress.step, np.zeros(0))
        status.resizes += 1
        status.anchored = bool(found.free_fields and self.objective.observed)
        return True

    def _plan_outer_step(self, found: Assessment, status: Status, stalled: bool) -> bool:
        """Store the readings' pull for the next epoch; return whether it is a long step."""
        objective, state = self.objective, found.state
        status.anchored = bool(found.free_fields and objective.observed)
        if not objective.nested:
            return False
        error = max(found.numerical_error.values())
        pull, numerical, _ = found.parameter_errors()
        pull = np.r_[pull, list(found.pull_error.values())]
        numerical = np.r_[numerical, list(found.numerical_error.values())]
        if not status.anchored and (
            (error > 0.1 and not stalled) or (pull < 0.3 * numerical).all()
        ):
            return False
        step = found.pull / max(found.reach, 1)
        before = self.progress.step.numpy()[state.directions][state.solved :]
        now = step[state.solved :]
        turned = before @ now < -0.7 * np.linalg.norm(before) * np.linalg.norm(now)
        overshot = turned and np.linalg.norm(now) > 0.7 * np.linalg.norm(before)
        status.halvings = min(status.halvings + 1, 4) if overshot else max(status.halvings - 1, 0)
        step = step / 2**status.halvings
        if status.anchored:
            step = step + found.correction * min(1, 0.1 / max(error, 1e-300))
        whole = np.zeros(state.layout.size)
        whole[state.directions] = step
        store(self.progress.step, whole)
        status.due = True
        long = found.reach > 0.1 or not objective.equations
        status.outer_steps += long
        return long

    def _relieve(
        self,
        found: Assessment,
        settings: Settings,
        status: Status,
        history: list[float],
        training_loss: float,
        lost: bool,
    ) -> Verdict | None:
        """Answer a stall. Returns UNFINISHED if something was changed, and None to wait on."""
        patience, error = settings.patience, max(found.numerical_error.values())
        recent = history[: patience + 1]
        flat = max(recent) < 1.2 * min(recent) and found.reducible < 0.1
        own = [part.network for part in self.trial.parts if hasattr(part.network, "grow")]
        growing = [network for network in own if network.next_width()]
        may_add_points = settings.batch_size is None and settings.second_order
        if lost and not status.stage and not self.objective.observed and self._time:
            # Over a long time, giving up on the initial conditions is a local minimum. A window
            # that grows from them never passes near it.
            status.stage = 1
            for network in own:
                network.initialize(self.rng(7, status.epoch))
        elif (
            flat
            and error < TRUSTED
            and (not lost or any(n.width.numpy() > 12 for n in own) or not own)
        ):
            return Verdict.CONFLICT
        elif may_add_points and status.doublings < 2 and found.loss > 10 * training_loss:
            status.doublings += 1
        elif growing:
            for network in growing:
                # Where nothing has been learned, the solution is probably finer than any unit.
                network.grow(self.rng(6, status.epoch), sharp=lost)
            status.due, status.doublings = False, max(status.doublings - 1, 0)
            store(self.progress.step, np.zeros(0))
        elif not _stalled(history, 2 * patience, 0.7):
            return None
        elif 0 < status.stage <= len(WINDOWS):
            status.stage += 1
        elif may_add_points and not status.doublings and not lost:
            status.doublings += 1
        else:
            return Verdict.STALLED
        return Verdict.UNFINISHED


def _stalled(history: list[float], reviews: int, factor: float) -> bool:
    """Whether the latest `reviews` have failed to bring the loss down by `factor`."""
    return len(history) > reviews and min(history[:reviews]) > factor * min(history[reviews:])


def _relative_residual(found: Assessment) -> float:
    return np.sqrt(found.loss) / max(found.spreads.values())
