"""A field that is linear in its weights."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np

from ..core.arrays import Array, Config, Tensor
from .options import DenseOptions

# The waves' common period. Above 2, it leaves functions on [-1, 1] free of any periodicity.
PERIOD = 3.0


@keras.saving.register_keras_serializable("keras_pinn_uq")
def sine(inputs: Tensor) -> Tensor:
    return keras.ops.sin(inputs)


@keras.saving.register_keras_serializable("keras_pinn_uq")
class Spectral(keras.Layer):
    """A trainable sum of the longest plane waves on [-1, 1]^d; it starts at zero.

    It is the default for a field that readings determine, such as an unknown coefficient:
    being linear in its weights, it can take a Gaussian-process prior exactly.

    Args:
        waves: how many; by default 40, 160 or 256, by the number of inputs.
        **kwargs: those of a Keras layer, and the initializers, regularizers and constraints of
            `keras.layers.Dense`, for the waves' amplitudes.

    Example:
        >>> pq.layers.Spectral()(np.zeros((5, 2))).shape
        TensorShape([5, 1])
    """

    def __init__(self, waves: int | None = None, **kwargs: Any) -> None:
        kwargs.setdefault("dtype", "float64")
        options = DenseOptions(kwargs)
        super().__init__(**kwargs)
        self.waves, self.options = waves, options

    def build(self, input_shape: Sequence[Any]) -> None:
        inputs = input_shape[-1]
        waves = self.waves or {1: 40, 2: 160}.get(inputs, 256)
        frequencies = _lowest_frequencies(inputs, waves).T * 2 * np.pi / PERIOD
        options = {"kernel_initializer": "zeros", "dtype": self.dtype_policy}
        basis = keras.layers.Dense(2 * waves, sine, trainable=False, **options)
        options |= self.options.for_dense()
        total = keras.layers.Dense(1, trainable=self.trainable, **options)
        basis.build((None, inputs))
        total.build((None, 2 * waves))
        basis.kernel.assign(np.tile(frequencies, 2))
        basis.bias.assign(np.repeat([0, np.pi / 2], waves))
        self.dense = [basis, total]

    def call(self, inputs: Tensor) -> Tensor:
        return self.dense[1](self.dense[0](inputs))

    def compute_output_shape(self, input_shape: Sequence[int | None]) -> tuple[int | None, ...]:
        return (*input_shape[:-1], 1)

    def get_config(self) -> Config:
        return super().get_config() | {"waves": self.waves, **self.options.get_config()}


def _lowest_frequencies(dimension: int, count: int) -> Array:
    """The `count` shortest non-zero integer vectors, one of each pair k and -k."""
    vectors = np.zeros((1, 0), int)
    steps = np.arange(-count, count + 1)
    for _ in range(dimension):
        vectors = np.column_stack([vectors.repeat(len(steps), 0), np.tile(steps, len(vectors))])
        vectors = vectors[np.argsort((vectors**2).sum(1), kind="stable")[: 4 * count + 1]]
    leading = vectors[np.arange(len(vectors)), np.argmax(vectors != 0, axis=1)]
    return vectors[leading > 0][:count]
