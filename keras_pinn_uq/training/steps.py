"""One optimizer step, of second or of first order."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from ..arrays import Tensor
from ..curvature import Linearization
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
            reach = np.abs(step[state.solved :]).max(initial=0)
            step = step / max(reach / JOINT_REACH, 1)
        return state.moved(step)

    linear = Linearization(lambda: batch.slopes(state), count)
    residuals = linear.residuals
    if count and np.isfinite(linear.gradient).all():
        step, residuals = optimizer.find_step(linear, lambda move: batch.values(after(move)))
        if step is not None:
            state.layout.write(after(step).vector)
    elif count:
        objective.check_finite(batch, batch.split(residuals))
        objective.check_finite(batch, batch.split(batch.dense(state)[1]))
    return {index: float(rows @ rows) for index, rows in batch.split(residuals).items()}


def first_order_step(
    objective: Objective, optimizer: Any, layout: Layout, block: Block, variables: list[Any]
) -> Mapping[int, Tensor]:
    """The same inside a graph. `block.counts` is a list of Python integers."""
    with tf.GradientTape() as tape:
        # Inlined: through a nested compiled call, XLA takes the weights for constants and
        # compiles anew at every step.
        inlined = Evaluator(objective.trial, objective.evaluator.formulas, compiled=False)
        values = inlined.values(layout, layout.gather(), block)
        pieces = tf.split(values, block.counts)
        losses = {i: tf.reduce_sum(p * p) for i, p in enumerate(pieces[:-1]) if block.counts[i]}
        total = tf.add_n(list(losses.values()))
    optimizer.apply(tape.gradient(total, variables, unconnected_gradients="zero"), variables)
    return losses
