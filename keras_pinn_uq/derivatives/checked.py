"""A network beside a second space, in which its error is a function.

Both kinds have the network's own values. Only the directions of their Jacobians differ from its.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from ..core.arrays import Array, Tensor
from .channels import Channel
from .dense import DenseAdapter
from .representation import Jets, Representation
from .splines import SplineAdapter

EAGER_CALLS = 12


class _Jets(NamedTuple):
    jets: Tensor
    bands: Callable[[Tensor, Tensor | None], list[Tensor]]

    def gradients(self, cotangent: Tensor, chosen: Tensor | None = None) -> list[Tensor]:
        return self.bands(cotangent, chosen)


class _Checked(Representation):
    dtype, located = "float64", True

    def __init__(self, network: Representation, axes: int) -> None:
        self.network, self.axes, self.units = network, axes, network.units

    def read(self) -> Tensor:
        raise TypeError("A second space belongs to no layer.")

    def write(self, weights: Tensor) -> None:
        self.read()

    def _own(
        self, weights: Tensor, inputs: Tensor, channels: tuple[Channel, ...], compiled: bool
    ) -> Jets:
        arguments = weights, inputs[:, : -self.axes]
        weights, inputs = (tf.cast(each, self.network.dtype) for each in arguments)
        return self.network.forward(weights, inputs, channels, compiled)


class WithSplines(_Checked):
    """The first direction leads from the network to a spline; the rest are that spline's own.

    The network's weights lie at `start` in the vector, and the spline ends it. `lows` are the
    spline's coordinates at the lower corner of the box.
    """

    resizable, eager_calls = True, EAGER_CALLS

    def __init__(
        self, network: Representation, splines: SplineAdapter, lows: Array, start: int
    ) -> None:
        super().__init__(network, len(lows))
        self.splines, self.lows, self.start = splines, lows, start
        self.signature, self.size = (network.signature, splines.signature), splines.size + 1
        self.variable_sizes = [self.size]

    def forward(
        self, weights: Tensor, inputs: Tensor, channels: tuple[Channel, ...], compiled: bool
    ) -> _Jets:
        own = weights[self.start : self.start + self.network.size]
        own = self._own(tf.ensure_shape(own, [self.network.size]), inputs, channels, compiled)
        jets, fields = tf.cast(own.jets, "float64"), self.splines.form.fields
        widths = np.array(self.splines.half_widths)[:, None]
        places = self.lows[:, None] + widths * (inputs[:1, -self.axes :] + 1)
        other = self.splines.forward(weights, places, channels, compiled)

        def gradients(cotangent: Tensor, chosen: Tensor | None = None) -> list[Tensor]:
            cotangent = cotangent[:, :fields]
            error = tf.reduce_sum(cotangent * (other.jets - jets[:, :fields]), [0, 1])
            return [error[None], *other.gradients(cotangent)]

        return _Jets(jets, gradients)


class WithWaves(_Checked):
    """After the network's weights come amplitudes of plane waves, all zero, for each of `fields`.

    Each row of `waves` is a wave vector in the unit coordinates, and then a factor on the wave.
    """

    def __init__(self, network: Representation, waves: Array, fields: int) -> None:
        super().__init__(network, waves.shape[1] - 1)
        self.waves, self.fields = waves, fields
        self.signature = network.signature, waves.tobytes()
        self.variable_sizes = [*network.variable_sizes, 2 * fields * len(waves)]
        self.size = sum(self.variable_sizes)
        self.eager_calls = EAGER_CALLS * isinstance(network, DenseAdapter)

    def forward(
        self, weights: Tensor, inputs: Tensor, channels: tuple[Channel, ...], compiled: bool
    ) -> _Jets:
        size, vectors = self.network.size, self.waves[:, :-1]
        own = self._own(weights[:size], inputs, channels, compiled)

        def gradients(cotangent: Tensor, chosen: Tensor | None = None) -> list[Tensor]:
            angles = tf.matmul(vectors, inputs[0, -self.axes :])
            cos, sin = tf.cos(angles), tf.sin(angles)
            # Each derivative multiplies exp(i angle) by i times a part of the wave vector.
            factors = np.stack([np.prod(1j * vectors[:, c], 1) for c in channels], 1)
            factors, bands = factors * self.waves[:, -1:], []
            for field in tf.unstack(cotangent[:, : self.fields], self.fields, axis=1):
                even, odd = (tf.matmul(part, field) for part in (factors.real, factors.imag))
                bands += [even * cos - odd * sin, even * sin + odd * cos]
            cotangent = tf.cast(cotangent, self.network.dtype)
            inside = None if chosen is None else tf.minimum(chosen, size - 1)
            first = own.gradients(cotangent, inside) if size else []
            first = [tf.cast(band, "float64") for band in first]
            if chosen is None:
                return first + bands
            rest = tf.gather(tf.concat(bands, 0), tf.maximum(chosen - size, 0))
            return [tf.where(chosen[:, None] < size, first[0], rest) if size else rest]

        return _Jets(tf.cast(own.jets, "float64"), gradients)
