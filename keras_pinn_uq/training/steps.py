"""One optimizer step, of second or of first order."""

from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from ..arrays import Tensor
from ..objective import Objective
from ..optimizers import LevenbergMarquardt
from ..residuals import Batch, State
from ..residuals.evaluator import Block, Evaluator
from ..residuals.state import Layout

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
        step, residuals = optimizer.find_step(linear, lambda move: batch.values(after(move)))
        if step is not None:
            state.layout.write(after(step).vector)
    elif count:
        objective.check_finite(batch, batch.split(residuals))
        objective.check_slopes(batch, state)
    return batch.losses(residuals)


def first_order_step(
    objective: Objective, optimizer: Any, layout: Layout, block: Block, plain: bool
) -> Mapping[int, Tensor]:
    """The same inside a graph. `block.counts` is a list of Python integers."""
    trial = objective.trial
    networks = [part.network for part in trial.parts if plain or not part.inferred]
    networks += [noise.network for noise in objective.noises if plain and noise.network]
    variables = [variable for network in networks for variable in network.trainable_variables]
    variables += trial.scalars[:1] if trial.parameters and (plain or not objective.nested) else []
    # Inlined: through a nested compiled call, XLA takes the weights for constants and compiles
    # anew at every step.
    inlined = Evaluator(trial, objective.evaluator.formulas, compiled=False)
    points = tf.split(tf.transpose(block.points[: trial.domain.dimension]), block.counts)
    with tf.GradientTape() as tape:
        pieces = tf.split(inlined.values(layout, layout.gather(), block), block.counts)
        losses = {
            i: objective.noises[i].loss(rows, points[i]) if plain else tf.reduce_sum(rows * rows)
            for i, rows in enumerate(pieces[:-1])
            if block.counts[i]
        }
        total = tf.add_n(list(losses.values()))
    optimizer.apply(tape.gradient(total, variables, unconnected_gradients="zero"), variables)
    return losses
