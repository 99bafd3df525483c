"""Steps of a Keras optimizer, many to one call."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from ..arrays import Tensor
from ..graphs import graph
from ..objective import Objective
from ..replicas import share
from ..residuals.evaluator import Block, Evaluator
from ..residuals.state import Layout

MOST_LOGS = 16  # that a subclass may add to those of `train_step`


def first_order_step(
    objective: Objective, model: Any, layout: Layout, block: Block, plain: bool
) -> Mapping[int, Tensor]:
    """Update the variables, and return each formula's loss. `block.counts` is a list of integers.

    Under a strategy, each replica takes its share of the rows. Its losses then stand for the whole.
    """
    trial, context = objective.trial, tf.distribute.get_replica_context()
    networks = [part.network for part in trial.parts if plain or not part.inferred]
    networks += [noise.network for noise in objective.noises if plain and noise.network]
    variables = [variable for network in networks for variable in network.trainable_variables]
    variables += trial.scalars[:1] if trial.parameters and (plain or not objective.nested) else []
    # Inlined: through a nested compiled call, XLA takes the weights for constants and compiles
    # anew at every step.
    inlined = Evaluator(trial, objective.evaluator.formulas, compiled=False)
    replicas = context.num_replicas_in_sync
    own = _share_of(block, int(tf.get_static_value(context.replica_id_in_sync_group)), replicas)

    def loss(index: int, rows: Tensor, points: Tensor) -> Tensor:
        if not plain or not own.counts[index]:
            return tf.reduce_sum(rows * rows)
        mean = objective.noises[index].loss(rows, points)
        return mean * (own.counts[index] / block.counts[index])

    def differentiate() -> tuple[dict[int, Tensor], list[Tensor]]:
        points = tf.split(tf.transpose(own.points), own.counts)
        with tf.GradientTape() as tape:
            rows = tf.split(inlined.values(layout, layout.gather(), own), own.counts)
            losses = {i: loss(i, rows[i], points[i]) for i, n in enumerate(block.counts) if n}
            total = tf.add_n(list(losses.values()))
        return losses, tape.gradient(total, variables, unconnected_gradients="zero")

    if replicas > 1 and model.jit_compile:  # the all-reduce has to stay outside XLA
        differentiate = graph(differentiate, compiled=True)
    losses, gradients = differentiate()
    model.optimizer.apply(gradients, variables)
    return {index: replicas * value for index, value in losses.items()}


def repeated(
    train_step: Callable[[Block], dict[str, Tensor]], counts: list[int], strategy: Any
) -> Callable[..., dict[str, Tensor]]:
    """A function that takes any number of steps on a block, and returns the last logs."""
    room = MOST_LOGS + len(counts)

    def steps(count: Tensor, points: Tensor, weights: Tensor, targets: Tensor) -> dict[str, Tensor]:
        names: list[str] = []

        def on_replica() -> Tensor:
            logs = train_step(Block(points, counts, weights, targets))
            names[:] = logs
            values = tf.stack([tf.cast(value, "float64") for value in logs.values()])
            return tf.pad(values, [(0, room - len(logs))])

        def step(done: Tensor, _: Tensor) -> tuple[Tensor, Tensor]:
            return done + 1, strategy.reduce("MEAN", strategy.run(on_replica), axis=None)

        start = 0, tf.zeros([room], "float64")
        values = tf.while_loop(lambda done, _: done < count, step, start)[1]
        return dict(zip(names, tf.unstack(values), strict=False))

    return steps


def _share_of(block: Block, replica: int, replicas: int) -> Block:
    if replicas == 1:
        return block
    shares = [np.array(share(count, replica, replicas), int) for count in block.counts]
    starts = np.cumsum(block.counts) - block.counts
    rows = np.concatenate([own + start for own, start in zip(shares, starts, strict=True)])
    points, weights, targets = (
        tf.gather(tensor, rows, axis=-1) for tensor in (block.points, block.weights, block.targets)
    )
    return Block(points, [len(own) for own in shares], weights, targets)
