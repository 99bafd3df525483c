"""Jets carried forward through dense layers, and slopes carried back, with points on the last axis.

Each layer's work is a few small kernels. Equal layers share them, so XLA compiles one layer and not
the whole network, in a third of the time.
"""

import functools
import math
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import sympy as sp
import tensorflow as tf

from ..core.arrays import Tensor
from ..core.graphs import graph
from ..expressions import evaluate
from .channels import Channel, partitions

Z = sp.Symbol("z", real=True)
COMPILED_WEIGHTS = 100  # a smaller layer's products never repay their compiling

type Shares = Mapping[Channel, Tensor] | None
type JetList = list[Tensor]  # a `(units, points)` tensor for each channel


class Layer(NamedTuple):
    kernel: Tensor
    bias: Tensor
    activation: sp.Expr  # of Z
    trainable: bool


class Pass:
    """One forward pass. With `shares`, one more jet follows those of `channels`: their sum.

    The last `bypass` inputs go straight to the last layer, ahead of its other inputs.
    """

    def __init__(
        self,
        layers: Sequence[Layer],
        bypass: int,
        channels: tuple[Channel, ...],
        inputs: Tensor,
        compiled: bool,
        shares: Shares = None,
    ) -> None:
        self.layers, self.bypass, self.channels, self.compiled = layers, bypass, channels, compiled
        self._visited: list[tuple[JetList, JetList]] = []
        jets = tf.unstack(inputs)
        if bypass:
            jets, direct = map(tf.unstack, tf.split(inputs, [-1, bypass], 1))
        for layer in layers:
            if bypass and layer is layers[-1]:
                jets = [tf.concat(pair, 0) for pair in zip(direct, jets, strict=True)]
            sums = self._for_layer(layer, _products)(tf.transpose(layer.kernel), jets)
            self._visited.append((jets, sums))
            if shares:
                jets = _activated(layer.activation, channels, layer.bias, sums, shares)
            else:
                jets = self._for_activation(layer, _activated)(layer.bias, sums)
        self.jets = tf.stack(jets)

    def gradients(self, cotangent: Tensor, chosen: Tensor | None = None) -> list[Tensor]:
        """Bands of `(weights, points)`: at each point, the gradient of sum(cotangent * jets).

        Given the indices of `chosen` weights, the others are never formed.
        """
        found = [item for item in self._backward(cotangent) if item[0].trainable]
        if chosen is not None:
            pairs = [(jets, slopes) for _, jets, slopes in found]
            return [_kernel(_chosen_rows, self.compiled)(pairs, chosen)]
        return [
            band
            for layer, jets, slopes in found
            for band in (self._for_layer(layer, _outer)(jets, slopes), slopes[0])
        ]

    def _backward(self, cotangent: Tensor) -> list[tuple[Layer, JetList, JetList]]:
        """Each layer, its input jets, and the slopes in its pre-activation jets."""
        found, slopes = [], tf.unstack(cotangent, len(self.channels))
        for layer, (jets, sums) in reversed([*zip(self.layers, self._visited, strict=True)]):
            if layer.activation != Z:
                slopes = self._for_activation(layer, _before_activation)(layer.bias, sums, slopes)
            found.append((layer, jets, slopes))
            if layer is not self.layers[0]:
                own = self.bypass and layer is self.layers[-1]
                kernel = layer.kernel[self.bypass :] if own else layer.kernel
                slopes = self._for_layer(layer, _products)(kernel, slopes)
        return found[::-1]

    def _for_layer(self, layer: Layer, function: Callable[..., Tensor]) -> Callable[..., Tensor]:
        large = layer.kernel.shape.num_elements() >= COMPILED_WEIGHTS
        return _kernel(function, self.compiled and large)

    def _for_activation(
        self, layer: Layer, function: Callable[..., Tensor]
    ) -> Callable[..., Tensor]:
        compiled = self.compiled and layer.activation != Z
        return _kernel(function, compiled, layer.activation, self.channels)


def total(terms: Sequence[Tensor]) -> Tensor:
    return functools.reduce(operator.add, terms)


@functools.lru_cache(maxsize=256)
def _kernel(
    function: Callable[..., Tensor], compiled: bool, *fixed: object
) -> Callable[..., Tensor]:
    """Kernels hold no weights and know no equation, so models share the compiling too."""

    def kernel(*tensors: Tensor) -> Tensor:
        return function(*fixed, *tensors)

    return graph(kernel, compiled=True) if compiled else kernel


def _products(matrix: Tensor, jets: JetList) -> JetList:
    return [tf.matmul(matrix, jet) for jet in jets]


@functools.cache
def _derivative(activation: sp.Expr, order: int) -> sp.Expr:
    return _derivative(activation, order - 1).diff(Z) if order else activation


def _activated(
    activation: sp.Expr,
    channels: Sequence[Channel],
    bias: Tensor,
    sums: JetList,
    shares: Shares = None,
) -> JetList:
    known = {Z: sums[0] + tf.expand_dims(bias, 1)}
    if activation == Z:
        return [known[Z], *sums[1:]]
    by_channel: dict[Channel | str, Tensor] = dict(zip([*channels, "sum"], sums, strict=False))

    def term(blocks: Sequence[Channel | str], count: int) -> Tensor:
        outer = evaluate(count * _derivative(activation, len(blocks)), known, bias.dtype.name)
        return math.prod((by_channel[block] for block in blocks), start=outer)

    found = [term((), 1)] + [
        total([term(*item) for item in partitions(channel).items()]) for channel in channels[1:]
    ]
    if shares:
        products = [(c, item) for c in shares for item in partitions(c).items() if len(item[0]) > 1]
        found.append(total([term(["sum"], 1), *(shares[c] * term(*item) for c, item in products)]))
    return found


def _before_activation(
    activation: sp.Expr, channels: Sequence[Channel], bias: Tensor, sums: JetList, slopes: JetList
) -> JetList:
    with tf.GradientTape() as tape:
        tape.watch(sums)
        jets = _activated(activation, channels, bias, sums)
    return tape.gradient(jets, sums, slopes)


def _outer(jets: JetList, slopes: JetList) -> Tensor:
    pairs = zip(jets, slopes, strict=True)
    outer = total([tf.expand_dims(jet, 1) * tf.expand_dims(slope, 0) for jet, slope in pairs])
    return tf.reshape(outer, [outer.shape[0] * outer.shape[1], -1])


def _chosen_rows(layers: list[tuple[JetList, JetList]], chosen: Tensor) -> Tensor:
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
    return total(terms)
