"""The evidential output layer (Amini et al., 2020, "Deep Evidential Regression")."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np

from ..core.arrays import Config, Tensor
from .options import DenseOptions

# Softplus underflows, and float32 rounds 1 + 1e-8 to 1: either would make a variance infinite.
FLOOR = 1e-6
BETA_FLOORS = {"float64": 1e-30}  # and otherwise 1e-10; beta is in the targets' units squared


@keras.saving.register_keras_serializable("keras_pinn_uq")
class NormalInverseGamma(keras.Layer):
    """A dense layer that gives a normal-inverse-gamma law for each of `units` targets.

    gamma = z1, nu = softplus(z2), alpha = 1 + softplus(z3), beta = softplus(z4), the last three
    with a small floor. The output has shape `(..., 4 * units)`: every gamma, then every nu,
    alpha and beta. `distributions.NormalInverseGamma.from_output` reads it.

    Args:
        units: the number of targets.
        seed: fixes the initial weights.
        **kwargs: those of a Keras layer, and the initializers, regularizers and constraints of
            `keras.layers.Dense`.

    Example:
        >>> pq.layers.NormalInverseGamma(2)(np.zeros((5, 8))).shape
        TensorShape([5, 8])
    """

    def __init__(self, units: int = 1, seed: int | None = None, **kwargs: Any) -> None:
        options = DenseOptions(kwargs)
        super().__init__(**kwargs)
        self.options = options
        if int(units) != units or units < 1:
            raise ValueError(f"`units` must be a positive integer. Received: {units!r}")
        self.units, self.seed = int(units), seed
        self.supports_masking = True

    def build(self, input_shape: Sequence[int | None]) -> None:
        options = {"kernel_initializer": keras.initializers.GlorotUniform(self.seed)}
        options |= self.options.for_dense()
        if self.seed is not None:
            rng = np.random.default_rng(self.seed)
            options |= {
                name: self.options.initializer(name, rng)
                for name in self.options.given
                if name.endswith("initializer")
            }
        layer = keras.layers.Dense(
            4 * self.units, dtype=self.dtype_policy, trainable=self.trainable, **options
        )
        layer.build(input_shape)
        self.dense = [layer]

    def call(self, inputs: Tensor) -> Tensor:
        # Half precision cannot hold the floors.
        return self.constrain(keras.ops.cast(self.dense[0](inputs), self.variable_dtype))

    def constrain(self, logits: Tensor, axis: int = -1) -> Tensor:
        gamma, *rest = keras.ops.split(logits, 4, axis)
        nu, alpha, beta = (keras.ops.softplus(part) for part in rest)
        beta += BETA_FLOORS.get(self.variable_dtype, 1e-10)
        return keras.ops.concatenate([gamma, nu + FLOOR, alpha + (1 + FLOOR), beta], axis)

    def compute_output_spec(self, inputs: keras.KerasTensor) -> keras.KerasTensor:
        return keras.KerasTensor(self.compute_output_shape(inputs.shape), self.variable_dtype)

    def compute_output_shape(self, input_shape: Sequence[int | None]) -> tuple[int | None, ...]:
        return (*input_shape[:-1], 4 * self.units)

    def get_config(self) -> Config:
        own = {"units": self.units, "seed": self.seed}
        return super().get_config() | own | self.options.get_config()
