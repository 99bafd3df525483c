"""What each epoch trains on."""

import functools
import sys
from collections.abc import Callable, Mapping
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np

from ..arrays import Array
from ..objective import Objective
from ..residuals import Batch, Rows, State
from ..residuals.batch import BLOCK
from .progress import Progress, Status, Verdict
from .settings import Settings

WARM_UP = 3  # review intervals
WINDOWS = (0.06, 0.12, 0.2, 0.3, 0.4, 0.5, 0.62, 0.74, 0.87, 1)  # of the time axis, when marching


class Planner:
    """Every draw is keyed on the seed and saved variables, so a resumed run is the same run."""

    def __init__(self, objective: Objective, progress: Progress, seed: int) -> None:
        self.objective, self.trial = objective, objective.trial
        self.progress, self.seed = progress, seed
        self._drawn: tuple[Any, dict[int, Rows]] = None, {}

    def rng(self, *keys: float) -> np.random.Generator:
        return np.random.default_rng([self.seed, *map(int, keys)])

    def begin_epoch(self, settings: Settings) -> tuple[State, dict[int, Rows]]:
        """Take the step that the last review asked for, and draw the epoch's rows."""
        status = self.progress.read()
        state = self.state(status)
        for noise in self.objective.noises:
            if noise.network is not None:
                noise.network.follow_schedule(int(status.epoch))
        anchors = {}
        if settings.plain:
            self.progress.write(replace(status, verdict=Verdict.UNFINISHED))
            return state, self._plain_rows(state, settings)
        if self.warming_up(status):
            anchors = self._raw_readings(state)
        elif 1 < status.stage <= len(WINDOWS) and not status.reviews:
            anchors = self._behind(state, status)
        if status.due or status.anchored:
            step = self.progress.step.numpy()[state.directions]
            if status.anchored:
                anchors = self.anchors(state, step * status.due, settings, status)
                step[: state.solved] = 0
            if status.due:
                state = self.jump(state, step, settings, status)
                state.layout.write(state.vector)
        self.progress.write(replace(status, due=0, verdict=Verdict.UNFINISHED))
        return state, self.rows(state, settings, status) | anchors

    def warming_up(self, status: Status) -> bool:
        """At first, networks and parameters fit equations and readings together, as in any PINN.

        That bends the equations, so it is no answer. But it is a start from which neither the
        zero solution nor a wrong frequency traps the nested fit that follows.
        """
        objective = self.objective
        return bool(objective.observed and objective.solved_fields and status.warmed < WARM_UP)

    def state(self, status: Status) -> State:
        return self.trial.layout().state(self.rng(2, status.epoch))

    def window(self, status: Status) -> Callable[[Array], Array]:
        time = self.objective.time
        if time is None or not 0 < status.stage <= len(WINDOWS):
            return np.asarray
        return functools.partial(time.squeeze, fraction=WINDOWS[int(status.stage) - 1])

    def _counts(self, state: State, settings: Settings, doublings: int) -> dict[int, int]:
        objective, size = self.objective, settings.batch_size
        rows = objective.default_rows(state)
        rows = rows if settings.second_order else min(rows, 4 * BLOCK)
        counts = objective.counts(int(size) if isinstance(size, Integral) else rows << doublings)
        if isinstance(size, Mapping):
            counts = {i: size.get(objective.terms[i].name, count) for i, count in counts.items()}
        return counts

    def _plain_rows(self, state: State, settings: Settings) -> dict[int, Rows]:
        objective, rng = self.objective, self.rng(8)
        counts = dict.fromkeys(objective.side, 128) | self._counts(state, settings, 0)
        rows = {i: Rows(objective.regions[i].sample(count, rng)) for i, count in counts.items()}
        return rows | objective.some_readings(sys.maxsize)

    def rows(self, state: State, settings: Settings, status: Status) -> dict[int, Rows]:
        objective, counts = self.objective, self._counts(state, settings, int(status.doublings))
        key = np.asarray(state.vector).tobytes(), status.epoch, status.stage, counts
        if self._drawn[0] != key:  # a review's points go on to train the next epoch
            rng = self.rng(3, status.epoch)
            self._drawn = key, objective.draw(state, counts, rng, self.window(status))
        return self._drawn[1]

    def jump(self, state: State, step: Array, settings: Settings, status: Status) -> State:
        """Move the unknowns; the solved weights follow as far as the linear model holds."""
        if not self.objective.equations or not step[: state.solved].any():
            return state.moved(step)
        batch = Batch(self.objective.evaluator, self.rows(state, settings, status))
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
        window = self.window(replace(status, stage=status.stage - 1))
        points = window(self.trial.domain.sample(BLOCK // 8, rng))
        rows = objective.scaled(state, dict.fromkeys(objective.field_index.values(), points))
        batch = Batch(objective.evaluator, {index: Rows(points) for index in rows})
        values = batch.split(batch.values(state))
        return {index: row._replace(targets=values[index]) for index, row in rows.items()}

    def anchors(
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
