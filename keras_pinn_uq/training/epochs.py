"""What each epoch trains on."""

from collections.abc import Mapping
from dataclasses import replace
from numbers import Integral

import numpy as np
import tensorflow as tf

from ..core.arrays import Array
from ..estimation import Discretization
from ..residuals import Rows, State
from ..residuals.batch import BLOCK
from ..residuals.system import System
from .policy import Status, Verdict
from .progress import Iterate
from .settings import Settings

WARM_UPS = 3  # review intervals
HELD_STEPS = 1000
ROUGH_EPOCHS = 2  # half the points are enough for a solution to take its rough shape
ANCHOR_WEIGHT = 0.1  # under second-order steps, which would otherwise meet them too closely


def begin_epoch(
    discrete: Discretization, iterate: Iterate, settings: Settings
) -> tuple[Iterate, dict[int, Rows]]:
    """Take the step that the last review asked for, and draw the epoch's rows."""
    iterate = iterate.resampled(discrete).with_status(verdict=Verdict.UNFINISHED)
    system, state, status, anchors = discrete.system, iterate.state, iterate.status, {}
    if not (settings.second_order or system.nested):
        return _on_held_points(discrete, iterate, settings)
    if is_warming_up(system, status):
        anchors = _raw_readings(discrete, state)
    step = iterate.step[state.directions] * status.step_pending
    if status.anchored:
        anchors = anchor_rows(discrete, state, step, settings, status)
        step[: state.solved] = 0
    if status.step_pending:
        state = jump(discrete, state, step, settings, status)
    iterate = replace(iterate, state=state).with_status(step_pending=False, held_size=0)
    return iterate, equation_rows(discrete, state, settings, status) | anchors


def is_warming_up(system: System, status: Status) -> bool:
    """At first, networks and parameters fit equations and readings together, as in any PINN.

    That bends the equations, so it is no answer. But it is a start from which neither the zero
    solution nor a wrong frequency traps the nested fit that follows.
    """
    return bool(system.observed and system.solved_fields and status.warm_ups < WARM_UPS)


def point_counts(
    discrete: Discretization, state: State, settings: Settings, doublings: int
) -> dict[int, int]:
    sampler, size, terms = discrete.sampler, settings.batch_size, discrete.system.terms
    rows = sampler.default_rows(state)
    rows = rows if settings.second_order else min(rows, 4 * BLOCK)
    counts = sampler.counts(int(size) if isinstance(size, Integral) else rows << doublings)
    if isinstance(size, Mapping):
        counts = {index: size.get(terms[index].name, count) for index, count in counts.items()}
    return counts


def equation_rows(
    discrete: Discretization, state: State, settings: Settings, status: Status
) -> dict[int, Rows]:
    sampler, counts = discrete.sampler, point_counts(discrete, state, settings, status.doublings)
    if status.epoch < ROUGH_EPOCHS and settings.second_order and settings.batch_size is None:
        counts = sampler.counts(BLOCK * max(sampler.default_rows(state) // BLOCK // 2, 1))
    return sampler.draw(state, counts, discrete.rng(3, status.epoch))


def jump(
    discrete: Discretization, state: State, step: Array, settings: Settings, status: Status
) -> State:
    """Move the unknowns; the solved weights follow as far as the linear model holds."""
    if not discrete.system.equations or not step[: state.solved].any():
        return state.moved(step)
    batch = discrete.system.batch(equation_rows(discrete, state, settings, status))
    is_solved = np.arange(len(step)) < state.solved
    moves = [state.moved(np.where(is_solved, share, 1) * step) for share in (0, 0.5, 1)]
    losses = [np.sum(np.asarray(batch.values(move)) ** 2) for move in moves]
    return moves[int(np.argmin(np.nan_to_num(losses, nan=np.inf)))]


def anchor_rows(
    discrete: Discretization, state: State, step: Array, settings: Settings, status: Status
) -> dict[int, Rows]:
    """Rows that draw the networks to the linear posterior's mean, where equations leave room.

    Their targets satisfy the equations, as noisy readings would not, so they bend nothing.
    """
    system, rng = discrete.system, discrete.rng(4, status.epoch)
    indices = [system.field_index[field] for field in system.solved_fields]
    count = BLOCK // (len(indices) + len(system.observed))
    points = {index: system.trial.domain.sample(count, rng) for index in indices}
    points |= {index: row.points for index, row in system.reading_rows(count).items()}
    batch = system.batch({index: Rows(p) for index, p in points.items()})
    values, change = batch.along(state, step[:, None])
    targets, weight = (
        batch.split(values + change[:, 0]),
        ANCHOR_WEIGHT if settings.second_order else 1,
    )
    rows = discrete.sampler.weighted(state, points)
    return {i: Rows(row.points, weight * row.weights, targets[i]) for i, row in rows.items()}


def _on_held_points(
    discrete: Discretization, iterate: Iterate, settings: Settings
) -> tuple[Iterate, dict[int, Rows]]:
    """A draw costs as much as dozens of first-order steps, so it serves several epochs."""
    state, status = iterate.state, iterate.status
    if status.held_size != state.layout.size or status.held_steps >= HELD_STEPS:
        status = replace(status, held_steps=0, held_epoch=status.epoch, held_size=state.layout.size)
        iterate = replace(iterate, status=status, step=np.asarray(state.vector))
    then = replace(state, vector=tf.constant(iterate.step))
    return iterate, equation_rows(
        discrete, then, settings, replace(status, epoch=status.held_epoch)
    )


def _raw_readings(discrete: Discretization, state: State) -> dict[int, Rows]:
    rows = discrete.system.reading_rows(BLOCK // len(discrete.system.observed))
    scaled = discrete.sampler.weighted(state, {index: row.points for index, row in rows.items()})
    return {index: row._replace(targets=rows[index].targets) for index, row in scaled.items()}
