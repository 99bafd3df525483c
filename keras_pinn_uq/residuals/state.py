"""Everything that a residual depends on, as one float64 vector."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from ..core.arrays import Array, Tensor
from ..core.graphs import graph
from ..derivatives import Representation

# Past this many weights, second-order work uses a random subset of SUBSET of them.
MAX_DENSE = 3500
SUBSET = 2048


class Scalars(NamedTuple):
    """The blocks that follow the weights: as Keras variables, or as their values."""

    parameters: Tensor  # unconstrained
    offsets: Tensor  # a field is offset + size * its scaled value
    sizes: Tensor


class Layout:
    """The order of the vector: each representation's weights, and then the `Scalars`.

    The first `solved` entries are weights that the equations determine. A resizable
    representation, which comes first, has only its directions there, and its weights at the end.
    """

    def __init__(self, parts: Sequence[Representation], solved: int, scalars: Scalars) -> None:
        self.parts, self.solved_parts, self.scalars = parts, solved, scalars
        self.sizes = [part.size for part in parts] + [int(v.shape[0]) for v in scalars]
        self.solved, self.size = sum(self.sizes[:solved]), sum(self.sizes)
        self.resizable = parts[0].resizable
        self.read = self.gather if self.resizable else graph(self.gather)
        self.write = self._scatter if self.resizable else graph(self._scatter)

    def split(self, vector: Tensor) -> list[Tensor]:
        """A resizable part gets the whole vector, so that its end need not be copied."""
        if not self.resizable:
            return tf.split(vector, self.sizes)
        return [vector, *tf.split(vector[: self.size], self.sizes)[1:]]

    def gather(self) -> Tensor:
        pieces = [tf.cast(part.read(), "float64") for part in self.parts]
        pieces += [variable.value for variable in self.scalars]
        if self.resizable:
            pieces = [tf.zeros([self.solved], "float64"), *pieces[1:], pieces[0]]
        return tf.concat(pieces, 0)

    def _scatter(self, vector: Tensor) -> None:
        pieces = self.split(vector)
        for part, piece in zip(self.parts, pieces, strict=False):
            part.write(tf.cast(piece, part.dtype))
        for variable, piece in zip(self.scalars, pieces[len(self.parts) :], strict=True):
            variable.assign(piece)

    def state(self, rng: np.random.Generator | None = None, vector: Tensor = None) -> State:
        """By default, the variables' values. `rng` picks the subset of a large network."""
        columns = np.arange(self.solved)
        if self.solved > MAX_DENSE:
            columns = self._subset(rng or np.random.default_rng(0))
        return State(self, self.read() if vector is None else vector, columns)

    def _subset(self, rng: np.random.Generator) -> Array:
        """Small variables, such as biases and the outer layers, whole; large ones thinned."""
        sizes = [size for part in self.parts[: self.solved_parts] for size in part.variable_sizes]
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
        end = self.layout.size - self.layout.scalars.sizes.shape[0]
        return np.concatenate([self.columns, np.arange(self.layout.solved, end)])

    def span(self, part: int) -> slice:
        """Among the directions, those of an inferred part."""
        start = sum(self.layout.sizes[:part]) - self.layout.solved + self.solved
        return slice(start, start + self.layout.sizes[part])

    @property
    def parameter_span(self) -> slice:
        return self.span(len(self.layout.parts))

    @property
    def offset_span(self) -> slice:
        return self.span(len(self.layout.parts) + 1)

    @property
    def weights(self) -> list[Array]:
        """Of each representation."""
        return self._blocks()[: len(self.layout.parts)]

    @property
    def scalars(self) -> Scalars:
        return Scalars(*self._blocks()[len(self.layout.parts) :])

    def _blocks(self) -> list[Array]:
        own = np.asarray(self.vector)[: self.layout.size].copy()
        return np.split(own, [*itertools.accumulate(self.layout.sizes[:-1])])

    def moved(self, step: Tensor) -> State:
        """After a step along the leading directions."""
        indices = self.directions[: step.shape[0], None]
        return replace(self, vector=tf.tensor_scatter_nd_add(self.vector, indices, step))
