"""The multilayer perceptron, and the default network that widens as it trains."""

import random
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np

from ..core.arrays import Tensor
from .options import DenseOptions

MOST_LAYERS = 500


@keras.saving.register_keras_serializable("keras_pinn_uq")
class MLP(keras.Layer):
    """Dense layers of the widths in `hidden`, then a linear one with `units` outputs.

    It computes in float64 unless given another `dtype`. A `PINN` fills in `units` and `seed`.

    Args:
        hidden: the widths of the hidden layers.
        units: the number of outputs; by default 1.
        activation: of the hidden layers.
        seed: fixes the initial weights, which are Glorot uniform by default.
        **kwargs: those of a Keras layer, and the initializers, regularizers and constraints of
            `keras.layers.Dense`.

    Example:
        >>> pq.layers.MLP([8, 8], units=2, kernel_regularizer="l2")(np.zeros((5, 1))).shape
        TensorShape([5, 2])
    """

    bypass = 0  # the last inputs, that go straight to the linear layer

    def __init__(
        self,
        hidden: Sequence[int],
        units: int | None = None,
        activation: Any = "tanh",
        seed: int | None = None,
        **kwargs: Any,
    ) -> None:
        kwargs.setdefault("dtype", "float64")
        options = DenseOptions(kwargs)
        super().__init__(**kwargs)
        self.options = options
        if np.ndim(hidden) != 1 or any(int(width) != width or width < 1 for width in hidden):
            raise ValueError(f"`hidden` must list positive layer widths. Received: {hidden!r}")
        if len(hidden) > MOST_LAYERS:
            raise ValueError(f"`hidden` lists {len(hidden):,} layers; the limit is {MOST_LAYERS}.")
        self.hidden = tuple(int(width) for width in hidden)
        self.units, self.seed = units, seed
        self.activation = keras.activations.get(activation)

    def build(self, input_shape: Sequence[Any]) -> None:
        rng = np.random.default_rng(random.getrandbits(32) if self.seed is None else self.seed)
        self.dense = []
        inputs = input_shape[-1]
        for index, width in enumerate([*self.hidden, self.units or 1]):
            activation = self.activation if index < len(self.hidden) else None
            options = self.options.for_dense() | {
                "kernel_initializer": "zeros",
                "trainable": self.trainable,
            }
            layer = keras.layers.Dense(width, activation, dtype=self.dtype_policy, **options)
            inputs += self.bypass * ((index == len(self.hidden)) - (index == 0))
            layer.build((None, inputs))
            self.dense.append(layer)
            inputs = width
        self.initialize(rng)

    def initialize(self, rng: np.random.Generator) -> None:
        """From `rng`, so that no global random state is involved."""
        for layer in self.dense:
            for name, variable in (("kernel", layer.kernel), ("bias", layer.bias)):
                if initializer := self.options.initializer(f"{name}_initializer", rng):
                    variable.assign(initializer(variable.shape, dtype=variable.dtype))
                elif name == "kernel":
                    variable.assign(_glorot(rng, *variable.shape))
                else:
                    variable.assign(np.zeros(variable.shape))

    def call(self, inputs: Tensor) -> Tensor:
        hidden, direct = keras.ops.split(inputs, [inputs.shape[-1] - self.bypass], -1)
        for layer in self.dense[:-1]:
            hidden = layer(hidden)
        return self.dense[-1](keras.ops.concatenate([direct, hidden], -1))

    def compute_output_shape(self, input_shape: Sequence[Any]) -> tuple[Any, ...]:
        return (*input_shape[:-1], self.units or 1)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {
            "hidden": list(self.hidden),
            "units": self.units,
            "activation": keras.activations.serialize(self.activation),
            "seed": self.seed,
            **self.options.get_config(),
        }


@keras.saving.register_keras_serializable("keras_pinn_uq")
class GrowingMLP(MLP):
    """An MLP of which only the first `width` units of each layer are in use; the rest are zero.

    Its variables never change shape, so checkpoints and restored weights work across growth.
    """

    WIDTHS = (12, 17, 24, 32)

    def __init__(
        self, hidden: Sequence[int] = (WIDTHS[-1],) * 4, bypass: int = 0, **kwargs: Any
    ) -> None:
        super().__init__(hidden, **kwargs)
        self.bypass = bypass
        self.width = self.add_weight(
            name="width", shape=(), dtype="int64", initializer="zeros", trainable=False
        )

    def initialize(self, rng: np.random.Generator) -> None:
        for variable in self.weights:
            variable.assign(np.zeros(variable.shape, variable.dtype))
        self.grow(rng)

    def is_narrowest(self) -> bool:
        return int(self.width.numpy()) == self.WIDTHS[0]

    def next_width(self) -> int | None:
        return next((width for width in self.WIDTHS if width > int(self.width.numpy())), None)

    def shrink_outputs(self, factors: np.ndarray) -> None:
        for variable in (self.dense[-1].kernel, self.dense[-1].bias):
            variable.assign(variable.numpy() / factors)

    def grow(self, rng: np.random.Generator, sharp: bool = False) -> None:
        """Add units with random inputs and no outputs, which leaves the function as it is."""
        old, new = int(self.width.numpy()), self.next_width()
        assert new is not None
        for index, layer in enumerate(self.dense[:-1]):
            kernel, bias = layer.kernel.numpy(), layer.bias.numpy()
            inputs = new if index else len(kernel)
            if index:
                kernel[:new, old:new] = _glorot(rng, new, new)[:, old:]
            else:  # first-layer units are spread over the whole box, not all through its centre
                kernel[:, old:new] = rng.normal(0, 1 / np.sqrt(inputs), (inputs, new - old))
                bias[old:new] = rng.uniform(-1, 1, new - old)
                if sharp:
                    steepness = rng.uniform(2, new / 2, new - old)
                    kernel[:, old:new] *= steepness
                    bias[old:new] *= np.linalg.norm(kernel[:, old:new], axis=0)
            layer.kernel.assign(kernel)
            layer.bias.assign(bias)
        if not old:
            # A small start keeps fields near their offsets, where log(u) and 1/u are finite.
            kernel = self.dense[-1].kernel.numpy()
            kernel[self.bypass : self.bypass + new] = 0.1 * _glorot(rng, new, kernel.shape[1])
            self.dense[-1].kernel.assign(kernel)
        self.width.assign(new)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"bypass": self.bypass}


def _glorot(rng: np.random.Generator, inputs: int, outputs: int) -> np.ndarray:
    limit = np.sqrt(6 / (inputs + outputs))
    return rng.uniform(-limit, limit, (inputs, outputs))
