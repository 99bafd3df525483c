"""Derivatives carried forward through a stack of dense layers, with points on the last axis."""

import functools
import math
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import keras
import numpy as np
import sympy as sp
import tensorflow as tf

from ..arrays import Tensor
from ..expressions import evaluate
from ..graphs import graph
from ..layers import MLP, NormalInverseGamma, Spectral
from ..layers.mlp import GrowingMLP
from ..layers.spectral import sine
from .channels import Channel, partitions

Shares = Mapping[Channel, Tensor] | None
_Z = sp.Symbol("z", real=True)
_ACTIVATIONS: dict[Any, sp.Expr] = {
    keras.activations.linear: _Z,
    keras.activations.tanh: sp.tanh(_Z),
    keras.activations.sigmoid: (1 + sp.tanh(_Z / 2)) / 2,
    keras.activations.silu: _Z * (1 + sp.tanh(_Z / 2)) / 2,
    keras.activations.gelu: _Z * (1 + sp.erf(_Z / sp.sqrt(2))) / 2,
    sine: sp.sin(_Z),
}


class _Shape(NamedTuple):
    inputs: int
    outputs: int
    activation: sp.Expr
    trainable: bool
    bypass: int = 0  # how many of its inputs come straight from the network's last ones


def last_layer(network: Any) -> Any:
    return last_layer(network.layers[-1]) if getattr(network, "layers", None) else network


def dense_layers(network: Any, last: bool = True) -> list[Any] | None:
    """The network's layers, if it is nothing but a chain of `Dense` ones that we can follow."""
    kind = type(network)  # exact types only: a subclass may compute something else
    if kind is keras.layers.Dense:
        plain = network.use_bias and network.activation in _ACTIVATIONS
        return [network] if plain and not getattr(network, "lora_enabled", False) else None
    # Of an evidential head only the gammas are used, and they are linear.
    if kind in (MLP, GrowingMLP, Spectral) or (kind is NormalInverseGamma and last):
        children = list(network.dense)
    elif kind is keras.Sequential or _is_chain(network):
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


def _is_chain(network: Any) -> bool:
    """Whether a functional model calls each of its layers once, each on the one before."""
    if type(network).__name__ != "Functional" or len(network.operations) != len(network.layers):
        return False
    nodes = network._nodes_by_depth.values()
    return len(network.outputs) == 1 and sum(map(len, nodes)) == len(nodes) == len(network.layers)


class DenseAdapter:
    """Works on the first `width` units of each hidden layer, or on all of them."""

    def __init__(self, layers: Sequence[Any], width: int | None = None, bypass: int = 0) -> None:
        sizes = [layers[0].kernel.shape[0], *(layer.units for layer in layers)]
        if width is not None:
            sizes[1:-1] = [width] * (len(layers) - 1)
        self.layers, self.dtype = layers, layers[0].compute_dtype
        self.shapes = tuple(
            _Shape(inputs, outputs, _ACTIVATIONS[layer.activation], layer.trainable)
            for inputs, outputs, layer in zip(sizes, sizes[1:], layers, strict=False)
        )
        last = self.shapes[-1]
        self.shapes = (*self.shapes[:-1], last._replace(inputs=last.inputs + bypass, bypass=bypass))
        self.signature = self.shapes
        self.variable_sizes = _variable_sizes([s for s in self.shapes if s.trainable])
        self.size = sum(self.variable_sizes)
        self.units = sum(sizes)

    def read(self) -> Tensor:
        """The trainable weights as one vector: each layer's kernel, then its bias."""
        return self._flatten(trainable=True)

    def write(self, weights: Tensor) -> None:
        trainable = [layer for layer in self.layers if layer.trainable]
        pieces = _unflatten(weights, [shape for shape in self.shapes if shape.trainable])
        for layer, piece in zip(trainable, pieces, strict=True):
            for variable, value in zip((layer.kernel, layer.bias), piece, strict=True):
                unused = [[0, a - b] for a, b in zip(variable.shape, value.shape, strict=True)]
                variable.assign(tf.pad(value, unused))

    def jets(
        self, weights: Tensor, inputs: Tensor, channels: tuple[Channel, ...], compiled: bool
    ) -> Tensor:
        kernel = _kernel(_jets, self.shapes, channels, compiled)
        return kernel(weights, self._flatten(trainable=False), inputs)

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
        kept = [channel for channel in channels if channel not in shares]
        merged = _total([share * given[channel] for channel, share in shares.items()])
        inputs = tf.stack([*(given[channel] for channel in kept), merged])
        frozen = self._flatten(trainable=False)
        *jets, merged = tf.unstack(_forward(self.shapes, kept, weights, frozen, inputs, shares)[0])
        return tf.stack(
            [shares[c] * merged if c in shares else jets[kept.index(c)] for c in channels]
        )

    def pullback(
        self,
        weights: Tensor,
        inputs: Tensor,
        cotangent: Tensor,
        channels: tuple[Channel, ...],
        compiled: bool,
        chosen: Tensor | None = None,
    ) -> Tensor:
        """`(weights, points)`: at each point, the gradient of sum(cotangent * jets).

        Given the indices of `chosen` weights, the others are never formed.
        """
        arguments = weights, self._flatten(trainable=False), inputs, cotangent
        if chosen is None:
            return _kernel(_pullback, self.shapes, channels, compiled)(*arguments)
        return _kernel(_chosen_pullback, self.shapes, channels, compiled)(*arguments, chosen)

    def _flatten(self, trainable: bool) -> Tensor:
        pieces = [tf.zeros([0], self.dtype)]
        for layer, shape in zip(self.layers, self.shapes, strict=True):
            if shape.trainable == trainable:
                kernel, bias = layer.kernel.value, layer.bias.value
                if kernel.shape != shape[:2]:
                    kernel = tf.slice(kernel, [0, 0], shape[:2])
                    bias = tf.slice(bias, [0], [shape.outputs])
                pieces += [tf.reshape(kernel, [-1]), bias]
        return tf.concat(pieces, 0)


@functools.lru_cache(maxsize=256)
def _kernel(function: Any, shapes: Any, channels: Any, compiled: bool) -> Callable[..., Tensor]:
    """Kernels hold no weights and know no equation, so models of one shape share the compiling."""

    def kernel(*tensors: Tensor) -> Tensor:
        return function(shapes, channels, *tensors)

    return graph(kernel, compiled=True) if compiled else kernel


def _variable_sizes(shapes: Sequence[_Shape]) -> list[int]:
    return [size for shape in shapes for size in (shape.inputs * shape.outputs, shape.outputs)]


def _unflatten(weights: Tensor, shapes: Sequence[_Shape]) -> list[tuple[Tensor, Tensor]]:
    pieces = tf.split(weights, _variable_sizes(shapes)) if shapes else []
    return [(tf.reshape(pieces[2 * i], s[:2]), pieces[2 * i + 1]) for i, s in enumerate(shapes)]


@functools.cache
def _derivative(activation: sp.Expr, order: int) -> sp.Expr:
    return _derivative(activation, order - 1).diff(_Z) if order else activation


def _activate(
    activation: sp.Expr, channels: Sequence[Channel], jets: list[Tensor], shares: Shares
) -> list[Tensor]:
    """With `shares`, one more jet follows those of `channels`: their weighted sum."""
    if activation == _Z:
        return jets
    known = {_Z: jets[0]}
    by_channel: dict[Any, Tensor] = dict(zip([*channels, "sum"], jets, strict=False))

    def term(blocks: Sequence[Any], count: int) -> Tensor:
        outer = evaluate(count * _derivative(activation, len(blocks)), known, jets[0].dtype.name)
        return math.prod((by_channel[block] for block in blocks), start=outer)

    found = [term((), 1)] + [
        _total([term(*item) for item in partitions(channel).items()]) for channel in channels[1:]
    ]
    if shares:
        products = [(c, item) for c in shares for item in partitions(c).items() if len(item[0]) > 1]
        found.append(_total([term(["sum"], 1), *(shares[c] * term(*item) for c, item in products)]))
    return found


def _total(terms: Sequence[Tensor]) -> Tensor:
    return functools.reduce(operator.add, terms)


def _forward(
    shapes: Sequence[_Shape],
    channels: Any,
    weights: Tensor,
    frozen: Tensor,
    inputs: Tensor,
    shares: Shares = None,
) -> tuple[Tensor, list[tuple[list[Tensor], list[Tensor]]]]:
    """The output jets, and each trainable layer's input and pre-activation jets."""
    pieces = {
        trainable: iter(_unflatten(vector, [s for s in shapes if s.trainable == trainable]))
        for trainable, vector in ((True, weights), (False, frozen))
    }
    jets, visited = tf.unstack(inputs), []
    if shapes[-1].bypass:
        jets, direct = map(tf.unstack, tf.split(inputs, [shapes[0].inputs, shapes[-1].bypass], 1))
    for shape in shapes:
        if shape.bypass:
            jets = [tf.concat(pair, 0) for pair in zip(direct, jets, strict=True)]
        kernel, bias = next(pieces[shape.trainable])
        sums = [tf.matmul(kernel, jet, transpose_a=True) for jet in jets]
        sums[0] += tf.expand_dims(bias, 1)
        if shape.trainable:
            visited.append((jets, sums))
        jets = _activate(shape.activation, channels, sums, shares)
    return tf.stack(jets), visited


def _jets(*arguments: Any) -> Tensor:
    return _forward(*arguments)[0]


def _backward(
    shapes: Any, channels: Any, weights: Tensor, frozen: Tensor, inputs: Tensor, cotangent: Tensor
) -> list[tuple[list[Tensor], list[Tensor]]]:
    """Each trainable layer's input jets, and the slopes in its pre-activation jets."""
    with tf.GradientTape() as tape:
        tape.watch(inputs)
        outputs, visited = _forward(shapes, channels, weights, frozen, inputs)
    slopes = tape.gradient(outputs, [sums for _, sums in visited], cotangent)
    return [(jets, slope) for (jets, _), slope in zip(visited, slopes, strict=True)]


def _pullback(*arguments: Any) -> Tensor:
    rows = []
    for jets, slope in _backward(*arguments):
        pairs = zip(jets, slope, strict=True)
        outer = _total([tf.expand_dims(jet, 1) * tf.expand_dims(s, 0) for jet, s in pairs])
        rows += [tf.reshape(outer, [outer.shape[0] * outer.shape[1], -1]), slope[0]]
    return tf.concat(rows, 0)


def _chosen_pullback(*arguments: Any) -> Tensor:
    layers, chosen = _backward(*arguments[:-1]), arguments[-1]
    # A bias is the weight of one more input, which is constant.
    sizes = np.array([(jets[0].shape[0] + 1, slope[0].shape[0]) for jets, slope in layers])
    starts = np.cumsum(sizes, 0) - sizes
    units = [np.indices(size).reshape(2, -1).T + at for size, at in zip(sizes, starts, strict=True)]
    sources, targets = tf.unstack(tf.gather(np.vstack(units).astype("int32"), chosen), axis=1)
    terms = []
    for channel in range(len(layers[0][0])):
        padded = [
            tf.pad(jets[channel], [(0, 1), (0, 0)], constant_values=int(not channel))
            for jets, _ in layers
        ]
        slopes = tf.concat([slope[channel] for _, slope in layers], 0)
        terms.append(tf.gather(tf.concat(padded, 0), sources) * tf.gather(slopes, targets))
    return _total(terms)
