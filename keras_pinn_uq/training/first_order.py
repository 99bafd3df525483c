"""Steps of a Keras optimizer, many to one call."""

import math
from collections.abc import Callable, Sequence

import keras
import numpy as np
import tensorflow as tf

from ..core import chunks
from ..core.arrays import Tensor
from ..core.replicas import share
from ..residuals.evaluator import Block, Evaluator
from ..residuals.state import Layout
from ..residuals.system import System

MOST_LOGS = 16  # that a subclass may add to those of `train_step`


def is_one_program(division: chunks.Division, strategy: tf.distribute.Strategy) -> bool:
    """Otherwise each lane is compiled alone: XLA runs no loops side by side, nor an all-reduce."""
    return division.rounds == 1 == strategy.num_replicas_in_sync


def replica_losses(
    system: System,
    model: keras.Model,
    layout: Layout,
    block: Block,
    division: chunks.Division,
    variables: Sequence[keras.Variable],
    means: Sequence[Callable[[Tensor, Tensor], Tensor]] = (),
) -> dict[int, Tensor]:
    """Each formula's loss, as this replica's share of the rows estimates it.

    That is their sum of squares, or what `means` makes of each term's rows and points.
    `block.counts` is a list of integers.
    """
    context = tf.distribute.get_replica_context()
    # Inlined: through a nested compiled call, XLA takes the weights for constants and compiles
    # anew at every step.
    inlined = Evaluator(system.trial, system.evaluator.formulas, compiled=False)
    replica = int(tf.get_static_value(context.replica_id_in_sync_group))
    present = np.flatnonzero(block.counts).tolist()
    counts, lanes = _dealt(block, replica, context.num_replicas_in_sync, division)

    def loss(index: int, rows: Tensor, points: Tensor) -> Tensor:
        if not means or not counts[index]:
            return tf.reduce_sum(rows * rows)
        return means[index](rows, points) * (counts[index] / block.counts[index])

    def on_chunk(points: Tensor, weights: Tensor, targets: Tensor) -> Tensor:
        own, places = (
            Block(tf.transpose(points), counts, weights, targets),
            tf.split(points, counts),
        )
        rows = tf.split(inlined.values(layout, layout.gather(), own, merge=True), counts)
        return tf.stack([loss(index, rows[index], places[index]) for index in present])

    apart = model.jit_compile and not is_one_program(division, context.strategy)
    losses = context.num_replicas_in_sync * chunks.summed(on_chunk, lanes, variables, apart)
    return dict(zip(present, tf.unstack(losses), strict=True))


def first_order_step(
    system: System, model: keras.Model, layout: Layout, block: Block, division: chunks.Division
) -> dict[int, Tensor]:
    """Update the solved weights, and return each formula's loss."""
    trial, replicas = system.trial, model.distribute_strategy.num_replicas_in_sync
    variables = [v for p in trial.parts if not p.inferred for v in p.network.trainable_variables]
    variables += [trial.scalars.parameters] if trial.parameters and not system.nested else []
    with tf.GradientTape() as tape:
        losses = replica_losses(system, model, layout, block, division, variables)
        total = model.optimizer.scale_loss(tf.add_n(list(losses.values())) / replicas)
    model.optimizer.apply(tape.gradient(total, variables, unconnected_gradients="zero"), variables)
    return losses


def repeated(
    train_step: Callable[[Block], dict[str, Tensor]],
    counts: list[int],
    strategy: tf.distribute.Strategy,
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


def _dealt(
    block: Block, replica: int, replicas: int, division: chunks.Division
) -> tuple[list[int], list[tuple[Tensor, ...]]]:
    """A replica's rows as chunks of equal counts, padded with rows of no weight.

    Each lane gets points, weights and targets, whose first axis counts its rounds.
    """
    pieces, rows, real = math.prod(division), [], []
    for count, end in zip(block.counts, np.cumsum(block.counts), strict=True):
        own = share(count, replica, replicas)
        places = np.arange(pieces * math.ceil(len(own) / pieces)).reshape(*division, -1)
        rows.append(end - count + own.start + np.minimum(places, len(own) - 1))
        real.append(places < len(own))
    filler = -sum(each.shape[-1] for each in rows) % chunks.ALIGNMENT
    rows[-1] = np.concatenate(rows, -1)[..., -1:].repeat(filler, -1)
    real[-1] = np.zeros(rows[-1].shape, bool)
    lanes = [
        (
            tf.gather(tf.transpose(block.points), taken),
            tf.gather(block.weights, taken) * counted,
            tf.gather(block.targets, taken),
        )
        for taken, counted in zip(np.concatenate(rows, -1), np.concatenate(real, -1), strict=True)
    ]
    return [each.shape[-1] for each in rows], lanes
