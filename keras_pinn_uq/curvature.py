"""Gauss-Newton matrices and their factors, shared by the optimizer and the posterior."""

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import tensorflow as tf
from scipy import linalg

from .arrays import Array, Tensor
from .graphs import graph

PANEL = 450
KEPT_BYTES = 2**28  # Jacobian blocks beyond this are recomputed instead of kept

_MATRIX, _VECTOR = tf.TensorSpec([None, None], "float64"), tf.TensorSpec([None], "float64")


class Linearization:
    """J^T J and J^T r in the first `count` directions, accumulated block by block.

    `blocks()` yields pairs of residuals `(n,)` and transposed Jacobians `(directions, n)`.
    """

    def __init__(self, blocks: Callable[[], Iterable[Any]], count: int) -> None:
        self._blocks, self.count = blocks, count
        self._kept: list[Tensor] | None = []
        residuals, totals = [], None
        for values, jacobian, *_ in blocks():
            found = _normal_equations(count)(jacobian, values)
            totals = (
                found if totals is None else [a + b for a, b in zip(totals, found, strict=True)]
            )
            residuals.append(values)
            if self._kept is not None and 8 * np.prod(jacobian.shape) * len(residuals) < KEPT_BYTES:
                self._kept.append(jacobian)
            else:
                self._kept = None
        assert totals is not None
        self.gradient, *panels = totals
        self.gram = panels[0] if len(panels) == 1 else _symmetric(panels)
        self.residuals = tf.concat(residuals, 0)

    def pull(self, rows: Tensor) -> Tensor:
        """J^T rows, for a vector or a matrix."""
        total: Tensor = 0
        start = 0
        columns = tf.reshape(rows, [len(rows), -1])
        for jacobian in self._jacobians():
            stop = start + jacobian.shape[1]
            total += tf.matmul(jacobian, columns[start:stop])
            start = stop
        return tf.reshape(total[: self.count], [self.count, *rows.shape[1:]])

    def _jacobians(self) -> Iterator[Tensor]:
        return iter(self._kept) if self._kept is not None else (b[1] for b in self._blocks())


def _panels(count: int) -> list[tuple[int, int]]:
    """Bands of rows. Only their part up to the diagonal is computed, which saves up to half."""
    edges = np.linspace(0, count, min(max(count // PANEL, 1), 6) + 1).astype(int).tolist()
    return list(itertools.pairwise(edges))


def _symmetric(panels: list[Tensor]) -> Tensor:
    rows = []
    for index, panel in enumerate(panels):
        own = slice(panel.shape[1] - panel.shape[0], panel.shape[1])
        rows.append(tf.concat([panel, *(tf.transpose(p[:, own]) for p in panels[index + 1 :])], 1))
    return tf.concat(rows, 0)


@functools.lru_cache(maxsize=64)
def _normal_equations(count: int) -> Callable[[Tensor, Tensor], list[Tensor]]:
    def products(jacobian: Tensor, values: Tensor) -> list[Tensor]:
        rows = jacobian[:count]
        panels = [tf.matmul(rows[i:j], rows[:j], transpose_b=True) for i, j in _panels(count)]
        return [tf.linalg.matvec(rows, values), *panels]

    return graph(products, compiled=True)


@tf.function(input_signature=[_MATRIX, tf.TensorSpec([], "float64")], autograph=False)
def damped_cholesky(gram: Tensor, damping: Tensor) -> Tensor:
    """The lower factor of gram + damping I; the damping is kept above rounding error."""
    diagonal = tf.linalg.diag_part(gram)
    floor = 1e-16 * tf.reduce_sum(diagonal) + 1e-300
    return tf.linalg.cholesky(tf.linalg.set_diag(gram, diagonal + tf.maximum(damping, floor)))


@tf.function(input_signature=[_MATRIX, _VECTOR], autograph=False)
def solve(factor: Tensor, vector: Tensor) -> Tensor:
    return tf.linalg.cholesky_solve(factor, vector[:, None])[:, 0]


class Factor:
    """H = gram + damping diag(scales)^2, for the posterior's work on the host."""

    def __init__(self, gram: Array, damping: float, scales: Array | None = None) -> None:
        if scales is not None:
            gram = gram / np.outer(scales, scales)
        damping = max(damping, 1e-15 * np.trace(gram))
        self.lower = np.asarray(damped_cholesky(gram, np.float64(damping)))
        if scales is not None:
            self.lower = scales[:, None] * self.lower

    def solve(self, right: Array) -> Array:
        return self._back(self._forward(right))

    def modes(self, jacobian: Array, rank: int, rng: np.random.Generator) -> Array:
        """Columns M with M^T H M = I that carry most of `jacobian` H^-1 `jacobian`^T.

        This is the randomised range finder of Halko, Martinsson and Tropp (2011).
        """
        sketch = jacobian.T @ rng.standard_normal((len(jacobian), min(rank, len(self.lower))))
        return self._back(linalg.qr(self._forward(sketch), mode="economic", check_finite=False)[0])

    def _forward(self, right: Array) -> Array:
        return linalg.solve_triangular(self.lower, right, lower=True, check_finite=False)

    def _back(self, right: Array) -> Array:
        return linalg.solve_triangular(self.lower, right, lower=True, trans=1, check_finite=False)
