"""A large batch's loss and gradient, in pieces that fit a core's cache."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import keras
import psutil
import tensorflow as tf

from .arrays import Tensor
from .graphs import trace
from .private import stop_recording
from .replicas import add

CHUNK_BYTES = 2**21  # of the jets in all layers
MOST_LANES = 16
ALIGNMENT = 16  # rows; each unit's jets then start on a cache line


class Division(NamedTuple):
    """Rows go through the networks in `lanes` at once, each in several `rounds`."""

    lanes: int = 1
    rounds: int = 1


def divide(rows: int, bytes_per_row: int) -> Division:
    """XLA spreads a large product over cores poorly, so each core gets chunks of its own."""
    size = rows * bytes_per_row
    if size <= 4 * CHUNK_BYTES or tf.config.list_logical_devices("GPU"):
        return Division()
    chunks = min(math.ceil(size / CHUNK_BYTES), math.ceil(rows / 128))
    lanes = min(psutil.cpu_count(), MOST_LANES, math.ceil(chunks / 2))
    return Division(lanes, math.ceil(chunks / lanes))


def summed(
    losses_of: Callable[..., Tensor],
    lanes: Sequence[Sequence[Tensor]],
    variables: Sequence[keras.Variable],
    compiled: bool,
) -> Tensor:
    """The sum over all chunks of a vector of losses, whose total has the right gradient.

    Each lane holds the function's arguments, with a first axis that counts its rounds. `compiled`
    makes each lane an XLA program of its own: within one program, loops never run side by side.
    """
    rounds = lanes[0][0].shape[0]
    if len(lanes) == rounds == 1 and not compiled:
        return losses_of(*(tensor[0] for tensor in lanes[0]))

    def on_chunk(*arguments: Tensor) -> list[Tensor]:
        with tf.GradientTape() as tape:
            losses = losses_of(*arguments)
        return [losses, *tape.gradient(losses, variables, unconnected_gradients="zero")]

    def on_lane(*chunks: Tensor) -> list[Tensor]:
        if rounds == 1:
            return on_chunk(*(tensor[0] for tensor in chunks))
        specs = [tf.TensorSpec(tensor.shape[1:], tensor.dtype) for tensor in chunks]
        traced = tf.function(on_chunk, autograph=False).get_concrete_function(*specs)
        zeros = [tf.zeros(output.shape, output.dtype) for output in traced.outputs]
        return tf.foldl(lambda totals, chunk: add(totals, traced(*chunk)), chunks, zeros)

    function = trace(on_lane, [tf.TensorSpec(t.shape, t.dtype) for t in lanes[0]], compiled)
    with stop_recording():
        losses, *gradients = functools.reduce(add, (function(*lane) for lane in lanes))
    # Zero, with the gradient that was found: a tape outside sees an ordinary loss.
    pairs = zip(gradients, map(tf.convert_to_tensor, variables), strict=True)
    slopes = (tf.reduce_sum(gradient * (v - tf.stop_gradient(v))) for gradient, v in pairs)
    return losses + sum(tf.cast(slope, losses.dtype) for slope in slopes) / losses.shape[0]
