"""A noise scale that varies with the coordinates (Claessen, Shapovalova and Heskes, 2024)."""

import dataclasses
from collections.abc import MutableMapping, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from ..core.arrays import Config, Tensor
from ..core.axis import Axis
from .gate import Gate
from .mlp import MLP
from .options import DenseOptions

_LARGEST_EXPONENT = 40.0  # the scale's square stays finite in float32


@keras.saving.register_keras_serializable("keras_pinn_uq")
class SigmaNetwork(keras.Layer):
    """Positive scales, sigma(x) = unit * (floor + exp(MLP(x))), which can be frozen.

    `unit` is 1 until a `PINN` sets it to the noise's typical size.

    Args:
        hidden: the widths of its tanh layers.
        frozen_epochs: its weights are held for so many epochs: of a `PINN` or a `PhysicsModel`,
            or of any model that is given `callbacks.FreezeSchedule()`.
        floor: the least scale.
        seed: fixes the initial weights.
        units: the number of scales.
        **kwargs: those of a Keras layer, and the initializers, regularizers and constraints of
            `keras.layers.Dense`.

    Returns:
        When called on `(..., d)` coordinates, `(..., units)`; in float64 by default.

    Example:
        >>> sigma = pq.layers.SigmaNetwork(units=2)
        >>> sigma(np.zeros((5, 1))).shape
        TensorShape([5, 2])
    """

    def __init__(
        self,
        hidden: Sequence[int] = (10, 10, 10),
        frozen_epochs: int = 0,
        floor: float = 1e-4,
        seed: int | None = None,
        units: int = 1,
        **kwargs: Any,
    ) -> None:
        kwargs.setdefault("dtype", "float64")
        options, axes = DenseOptions(kwargs), kwargs.pop("axes", None)
        super().__init__(**kwargs | {"autocast": False})  # a large offset must not be rounded
        if not floor > 0 or frozen_epochs < 0 or int(units) != units or units < 1:
            raise ValueError(
                "Expected floor > 0, frozen_epochs >= 0 and a positive integer of units. "
                f"Received: {floor}, {frozen_epochs}, {units}"
            )
        self.frozen_epochs, self.floor, self.units = int(frozen_epochs), float(floor), int(units)
        self.body = MLP(
            hidden,
            self.units,
            seed=seed,
            trainable=self.trainable,
            dtype=self.dtype_policy,
            **options.given,
        )
        self.unit = self.add_weight(
            name="unit", shape=(), initializer="ones", trainable=False, autocast=False
        )
        # A `PINN` that trains it has the inputs mapped from these to [-1, 1].
        self.axes = axes and [Axis(*axis) for axis in axes]
        self.gate, self.held_by_user, self.claimed = Gate(), False, False
        self.epochs_begun = 0

    def build(self, input_shape: Sequence[int | None]) -> None:
        if not self.body.built:
            self.body.build(input_shape)
            self.gate.guard(self.body.weights)

    @property
    def frozen(self) -> bool:
        return self.gate.shut or not self.trainable

    @property
    def awaits_release(self) -> bool:
        return self.gate.shut and not self.held_by_user

    def freeze(self) -> None:
        """Hold the weights until `unfreeze`, as `trainable = False` would, with no recompiling."""
        self.held_by_user = self.gate.shut = True

    def unfreeze(self) -> None:
        """Release the weights, from `frozen_epochs` too."""
        self.held_by_user = self.gate.shut = False
        self.epochs_begun = max(self.epochs_begun, self.frozen_epochs)

    def follow_schedule(self, epoch: int) -> None:
        """Called as each epoch begins. The count goes on from one `fit` to the next."""
        self.epochs_begun = max(self.epochs_begun, epoch) + 1
        self.gate.shut = self.held_by_user or self.epochs_begun <= self.frozen_epochs

    def call(self, inputs: Tensor) -> Tensor:
        if self.axes:
            inputs = tf.stack([a.to_unit(inputs[..., i]) for i, a in enumerate(self.axes)], -1)
        inputs, weights = tf.cast(inputs, self.variable_dtype), iter(self.gate.read())
        for layer in self.body.dense:
            inputs = layer.activation(keras.ops.matmul(inputs, next(weights)) + next(weights))
        return self.unit * self.positive(inputs)

    def positive(self, exponent: Tensor) -> Tensor:
        return keras.ops.exp(keras.ops.minimum(exponent, _LARGEST_EXPONENT)) + self.floor

    def compute_output_spec(self, inputs: keras.KerasTensor) -> keras.KerasTensor:
        return keras.KerasTensor(self.compute_output_shape(inputs.shape), self.variable_dtype)

    def compute_output_shape(self, input_shape: Sequence[int | None]) -> tuple[int | None, ...]:
        return (*input_shape[:-1], self.units)

    def save_own_variables(self, store: MutableMapping[str, Tensor]) -> None:
        store["0"], store["1"] = np.float64(self.held_by_user), self.unit.numpy()
        store["missed"], store["epochs"] = self.gate.missed, np.int64(self.epochs_begun)

    def load_own_variables(self, store: MutableMapping[str, Tensor]) -> None:
        self.unit.assign(store["1"])
        scheduled = False
        if "missed" in list(store.keys()):
            self.gate.missed, self.epochs_begun = store["missed"], int(np.asarray(store["epochs"]))
        else:  # format 1 stores the gate itself, which a schedule also shuts
            scheduled = self.frozen_epochs > 0
        if np.asarray(store["0"]) and not scheduled:
            self.freeze()

    def get_config(self) -> Config:
        own = {
            "hidden": list(self.body.hidden),
            "frozen_epochs": self.frozen_epochs,
            "floor": self.floor,
            "seed": self.body.seed,
            "units": self.units,
            "axes": self.axes and [list(dataclasses.astuple(axis)) for axis in self.axes],
        }
        return super().get_config() | own | self.body.options.get_config()
