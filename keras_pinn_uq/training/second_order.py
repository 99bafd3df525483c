"""Steps of Levenberg-Marquardt, and a whole solve by them that touches no Keras layer."""

from dataclasses import replace

import numpy as np
import tensorflow as tf

from ..core.arrays import Tensor
from ..estimation import Discretization
from ..optimizers import LevenbergMarquardt
from ..residuals import Batch, State
from ..residuals.system import System
from . import epochs, review, spline_fit
from .policy import Status, Verdict
from .progress import Iterate
from .settings import EPOCHS, Settings

JOINT_RADIUS = 0.15  # the longest move of an unconstrained parameter in one step of the warm-up
NEAR_DAMPING = 1e-7  # for a start that is close to a solution
SLOW = 0.8  # a loss that falls by less is held up by its anchors


class Descent:
    """The steps of one epoch, on one batch."""

    def __init__(
        self, system: System, optimizer: LevenbergMarquardt, batch: Batch, status: Status
    ) -> None:
        self.system, self.optimizer, self.batch, self.status = system, optimizer, batch, status
        inferred = any(part.inferred for part in system.trial.parts)
        self.joint = epochs.is_warming_up(system, status) and not inferred  # frees the parameters
        self.losses: dict[int, float] = {}  # of each formula, after the latest step
        self.settled = False  # whether they are low enough

    def step(self, state: State) -> State:
        if self.settled:
            self.optimizer.pass_step()
            return state
        count = state.parameter_span.stop if self.joint else self.system.inner_count(state)

        def after(step: Tensor) -> State:
            if self.joint:  # the divisors are those of the epoch's start, so it must not run off
                longest = tf.reduce_max(tf.abs(step[state.solved :]))
                step = step / tf.maximum(longest / JOINT_RADIUS, 1)
            return state.moved(step)

        batch, step = self.batch, None
        linear = batch.linearize(state, count)
        residuals = linear.residuals
        if count and tf.math.is_finite(tf.reduce_sum(linear.gradient)):
            weights = tf.pad(tf.gather(state.vector, state.columns), [(0, count - state.solved)])
            step, residuals = self.optimizer.find_step(
                linear, lambda s: batch.values(after(s)), weights
            )
        elif count:
            self.system.check_finite(batch, batch.split(residuals))
            self.system.check_jacobian(batch, state)
        before, self.losses = sum(self.losses.values()) or np.inf, batch.losses(residuals)
        # Anchors cannot be met exactly, and chasing them would only roughen the network.
        total, own = sum(self.losses.values()), sum(self.losses[i] for i in self.system.equations)
        self.settled = (own if total > SLOW * before else total) < self.status.target_loss
        return state if step is None else after(step)


def solve(discrete: Discretization, iterate: Iterate, settings: Settings) -> Iterate:
    """From an iterate near a solution, until there is a verdict."""
    if discrete.splines:
        return spline_fit.fit(discrete, iterate, settings)
    system, optimizer = discrete.system, LevenbergMarquardt(NEAR_DAMPING)
    for _ in range(EPOCHS):
        iterate, rows = epochs.begin_epoch(discrete, iterate, settings)
        state, loss = iterate.state, 0.0
        if rows and system.inner_count(state):
            descent = Descent(system, optimizer, system.batch(rows), iterate.status)
            for _ in range(settings.steps_per_epoch):
                state = descent.step(state)
            loss = sum(descent.losses.values())
        iterate = replace(iterate, state=state)
        iterate, _ = review.end_epoch(discrete, iterate, settings, settings.steps_per_epoch, loss)
        if iterate.status.verdict != Verdict.UNFINISHED:
            break
    return iterate
