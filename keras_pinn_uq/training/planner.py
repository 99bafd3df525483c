"""What each epoch trains on."""

import functools
import sys
from collections.abc import Callable, Mapping
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np

from ..core.arrays import Array
from ..core.curvature import KEPT_BYTES
from ..estimation.assessor import reading_size
from ..residuals import Batch, Rows, State
from ..residuals.batch import BLOCK
from ..residuals.system import Objective
from .first_order import divide
from .progress import WINDOWS, Progress, Status, Verdict, store
from .settings import Settings

WARM_UP = 3  # review intervals
HELD_STEPS = 1000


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
        if not (settings.second_order or self.objective.nested or status.marching):
            return state, self._held_rows(state, settings, status)
        if self.warming_up(status):
            anchors = self._raw_readings(state)
        elif status.marching and status.stage > 1 and not status.reviews:
            anchors = self._behind(state, status)
        if status.due or status.anchored:
            step = self.progress.step.numpy()[state.directions]
            if status.anchored:
                anchors = self.anchors(state, step * status.due, settings, status)
                step[: state.solved] = 0
            if status.due:
                state = self.jump(state, step, settings, status)
                state.layout.write(state.vector)
        self.progress.write(replace(status, due=0, held_size=0, verdict=Verdict.UNFINISHED))
        return state, self.rows(state, settings, status) | anchors

    def _held_rows(self, state: State, settings: Settings, status: Status) -> dict[int, Rows]:
        """A draw costs as much as dozens of first-order steps, so it serves several epochs."""
        size = state.layout.size
        if status.held_size != size or status.held_steps >= HELD_STEPS:
            store(self.progress.step, np.asarray(state.vector))
            status = replace(status, held_steps=0, held_epoch=status.epoch, held_size=size)
        self.progress.write(replace(status, verdict=Verdict.UNFINISHED))
        then = replace(state, vector=self.progress.step[:size])
        return self.rows(then, settings, replace(status, epoch=status.held_epoch))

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
        if time is None or not status.marching:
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

    def memory_needs(self, settings: Settings) -> dict[str, float]:
        """The bytes that a fit and its posterior take, beyond what the model holds already."""
        objective, status = self.objective, self.progress.read()
        state = self.state(status)
        rows = sum(self._counts(state, settings, int(status.doublings)).values())
        readings = sum(len(objective.readings_of(index).values) for index in objective.observed)
        directions, layout = len(state.directions), state.layout
        jets = objective.evaluator.jets_per_row(layout)
        whole = not settings.second_order and divide(objective, layout, rows + readings).rounds == 1
        numbers = 40 * (2 + len(self.trial.fields) + len(self.trial.parameters)) + 2 * jets * whole
        kept = min(8 * directions * max(rows, 2 * objective.default_rows(state)), KEPT_BYTES)
        network = kept + 8 * (6 * directions**2 + 4 * BLOCK * jets + 8 * layout.size)
        per_reading = 2 * jets * (whole and settings.plain) + reading_size(
            directions - state.solved
        )
        return {
            f"{rows:,} collocation points (`batch_size`)": 8 * rows * numbers,
            f"a network of {layout.solved:,} weights": network,
            f"{readings:,} readings": 8 * readings * per_reading,
        }

    def _plain_rows(self, state: State, settings: Settings) -> dict[int, Rows]:
        objective, rng = self.objective, self.rng(8)
        counts = dict.fromkeys(objective.side, 128) | self._counts(state, settings, 0)
        rows = {i: Rows(objective.regions[i].sample(count, rng)) for i, count in counts.items()}
        return rows | objective.some_readings(sys.maxsize)

    def rows(self, state: State, settings: Settings, status: Status) -> dict[int, Rows]:
        objective, counts = self.objective, self._counts(state, settings, int(status.doublings))
        if status.epoch < 2 and settings.second_order and settings.batch_size is None:
            # Half the points are enough for a solution to take its rough shape.
            counts = objective.counts(BLOCK * max(objective.default_rows(state) // BLOCK // 2, 1))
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
