"""Everything that a residual depends on, as one float64 vector."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import tensorflow as tf

from ..core.arrays import Array, Tensor
from ..core.graphs import graph
from ..derivatives import Adapter

# Past this many weights, second-order work uses a random subset of SUBSET of them.
MAX_DENSE = 3500
SUBSET = 2048


class Layout:
    """The order of the vector: each network's weights, parameters, offsets, sizes.

    The first `solved` entries are weights that the equations determine.
    """

    def __init__(self, adapters: Sequence[Adapter], solved: int, scalars: Sequence[Any]) -> None:
        self.adapters, self.solved_parts, self.scalars = adapters, solved, scalars
        self.sizes = [a.size for a in adapters] + [int(v.shape[0]) for v in scalars]
        self.solved = sum(self.sizes[:solved])
        self.fields = self.sizes[-1]
        self.size = sum(self.sizes)
        self.read = graph(self.gather)
        self.write = graph(self._scatter)

    def gather(self) -> Tensor:
        pieces = [tf.cast(adapter.read(), "float64") for adapter in self.adapters]
        return tf.concat([*pieces, *(variable.value for variable in self.scalars)], 0)

    def _scatter(self, vector: Tensor) -> None:
        pieces = tf.split(vector, self.sizes)
        for adapter, piece in zip(self.adapters, pieces, strict=False):
            adapter.write(tf.cast(piece, adapter.dtype))
        for variable, piece in zip(self.scalars, pieces[len(self.adapters) :], strict=True):
            variable.assign(piece)

    def state(self, rng: np.random.Generator | None = None) -> State:
        """The present values. `rng` picks the subset of a large network."""
        columns = np.arange(self.solved)
        if self.solved > MAX_DENSE:
            columns = self._subset(rng or np.random.default_rng(0))
        return State(self, self.read(), columns)

    def _subset(self, rng: np.random.Generator) -> Array:
        """Small variables, such as biases and the outer layers, whole; large ones thinned."""
        sizes = [size for a in self.adapters[: self.solved_parts] for size in a.variable_sizes]
        keys = rng.random(self.solved) * np.repeat(sizes, sizes)
        return np.sort(np.argpartition(keys, SUBSET)[:SUBSET])


@dataclass(frozen=True)
class State:
    """A vector, and the entries of it in which Jacobians are taken: the *directions*.

    Directions are `columns` of the solved weights, then inferred weights, parameters and offsets.
    """

    layout: Layout
    vector: Tensor
    columns: Array

    @property
    def solved(self) -> int:
        return len(self.columns)

    @property
    def directions(self) -> Array:
        rest = np.arange(self.layout.solved, self.layout.size - self.layout.fields)
        return np.concatenate([self.columns, rest])

    def span(self, piece: int) -> slice:
        """The directions of an inferred part, by its index; of parameters, -3; offsets, -2."""
        ends = np.cumsum([0, *self.layout.sizes]) - self.layout.solved + self.solved
        piece %= len(self.layout.sizes)
        return slice(int(ends[piece]), int(ends[piece + 1]))

    @property
    def parameters(self) -> Array:
        return self._scalars(-3)

    @property
    def offsets(self) -> Array:
        return self._scalars(-2)

    @property
    def sizes(self) -> Array:
        return self._scalars(-1)

    def _scalars(self, piece: int) -> Array:
        return np.split(np.asarray(self.vector), np.cumsum(self.layout.sizes)[:-1])[piece].copy()

    def moved(self, step: Tensor) -> State:
        """After a step along the leading directions."""
        indices = self.directions[: step.shape[0], None]
        return replace(self, vector=tf.tensor_scatter_nd_add(self.vector, indices, step))
