"""Derivatives of any Keras network, from nested `GradientTape`s."""

import functools
import math
from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

import keras
import tensorflow as tf

from ..core.arrays import Tensor
from .channels import Channel
from .representation import Representation

CHUNK = 2**21  # entries of a large network's Jacobian that are formed at once


def tape_derivatives(
    function: Callable[[list[Tensor]], Tensor], arguments: list[Tensor], channels: Sequence[Channel]
) -> dict[Channel, list[Tensor]]:
    """Each channel of each column of `function(arguments)`, which maps `(N,)`s to `(N, k)`."""

    def up_to(order: int) -> dict[Channel, list[Tensor]]:
        if not order:
            return {(): tf.unstack(function(arguments), axis=1)}
        with tf.GradientTape(persistent=True) as tape:
            tape.watch(arguments)
            found = up_to(order - 1)
        for parent in dict.fromkeys(c[:-1] for c in channels if len(c) == order):
            slopes = [
                tape.gradient(y, arguments, unconnected_gradients="zero") for y in found[parent]
            ]
            for channel in channels:
                if len(channel) == order and channel[:-1] == parent:
                    found[channel] = [slope[channel[-1]] for slope in slopes]
        return found

    return up_to(max(map(len, channels)))


class TapePass(NamedTuple):
    """As `layerwise.Pass`."""

    jets: Tensor
    gradients: Callable[..., list[Tensor]]


class TapeAdapter(Representation):
    def __init__(self, network: keras.Layer, dtype: str) -> None:
        self.network, self.dtype = network, dtype
        self.variables = list(network.trainable_variables)
        self.variable_sizes = [math.prod(variable.shape) for variable in self.variables]
        self.signature = tuple(map(id, self.variables))
        self.size = sum(self.variable_sizes)
        self.units = sum(v.shape[-1] for v in network.variables if len(v.shape) > 1)

    def read(self) -> Tensor:
        pieces = [tf.cast(tf.reshape(v.value, [-1]), self.dtype) for v in self.variables]
        return tf.concat([tf.zeros([0], self.dtype), *pieces], 0)

    def write(self, weights: Tensor) -> None:
        for variable, value in zip(self.variables, self._unflatten(weights), strict=True):
            variable.assign(value)

    def forward(
        self, weights: Tensor, inputs: Tensor, channels: tuple[Channel, ...], compiled: bool
    ) -> TapePass:
        values = self._unflatten(weights)
        gradients = functools.partial(self._gradients, values, inputs, channels)
        return TapePass(self._jets(values, inputs, channels), gradients)

    def _gradients(
        self,
        values: list[Tensor],
        inputs: Tensor,
        channels: tuple[Channel, ...],
        cotangent: Tensor,
        chosen: Tensor | None = None,
    ) -> list[Tensor]:
        def at_one_point(pair: tuple[Tensor, Tensor]) -> Tensor:
            with tf.GradientTape() as tape:
                tape.watch(values)
                jets = self._jets(values, pair[0][..., None], channels)
            slopes = tape.gradient(jets, values, pair[1][..., None], unconnected_gradients="zero")
            return tf.concat([tf.cast(tf.reshape(s, [-1]), self.dtype) for s in slopes], 0)

        by_point = [tf.transpose(tensor, [2, 0, 1]) for tensor in (inputs, cotangent)]
        if chosen is None:
            return [tf.transpose(tf.vectorized_map(at_one_point, tuple(by_point), warn=False))]
        count, size = tf.shape(inputs)[2], max(CHUNK // self.size, 1)

        def at_some_points(start: Tensor) -> Tensor:
            rows = tf.minimum(start + tf.range(size), count - 1)
            pair = tuple(tf.gather(tensor, rows) for tensor in by_point)
            return tf.gather(tf.vectorized_map(at_one_point, pair, warn=False), chosen, axis=1)

        starts = tf.range(0, count, size)
        found = tf.map_fn(at_some_points, starts, self.dtype, parallel_iterations=1)
        return [tf.transpose(tf.reshape(found, [-1, chosen.shape[0]])[:count])]

    def _unflatten(self, weights: Tensor) -> list[Tensor]:
        pieces = tf.split(weights, self.variable_sizes) if self.variable_sizes else []
        pairs = zip(pieces, self.variables, strict=True)
        return [tf.cast(tf.reshape(piece, v.shape), v.dtype) for piece, v in pairs]

    def _jets(self, values: list[Tensor], inputs: Tensor, channels: Sequence[Channel]) -> Tensor:
        input_jets = tf.unstack(inputs)
        axes = 1 + max((axis for channel in channels for axis in channel), default=0)
        fixed = [variable.value for variable in self.network.non_trainable_variables]

        def near(shifts: list[Tensor]) -> Tensor:
            """The network on the Taylor polynomial of its inputs."""
            polynomial = input_jets[0]
            for channel, jet in zip(channels[1:], input_jets[1:], strict=True):
                repeats = math.prod(map(math.factorial, Counter(channel).values()))
                polynomial += math.prod((shifts[axis] for axis in channel), start=jet / repeats)
            outputs, _ = self.network.stateless_call(values, fixed, tf.transpose(polynomial))
            return tf.cast(outputs, self.dtype)

        shifts = [tf.identity(tf.zeros_like(input_jets[0][0])) for _ in range(axes)]
        found = tape_derivatives(near, shifts, channels)
        return tf.stack([tf.stack(found[channel]) for channel in channels])
