"""One step of Levenberg-Marquardt."""

import tensorflow as tf

from ..core.arrays import Tensor
from ..optimizers import LevenbergMarquardt
from ..residuals import Batch, State
from ..residuals.system import Objective

JOINT_REACH = 0.15  # the longest move of an unconstrained parameter in one step


def second_order_step(
    objective: Objective, optimizer: LevenbergMarquardt, state: State, batch: Batch, joint: bool
) -> dict[int, float]:
    """Update the variables, and return each formula's loss. `joint` frees the parameters."""
    state = State(state.layout, state.layout.read(), state.columns)
    count = state.span(-3).stop if joint else objective.inner_count(state)

    def after(step: Tensor) -> State:
        if joint:  # the divisors are those of the epoch's start, so parameters must not run off
            reach = tf.reduce_max(tf.abs(step[state.solved :]))
            step = step / tf.maximum(reach / JOINT_REACH, 1)
        return state.moved(step)

    linear = batch.linearize(state, count)
    residuals = linear.residuals
    if count and tf.math.is_finite(tf.reduce_sum(linear.gradient)):
        weights = tf.pad(tf.gather(state.vector, state.columns), [(0, count - state.solved)])
        step, residuals = optimizer.find_step(linear, lambda s: batch.values(after(s)), weights)
        if step is not None:
            state.layout.write(after(step).vector)
    elif count:
        objective.check_finite(batch, batch.split(residuals))
        objective.check_slopes(batch, state)
    return batch.losses(residuals)
