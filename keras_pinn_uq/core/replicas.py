"""Sharing blocks of work between the replicas of a `tf.distribute` strategy."""

import contextlib
import contextvars
import functools
from collections.abc import Callable, Iterator, Sequence

import keras
import numpy as np
import tensorflow as tf

from .arrays import Array, Tensor

_STRATEGY = contextvars.ContextVar[tf.distribute.Strategy | None]("strategy", default=None)


@contextlib.contextmanager
def sharing(strategy: tf.distribute.Strategy) -> Iterator[None]:
    """Within this, every worker has to make the same calls. Outside it, each works alone."""
    token = _STRATEGY.set(strategy if strategy.num_replicas_in_sync > 1 else None)
    try:
        yield
    finally:
        _STRATEGY.reset(token)


def share(count: int, replica: int, replicas: int) -> range:
    return range(count * replica // replicas, count * (replica + 1) // replicas)


def across(work: Callable[[range], list[Tensor]], count: int) -> list[Tensor]:
    """The sums of what each replica finds for its share of `range(count)`, which may be empty."""
    strategy = _STRATEGY.get()
    if strategy is None:
        return work(range(count))
    devices = iter(strategy.extended.worker_devices)

    def on_replica(context: tf.distribute.experimental.ValueContext) -> list[Tensor]:
        own = share(count, context.replica_id_in_sync_group, context.num_replicas_in_sync)
        with tf.device(next(devices)):
            return [tf.convert_to_tensor(value) for value in work(own)]

    found = strategy.experimental_distribute_values_from_function(on_replica)
    return [strategy.reduce("SUM", values, axis=None) for values in found]


def total(work: Callable[[int], list[Tensor]], count: int) -> list[Tensor]:
    """The sums of `work(index)` over `range(count)`."""

    def in_order(indices: range) -> list[Tensor]:
        if not indices:
            return [tf.zeros_like(value) for value in work(0)]
        return functools.reduce(add, map(work, indices))

    if _STRATEGY.get() is None and count > 1:
        # Training amplifies rounding. Summed by halves, one worker agrees with two in every bit.
        return add(*(in_order(share(count, half, 2)) for half in range(2)))
    return across(in_order, count)


def joined(work: Callable[[int], Tensor], count: int) -> Tensor:
    """The vectors `work(index)` end to end. When shared, they must have one length."""

    def placed(indices: range) -> list[Tensor]:
        pieces = [work(index) for index in indices]
        if len(indices) < count:
            gap = [tf.zeros_like(pieces[0] if pieces else work(0))]
            pieces = gap * indices.start + pieces + gap * (count - indices.stop)
        return [tf.concat(pieces, 0)]

    return across(placed, count)[0]


def gathered(number: float) -> Array:
    """Every replica's value of `number`."""
    strategy = _STRATEGY.get()
    count = strategy.num_replicas_in_sync if strategy else 1
    return np.asarray(joined(lambda _: tf.constant([number], "float64"), count))


def follow_furthest(variables: Sequence[keras.Variable], progress: float) -> int:
    """Give every worker the variables of the first with the most `progress`; return its index."""
    if _STRATEGY.get() is None:
        return 0
    everyone, values = gathered(progress), [np.asarray(v, "float64") for v in variables]
    leader, flat = int(np.argmax(everyone)), np.concatenate([v.ravel() for v in values])
    (flat,) = across(lambda own: [flat if leader in own else np.zeros_like(flat)], len(everyone))
    pieces = np.split(np.asarray(flat), np.cumsum([value.size for value in values]))
    for variable, piece in zip(variables, pieces, strict=False):
        variable.assign(piece.reshape(variable.shape).astype(variable.dtype))
    return leader


def add(first: list[Tensor], second: list[Tensor]) -> list[Tensor]:
    return [a + b for a, b in zip(first, second, strict=True)]
