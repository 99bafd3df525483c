"""The evidential output layer (Amini et al., 2020, "Deep Evidential Regression")."""

from collections.abc import Sequence
from typing import Any

import keras

from ..arrays import Tensor

# Softplus underflows, and float32 rounds 1 + 1e-8 to 1: either would make a variance infinite.
FLOOR = 1e-6
BETA_FLOOR = 1e-10  # beta is in the targets' units squared


@keras.saving.register_keras_serializable("keras_pinn_uq")
class NormalInverseGamma(keras.Layer):
    """A dense layer that gives a normal-inverse-gamma law for each of `units` targets.

    gamma = z1, nu = softplus(z2), alpha = 1 + softplus(z3), beta = softplus(z4), the last three
    with a small floor. The output has shape `(..., 4 * units)`: every gamma, then every nu,
    alpha and beta. `distributions.NormalInverseGamma.from_output` reads it.
    """

    def __init__(self, units: int = 1, seed: int | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if int(units) != units or units < 1:
            raise ValueError(f"`units` must be a positive integer. Received: {units!r}")
        self.units, self.seed = int(units), seed
        self.supports_masking = True

    def build(self, input_shape: Sequence[Any]) -> None:
        layer = keras.layers.Dense(
            4 * self.units,
            kernel_initializer=keras.initializers.GlorotUniform(self.seed),
            dtype=self.dtype_policy,
        )
        layer.build(input_shape)
        self.dense = [layer]

    def call(self, inputs: Tensor) -> Tensor:
        # Half precision cannot hold the floors.
        logits = keras.ops.cast(self.dense[0](inputs), self.variable_dtype)
        gamma, *rest = keras.ops.split(logits, 4, axis=-1)
        nu, alpha, beta = (keras.ops.softplus(part) for part in rest)
        return keras.ops.concatenate(
            [gamma, nu + FLOOR, alpha + (1 + FLOOR), beta + BETA_FLOOR], axis=-1
        )

    def compute_output_spec(self, inputs: Any) -> Any:
        return keras.KerasTensor(self.compute_output_shape(inputs.shape), self.variable_dtype)

    def compute_output_shape(self, input_shape: Sequence[Any]) -> tuple[Any, ...]:
        return (*input_shape[:-1], 4 * self.units)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"units": self.units, "seed": self.seed}
