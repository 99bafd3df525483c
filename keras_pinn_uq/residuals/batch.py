"""Points for an evaluator's formulas, cut into blocks of one size so that nothing recompiles."""

import functools
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from ..core import replicas
from ..core.arrays import Array, Tensor
from ..core.curvature import DenseLinearization, Linearization
from ..derivatives.splines import SplineAdapter
from .evaluator import Block, Evaluator, Slopes
from .state import State

BLOCK = 1024


class Rows(NamedTuple):
    points: Array  # (n, d)
    weights: Array | float = 1.0
    targets: Array | float = 0.0


class Batch:
    """`rows` maps a formula's index to its rows."""

    def __init__(self, evaluator: Evaluator, rows: Mapping[int, Rows], size: int = BLOCK) -> None:
        self.evaluator, self.rows = evaluator, dict(sorted(rows.items()))
        counts = [len(rows[i].points) if i in rows else 0 for i in range(len(evaluator.formulas))]
        self.ends = np.cumsum([0, *counts])
        self.count = int(self.ends[-1])
        ordered = self.rows.values()
        points = np.concatenate([row.points for row in ordered]).T
        weights = np.concatenate([np.broadcast_to(r.weights, len(r.points)) for r in ordered])
        targets = np.concatenate([np.broadcast_to(r.targets, len(r.points)) for r in ordered])
        self.size = size = size or self.count
        self.blocks = []
        for start in range(0, self.count, size):
            inside = np.diff(np.clip(self.ends, start, start + size))
            padding = size - inside.sum() if evaluator.compiled else 0
            piece = slice(start, start + size)
            self.blocks.append(
                Block(
                    tf.constant(np.pad(points[:, piece], [(0, 0), (0, padding)], "edge")),
                    tf.constant([*inside, padding], "int32"),
                    tf.constant(np.pad(weights[piece], (0, padding)), "float64"),
                    tf.constant(np.pad(targets[piece], (0, padding)), "float64"),
                )
            )

    def values(self, state: State) -> Tensor:
        """Every row, and zeros for the padding."""
        if self._is_on_host(state):
            return np.concatenate([self.slopes(state, i).values for i in range(len(self.blocks))])
        call = functools.partial(self.evaluator.traced, self.evaluator.values, state.layout)
        return replicas.joined(lambda i: call(state.vector, self.blocks[i]), len(self.blocks))

    def slopes(self, state: State, block: int) -> Slopes:
        """One block at a time, so that memory does not grow with points times weights."""
        if self._is_on_host(state):
            own = self.blocks[block]
            found = self.evaluator.pointwise.on_spline(state, *self._unpadded(own))
            weights, targets = (np.asarray(each)[: len(found.values)] for each in own[2:])
            values = weights * (found.values - targets)
            return Slopes(values, weights * found.jacobian, weights**2 * found.sensitivity)
        arguments = state.vector, self.blocks[block], tf.constant(state.columns, "int32")
        return self.evaluator.traced(self.evaluator.slopes, state.layout, *arguments)

    def _is_on_host(self, state: State) -> bool:
        first, *others = state.layout.parts
        return self.evaluator.compiled and isinstance(first, SplineAdapter) and not others

    def _unpadded(self, block: Block) -> tuple[Array, Array]:
        counts = np.asarray(block.counts)[:-1]
        return np.asarray(block.points)[:, : counts.sum()], counts

    def linearize(self, state: State, count: int) -> Linearization:
        return DenseLinearization(functools.partial(self.slopes, state), len(self.blocks), count)

    def along(self, state: State, directions: Array) -> tuple[Array, Array]:
        """The rows, and their `(rows, k)` derivatives along `(directions, k)`."""
        matrix = tf.constant(directions)

        def fill(blocks: range) -> list[Array]:
            values, slopes = np.zeros(self.count), np.zeros((self.count, directions.shape[1]))
            for block in blocks:
                found = self.slopes(state, block)
                product = tf.matmul(found.jacobian, matrix, transpose_a=True)
                piece = slice(block * self.size, (block + 1) * self.size)
                count = len(values[piece])
                values[piece] = np.asarray(found.values)[:count]
                slopes[piece] = np.asarray(product)[:count]
            return [values, slopes]

        values, slopes = replicas.across(fill, len(self.blocks))
        return np.require(values, requirements="W"), np.asarray(slopes)

    def dense(self, state: State) -> tuple[Array, Array]:
        """The rows, and their whole `(rows, directions)` Jacobian."""
        room = len(self.blocks) * self.size
        values, jacobian = np.empty(room), np.empty((len(state.directions), room))
        for block, start in enumerate(range(0, room, self.size)):
            found = self.slopes(state, block)
            piece = slice(start, start + len(found.values))
            values[piece], jacobian[:, piece] = found.values, found.jacobian
        return values[: self.count], jacobian[:, : self.count].T

    def at_random_jets(self, scalars: Array, amplitudes: Array) -> Slopes:
        """As `Pointwise.at_random_jets`."""
        call = self.evaluator.pointwise.at_random_jets
        found = [call(*self._unpadded(block), scalars, amplitudes) for block in self.blocks]
        return Slopes(*(np.concatenate(pieces, -2) for pieces in zip(*found, strict=True)))

    def losses(self, values: Tensor) -> dict[int, float]:
        """Each formula's sum of squares. Only these leave the device."""
        pieces = tf.split(values, [*np.diff(self.ends), -1])
        return {index: 2 * float(tf.nn.l2_loss(pieces[index])) for index in self.rows}

    def split(self, values: Tensor) -> dict[int, Array]:
        """Cut the first axis by formula."""
        values = np.asarray(values)
        return {index: values[self.ends[index] : self.ends[index + 1]] for index in self.rows}
