"""A noise scale that varies with the coordinates (Claessen, Shapovalova and Heskes, 2024)."""

from collections.abc import Sequence
from typing import Any

import keras

from ..arrays import Tensor
from .mlp import MLP

_LARGEST_EXPONENT = 40.0  # the scale's square stays finite in float32


@keras.saving.register_keras_serializable("keras_pinn_uq")
class SigmaNetwork(keras.Layer):
    """sigma(x) = unit * (floor + exp(MLP(x))), with tanh layers of the widths in `hidden`.

    `unit` is 1 until a `PINN` sets it to the noise's typical size. The weights stay as they are
    between `freeze()` and `unfreeze()`, and for the first `frozen_epochs` epochs: of a `PINN`,
    or of any model that is given `callbacks.FreezeSchedule()`.
    """

    def __init__(
        self,
        hidden: Sequence[int] = (10, 10, 10),
        frozen_epochs: int = 0,
        floor: float = 1e-4,
        seed: int | None = None,
        **kwargs: Any,
    ) -> None:
        kwargs.setdefault("dtype", "float64")
        super().__init__(**kwargs)
        if not floor > 0 or frozen_epochs < 0:
            raise ValueError(
                f"Expected floor > 0 and frozen_epochs >= 0. Received: {floor}, {frozen_epochs}"
            )
        self.frozen_epochs, self.floor = int(frozen_epochs), float(floor)
        self.body = MLP(hidden, 1, seed=seed, dtype=self.dtype_policy)
        self.gate = self.add_weight(name="gate", shape=(), initializer="zeros", trainable=False)
        self.unit = self.add_weight(name="unit", shape=(), initializer="ones", trainable=False)
        self.held: list[Any] = []

    def build(self, input_shape: Sequence[Any]) -> None:
        self.body.build(input_shape)
        for variable in self.body.weights:
            held = self.add_weight(shape=variable.shape, initializer="zeros", trainable=False)
            held.assign(variable)
            self.held.append(held)
            variable.constraint = _Hold(self.gate, held)

    @property
    def frozen(self) -> bool:
        return bool(self.gate.numpy())

    def freeze(self) -> None:
        for held, variable in zip(self.held, self.body.weights, strict=True):
            held.assign(variable)
        self.gate.assign(1)

    def unfreeze(self) -> None:
        self.gate.assign(0)

    def follow_schedule(self, epoch: int) -> None:
        """Called as each epoch begins."""
        if epoch < self.frozen_epochs:
            self.freeze()
        elif epoch == self.frozen_epochs > 0:
            self.unfreeze()

    def call(self, inputs: Tensor) -> Tensor:
        exponent = keras.ops.minimum(self.body(inputs), _LARGEST_EXPONENT)
        return self.unit * (keras.ops.exp(exponent) + self.floor)

    def compute_output_shape(self, input_shape: Sequence[Any]) -> tuple[Any, ...]:
        return (*input_shape[:-1], 1)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {
            "hidden": list(self.body.hidden),
            "frozen_epochs": self.frozen_epochs,
            "floor": self.floor,
            "seed": self.body.seed,
        }


class _Hold(keras.constraints.Constraint):
    """Undoes each update while the gate is shut.

    `trainable` is ignored once a step is traced. Zeroed gradients would let momentum and weight
    decay move the weights, and would make Adam overshoot on release.
    """

    def __init__(self, gate: Any, held: Any) -> None:
        self.gate, self.held = gate, held

    def __call__(self, weights: Tensor) -> Tensor:
        return keras.ops.where(self.gate > 0, self.held, weights)
