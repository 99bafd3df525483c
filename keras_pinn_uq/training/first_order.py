"""Steps of a Keras optimizer, many to one call."""

import functools
import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
import psutil
import tensorflow as tf

from ..arrays import Tensor
from ..graphs import graph
from ..objective import Objective
from ..replicas import add, share
from ..residuals.evaluator import Block, Evaluator
from ..residuals.state import Layout

CHUNK_BYTES = 2**21  # of the jets in all layers
ALIGNMENT = 16  # rows; each unit's jets then start on a cache line
MOST_LANES = 16
MOST_LOGS = 16  # that a subclass may add to those of `train_step`


class Division(NamedTuple):
    """A replica's rows go through the networks in `lanes` at once, each in several `rounds`."""

    lanes: int
    rounds: int


def divide(objective: Objective, layout: Layout, rows: int, plain: bool) -> Division:
    """Chunks that fit a core's cache, since XLA spreads a large product over cores poorly."""
    published = plain and any(noise.likelihood.objective for noise in objective.noises)
    if published or tf.config.list_logical_devices("GPU"):  # published means would count padding
        return Division(1, 1)
    size = rows * objective.evaluator.jets_per_row(layout) * tf.as_dtype(objective.trial.dtype).size
    if size <= 4 * CHUNK_BYTES:
        return Division(1, 1)
    chunks = min(math.ceil(size / CHUNK_BYTES), math.ceil(rows / 128))
    lanes = min(psutil.cpu_count(), MOST_LANES, math.ceil(chunks / 2))
    return Division(lanes, math.ceil(chunks / lanes))


def is_one_program(division: Division, strategy: Any) -> bool:
    """Otherwise each lane is compiled alone: XLA runs no loops side by side, nor an all-reduce."""
    return division.rounds == 1 == strategy.num_replicas_in_sync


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
    replica = int(tf.get_static_value(context.replica_id_in_sync_group))
    replicas, present = context.num_replicas_in_sync, np.flatnonzero(block.counts).tolist()
    division = divide(objective, layout, sum(block.counts), plain)
    counts, lanes = _dealt(block, replica, replicas, division)

    def loss(index: int, rows: Tensor, points: Tensor) -> Tensor:
        if not plain or not counts[index]:
            return tf.reduce_sum(rows * rows)
        return objective.noises[index].loss(rows, points) * (counts[index] / block.counts[index])

    def on_chunk(points: Tensor, weights: Tensor, targets: Tensor) -> list[Tensor]:
        own, places = (
            Block(tf.transpose(points), counts, weights, targets),
            tf.split(points, counts),
        )
        with tf.GradientTape() as tape:
            rows = tf.split(inlined.values(layout, layout.gather(), own, merge=True), counts)
            losses = tf.stack([loss(index, rows[index], places[index]) for index in present])
        return [losses, *tape.gradient(losses, variables, unconnected_gradients="zero")]

    def on_lane(*chunks: Tensor) -> list[Tensor]:
        if division.rounds == 1:
            return on_chunk(*(tensor[0] for tensor in chunks))
        zeros = [tf.zeros([len(present)], "float64"), *map(tf.zeros_like, variables)]
        return tf.foldl(lambda totals, chunk: add(totals, on_chunk(*chunk)), chunks, zeros)

    apart = model.jit_compile and not is_one_program(division, context.strategy)
    function = graph(on_lane, compiled=True) if apart else on_lane
    losses, *gradients = functools.reduce(add, (function(*lane) for lane in lanes))
    model.optimizer.apply(gradients, variables)
    return dict(zip(present, tf.unstack(replicas * losses), strict=True))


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


def _dealt(
    block: Block, replica: int, replicas: int, division: Division
) -> tuple[list[int], list[tuple[Tensor, ...]]]:
    """A replica's rows as chunks of equal counts, padded with rows of no weight.

    Each lane gets points, weights and targets, whose first axis counts its rounds.
    """
    chunks, rows, real = math.prod(division), [], []
    for count, end in zip(block.counts, np.cumsum(block.counts), strict=True):
        own = share(count, replica, replicas)
        places = np.arange(chunks * math.ceil(len(own) / chunks)).reshape(*division, -1)
        rows.append(end - count + own.start + np.minimum(places, len(own) - 1))
        real.append(places < len(own))
    filler = -sum(each.shape[-1] for each in rows) % ALIGNMENT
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
