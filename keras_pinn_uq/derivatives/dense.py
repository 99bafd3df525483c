"""Networks that are a plain stack of dense layers, whose derivatives can be carried forward."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import keras
import numpy as np
import sympy as sp
import tensorflow as tf

from ..core.arrays import Array, Tensor
from ..core.private import is_chain, sublayers
from ..layers import MLP, NormalInverseGamma, Spectral
from ..layers.mlp import WIDTHS, GrowingMLP, widened
from ..layers.spectral import sine
from .channels import Channel
from .layerwise import Layer, Pass, Z, total
from .representation import Representation

_ACTIVATIONS: dict[object, sp.Expr] = {
    keras.activations.linear: Z,
    keras.activations.tanh: sp.tanh(Z),
    keras.activations.sigmoid: (1 + sp.tanh(Z / 2)) / 2,
    keras.activations.silu: Z * (1 + sp.tanh(Z / 2)) / 2,
    keras.activations.gelu: Z * (1 + sp.erf(Z / sp.sqrt(2))) / 2,
    sine: sp.sin(Z),
}
_PIECEWISE_LINEAR = {"relu", "relu6", "leaky_relu", "leakyrelu", "prelu"}
_PIECEWISE_LINEAR |= {"hard_sigmoid", "hard_tanh", "hard_shrink", "soft_shrink"}


class _Shape(NamedTuple):
    inputs: int
    outputs: int
    activation: sp.Expr
    trainable: bool


def last_layer(network: keras.Layer) -> keras.Layer:
    return last_layer(network.layers[-1]) if getattr(network, "layers", None) else network


def refuse_piecewise_linear(network: keras.Layer) -> None:
    """For a term with a second derivative."""
    kinds = {
        getattr(getattr(layer, "activation", None), "__name__", None)
        or type(layer).__name__.lower()
        for layer in sublayers(network)
    }
    for kind in sorted(kinds & _PIECEWISE_LINEAR):
        raise ValueError(
            f"it has a second derivative, but the network uses {kind} (ReLU or its like), whose "
            "second derivative is zero almost everywhere. Use a smooth activation such as 'tanh'."
        )


def dense_adapter(network: keras.Layer) -> DenseAdapter | None:
    layers = dense_layers(network)
    if not layers or len({layer.variable_dtype for layer in layers}) > 1:
        return None
    if isinstance(network, GrowingMLP):
        with tf.init_scope():
            return GrowingAdapter(network, int(network.width.numpy()))
    return DenseAdapter(layers)


def dense_layers(network: keras.Layer, last: bool = True) -> list[keras.Layer] | None:
    """The network's layers, if it is nothing but a chain of `Dense` ones that we can follow."""
    kind = type(network)  # exact types only: a subclass may compute something else
    if kind is keras.layers.Dense:
        plain = network.use_bias and network.activation in _ACTIVATIONS
        return [network] if plain and not getattr(network, "lora_enabled", False) else None
    # Of an evidential head only the gammas are used, and they are linear.
    if kind in (MLP, GrowingMLP, Spectral) or (kind is NormalInverseGamma and last):
        children = list(network.dense)
    elif kind is keras.Sequential or is_chain(network):
        children = [c for c in network.layers if not isinstance(c, keras.layers.InputLayer)]
    else:
        return None
    layers = []
    for child in children:
        inner = dense_layers(child, last and child is children[-1])
        if inner is None:
            return None
        layers += inner
    return layers if len(set(map(id, layers))) == len(layers) else None


class DenseAdapter(Representation):
    """Works on the first `width` units of each hidden layer, or on all of them."""

    def __init__(
        self, layers: Sequence[keras.Layer], width: int | None = None, bypass: int = 0
    ) -> None:
        sizes = [layers[0].kernel.shape[0], *(layer.units for layer in layers)]
        if width is not None:
            sizes[1:-1] = [width] * (len(layers) - 1)
        self.layers, self.dtype, self.bypass = layers, layers[0].variable_dtype, bypass
        self.shapes = tuple(
            _Shape(inputs, outputs, _ACTIVATIONS[layer.activation], layer.trainable)
            for inputs, outputs, layer in zip(sizes, sizes[1:], layers, strict=False)
        )
        last = self.shapes[-1]
        self.shapes = (*self.shapes[:-1], last._replace(inputs=last.inputs + bypass))
        self.signature = self.shapes
        self.variable_sizes = _variable_sizes([s for s in self.shapes if s.trainable])
        self.size = sum(self.variable_sizes)
        self.units = sum(sizes)

    def read(self) -> Tensor:
        """The trainable weights as one vector: each layer's kernel, then its bias."""
        pieces = [tf.zeros([0], self.dtype)]
        for layer, shape in zip(self.layers, self.shapes, strict=True):
            if shape.trainable:
                kernel, bias = _in_use(layer, shape)
                pieces += [tf.reshape(kernel, [-1]), bias]
        return tf.concat(pieces, 0)

    def write(self, weights: Tensor) -> None:
        trainable = [layer for layer in self.layers if layer.trainable]
        pieces = _unflatten(weights, [shape for shape in self.shapes if shape.trainable])
        for layer, piece in zip(trainable, pieces, strict=True):
            for variable, value in zip((layer.kernel, layer.bias), piece, strict=True):
                variable.assign(_padded(value, variable))

    def forward(
        self, weights: Tensor, inputs: Tensor, channels: tuple[Channel, ...], compiled: bool = False
    ) -> Pass:
        """At a vector of the trainable `weights`; or with None, at the layers' own."""
        return Pass(self._at(weights), self.bypass, channels, inputs, compiled)

    def merged_jets(
        self,
        weights: Tensor,
        inputs: Tensor,
        channels: tuple[Channel, ...],
        shares: Mapping[Channel, Tensor],
    ) -> Tensor:
        """Jets in which the channels of `shares` are right only in their sum with those weights.

        That sum travels as one channel. At each point, the weights are a unit vector or zero.
        """
        given = dict(zip(channels, tf.unstack(inputs), strict=True))
        kept = tuple(channel for channel in channels if channel not in shares)
        merged = total([share * given[channel] for channel, share in shares.items()])
        inputs = tf.stack([*(given[channel] for channel in kept), merged])
        found = Pass(self._at(weights), self.bypass, kept, inputs, False, shares)
        *jets, merged = tf.unstack(found.jets)
        return tf.stack(
            [shares[c] * merged if c in shares else jets[kept.index(c)] for c in channels]
        )

    def _at(self, weights: Tensor) -> list[Layer]:
        given = [shape for shape in self.shapes if shape.trainable and weights is not None]
        trained = iter(_unflatten(weights, given))
        pieces = [
            next(trained) if given and shape.trainable else _in_use(layer, shape)
            for layer, shape in zip(self.layers, self.shapes, strict=True)
        ]
        return [
            Layer(kernel, bias, shape.activation, shape.trainable)
            for (kernel, bias), shape in zip(pieces, self.shapes, strict=True)
        ]


class GrowingAdapter(DenseAdapter):
    """The default network, at one of its widths."""

    def __init__(self, network: GrowingMLP, width: int) -> None:
        super().__init__(list(network.dense), width, network.bypass)
        self.network, self.width = network, width
        self.adaptive = all(shape.trainable for shape in self.shapes)
        self.coarsest, self.refinable = width == WIDTHS[0], self.adaptive and width < WIDTHS[-1]

    def write(self, weights: Tensor) -> None:
        super().write(weights)
        self.network.width.assign(self.width)

    def refined(
        self, weights: Array, rng: np.random.Generator, sharp: bool
    ) -> tuple[Representation, Array]:
        if not self.refinable:
            return self, weights
        return self._widened(_unflatten(weights, self.shapes), rng, sharp)

    def rescaled(self, weights: Array, factors: Array) -> Array:
        start = self.size - sum(self.variable_sizes[-2:])  # of the last kernel and bias
        return np.r_[weights[:start], (weights[start:].reshape(-1, len(factors)) / factors).ravel()]

    def _widened(
        self, pieces: list[tuple[Tensor, Tensor]], rng: np.random.Generator, sharp: bool
    ) -> tuple[Representation, Array]:
        whole = [
            [
                np.array(_padded(value, v))
                for value, v in zip(piece, (layer.kernel, layer.bias), strict=True)
            ]
            for piece, layer in zip(pieces, self.layers, strict=True)
        ]
        finer = GrowingAdapter(self.network, widened(whole, self.width, self.bypass, rng, sharp))
        pairs = zip(whole, finer.shapes, strict=True)
        used = [np.r_[k[: s.inputs, : s.outputs].ravel(), b[: s.outputs]] for (k, b), s in pairs]
        return finer, np.concatenate(used)


def _padded(value: Tensor, variable: keras.Variable) -> Tensor:
    return tf.pad(value, [[0, a - b] for a, b in zip(variable.shape, value.shape, strict=True)])


def _in_use(layer: keras.Layer, shape: _Shape) -> tuple[Tensor, Tensor]:
    kernel, bias = tf.convert_to_tensor(layer.kernel), tf.convert_to_tensor(layer.bias)
    if kernel.shape == shape[:2]:
        return kernel, bias
    return tf.slice(kernel, [0, 0], shape[:2]), tf.slice(bias, [0], [shape.outputs])


def _variable_sizes(shapes: Sequence[_Shape]) -> list[int]:
    return [size for shape in shapes for size in (shape.inputs * shape.outputs, shape.outputs)]


def _unflatten(weights: Tensor, shapes: Sequence[_Shape]) -> list[tuple[Tensor, Tensor]]:
    pieces = tf.split(weights, _variable_sizes(shapes)) if shapes else []
    return [(tf.reshape(pieces[2 * i], s[:2]), pieces[2 * i + 1]) for i, s in enumerate(shapes)]
