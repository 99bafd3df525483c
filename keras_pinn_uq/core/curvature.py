"""Gauss-Newton matrices and their factors, shared by the optimizer and the posterior."""

import functools
import itertools
from collections.abc import Callable, Sequence

import numpy as np
import tensorflow as tf
from scipy import linalg

from . import replicas
from .arrays import Array, Tensor
from .graphs import any_size, graph

PANEL = 200
KEPT_BYTES = 2**30  # Jacobian blocks beyond this are recomputed instead of kept


class Linearization:
    """J^T J and J^T r in the first `count` directions, accumulated block by block.

    `block(index)` gives residuals `(n,)` and their transposed Jacobian `(directions, n)`.
    """

    def __init__(self, block: Callable[[int], Sequence[Tensor]], blocks: int, count: int) -> None:
        self._block, self._blocks, self.count = block, blocks, count
        self._kept: dict[int, Tensor] = {}
        residuals = {}

        def products(index: int) -> list[Tensor]:
            residuals[index], jacobian, *_ = block(index)
            if 8 * jacobian.shape.num_elements() * len(residuals) <= KEPT_BYTES:
                self._kept[index] = jacobian
            return _normal_equations(count)(jacobian, residuals[index])

        self.gradient, *panels = replicas.total(products, blocks)
        self.gram = panels[0] if len(panels) == 1 else _symmetric(*panels)
        self.residuals = replicas.joined(residuals.__getitem__, blocks)

    def pull(self, rows: Tensor) -> Tensor:
        """J^T rows, for a vector or a matrix."""
        pieces = tf.split(tf.reshape(rows, [len(rows), -1]), self._blocks)

        def product(index: int) -> list[Tensor]:
            jacobian = self._kept[index] if index in self._kept else self._block(index)[1]
            return [tf.matmul(jacobian, pieces[index])]

        (total,) = replicas.total(product, self._blocks)
        total = total if len(total) == self.count else total[: self.count]
        return tf.reshape(total, [self.count, *rows.shape[1:]])


def _panels(count: int) -> list[tuple[int, int]]:
    """Bands of rows. Only their part up to the diagonal is computed, which saves up to half."""
    edges = np.linspace(0, count, min(max(count // PANEL, 1), 6) + 1).astype(int).tolist()
    return list(itertools.pairwise(edges))


@graph
def _symmetric(*panels: Tensor) -> Tensor:
    rows = []
    for index, panel in enumerate(panels):
        own = slice(panel.shape[1] - panel.shape[0], panel.shape[1])
        rows.append(tf.concat([panel, *(tf.transpose(p[:, own]) for p in panels[index + 1 :])], 1))
    return tf.concat(rows, 0)


@functools.partial(graph, compiled=True)
def _product(left: Tensor, right: Tensor) -> Tensor:
    return tf.matmul(left, right, transpose_b=True)


@functools.lru_cache(maxsize=64)
def _normal_equations(count: int) -> Callable[[Tensor, Tensor], list[Tensor]]:
    def products(jacobian: Tensor, values: Tensor) -> list[Tensor]:
        # XLA multiplies twice as fast as TensorFlow, but would copy these slices.
        panels = [_product(jacobian[i:j], jacobian[:j]) for i, j in _panels(count)]
        return [tf.linalg.matvec(jacobian[:count], values), *panels]

    return graph(products)


@any_size(2, 0)
def damped_cholesky(gram: Tensor, damping: Tensor) -> Tensor:
    """The lower factor of gram + damping I; the damping is kept above rounding error."""
    diagonal = tf.linalg.diag_part(gram)
    floor = 1e-16 * tf.reduce_sum(diagonal) + 1e-300
    return tf.linalg.cholesky(tf.linalg.set_diag(gram, diagonal + tf.maximum(damping, floor)))


class Factor:
    """H = gram + damping diag(scales)^2, for the posterior's work on the host."""

    def __init__(self, gram: Array, damping: float, scales: Array | None = None) -> None:
        if scales is not None:
            gram = gram / np.outer(scales, scales)
        damping = max(damping, 1e-15 * np.trace(gram))
        self.lower = np.asarray(damped_cholesky(tf.constant(gram), tf.constant(damping, "float64")))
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
