"""The multilayer perceptron, and the default network that widens as it trains."""

import random
from collections.abc import Callable, Sequence
from typing import Any

import keras
import numpy as np

from ..core.arrays import Array, Config, Tensor
from .options import DenseOptions

MOST_LAYERS = 500
WIDTHS = 12, 17, 24, 32  # of the default network


@keras.saving.register_keras_serializable("keras_pinn_uq")
class MLP(keras.Layer):
    """Dense layers of the widths in `hidden`, then a linear one with `units` outputs.

    It computes in float64 unless given another `dtype`. A `PINN` fills in `units` and `seed`.

    Args:
        hidden: the widths of the hidden layers. By default there are four of 12, which a `PINN`
            widens as needed.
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

    def __new__(cls, hidden: Sequence[int] | None = None, *args: Any, **kwargs: Any) -> MLP:
        kind = GrowingMLP if cls is MLP and hidden is None else cls
        return super().__new__(kind, hidden, *args, **kwargs)

    def __init__(
        self,
        hidden: Sequence[int],
        units: int | None = None,
        activation: str | Callable[[Tensor], Tensor] | None = "tanh",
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

    def build(self, input_shape: Sequence[int | None]) -> None:
        rng = np.random.default_rng(random.getrandbits(32) if self.seed is None else self.seed)
        self.dense = []
        inputs = input_shape[-1] or 0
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
        for variable, value in zip(self.weights, self.drawn(rng), strict=True):
            variable.assign(value)

    def drawn(self, rng: np.random.Generator) -> list[Array]:
        """Initial weights, from `rng` so that no global random state is involved."""
        values = []
        for layer in self.dense:
            for name, variable in (("kernel", layer.kernel), ("bias", layer.bias)):
                if initializer := self.options.initializer(f"{name}_initializer", rng):
                    values.append(np.asarray(initializer(variable.shape, dtype=variable.dtype)))
                else:
                    shape = variable.shape
                    values.append(_glorot(rng, *shape) if name == "kernel" else np.zeros(shape))
        return values

    def call(self, inputs: Tensor) -> Tensor:
        hidden, direct = keras.ops.split(inputs, [inputs.shape[-1] - self.bypass], -1)
        for layer in self.dense[:-1]:
            hidden = layer(hidden)
        return self.dense[-1](keras.ops.concatenate([direct, hidden], -1))

    def compute_output_shape(self, input_shape: Sequence[int | None]) -> tuple[int | None, ...]:
        return (*input_shape[:-1], self.units or 1)

    def get_config(self) -> Config:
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

    def __init__(
        self, hidden: Sequence[int] | None = None, *args: Any, bypass: int = 0, **kwargs: Any
    ) -> None:
        super().__init__(hidden or (WIDTHS[-1],) * 4, *args, **kwargs)
        self.bypass = bypass
        self.width = self.add_weight(
            name="width", shape=(), dtype="int64", initializer="zeros", trainable=False
        )

    def initialize(self, rng: np.random.Generator) -> None:
        for variable in self.weights:
            variable.assign(np.zeros(variable.shape, variable.dtype))
        self.grow(rng)

    def grow(self, rng: np.random.Generator) -> None:
        layers = [layer.get_weights() for layer in self.dense]
        self.width.assign(widened(layers, int(self.width.numpy()), self.bypass, rng, False))
        for layer, weights in zip(self.dense, layers, strict=True):
            layer.set_weights(weights)

    def get_config(self) -> Config:
        return super().get_config() | {"bypass": self.bypass}


def widened(
    layers: list[list[Array]], old: int, bypass: int, rng: np.random.Generator, sharp: bool
) -> int:
    """Fill in these kernels and biases up to the next width, which is returned.

    New units have random inputs and no outputs, which leaves the function as it is.
    """
    new = next(width for width in WIDTHS if width > old)
    # First-layer units are spread over the whole box, not all through its centre.
    kernel, bias = layers[0]
    kernel[:, old:new] = rng.normal(0, 1 / np.sqrt(len(kernel)), (len(kernel), new - old))
    bias[old:new] = rng.uniform(-1, 1, new - old)
    if sharp:
        kernel[:, old:new] *= rng.uniform(2, new / 2, new - old)
        bias[old:new] *= np.linalg.norm(kernel[:, old:new], axis=0)
    for kernel, _ in layers[1:-1]:
        kernel[:new, old:new] = _glorot(rng, new, new)[:, old:]
    if not old:  # a small start keeps fields near their offsets, where log(u) and 1/u are finite
        kernel = layers[-1][0]
        kernel[bypass : bypass + new] = 0.1 * _glorot(rng, new, kernel.shape[1])
    return new


def _glorot(rng: np.random.Generator, inputs: int, outputs: int) -> np.ndarray:
    limit = np.sqrt(6 / (inputs + outputs))
    return rng.uniform(-limit, limit, (inputs, outputs))
