"""Gauss-Newton matrices and their factors, shared by the optimizer and the posterior."""

import contextlib
import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Protocol

import numpy as np
import tensorflow as tf
import threadpoolctl
from scipy import linalg

from . import replicas
from .arrays import Array, Tensor
from .graphs import any_size, graph

PANEL = 200
KEPT_BYTES = 2**30  # Jacobian blocks beyond this are recomputed instead of kept


_THREADS = threadpoolctl.ThreadpoolController()


def one_blas_thread() -> contextlib.AbstractContextManager[object]:
    """NumPy's idle threads spin, which would take cores from TensorFlow's between calls."""
    return _THREADS.limit(limits=1, user_api="blas")


class Factor(Protocol):
    """A factorisation of a damped Gram matrix H."""

    def solve(self, right: Tensor) -> Tensor:
        """H^-1 right: a tensor for a tensor of one column, or an array for an array."""

    def modes(self, jacobian: Array, rank: int, rng: np.random.Generator) -> Array:
        """Columns M with M^T H M = I that carry most of `jacobian` H^-1 `jacobian`^T."""


class Linearization(Protocol):
    """Residuals r and their Jacobian J: all that the optimizer and the posterior ask of them."""

    count: int  # of directions
    residuals: Tensor
    gradient: Tensor  # J^T r

    def transposed(self, rows: Tensor) -> Tensor:
        """J^T rows, for a vector or a matrix."""

    def gram_times(self, columns: Array) -> Array:
        """J^T J columns, within as many leading directions as the columns have."""

    def gram_diagonal(self) -> Array: ...

    def factor(self, damping: float, scales: Array | None = None) -> Factor:
        """Of J^T J + damping diag(scales)^2, within as many leading directions as have scales."""


class DenseLinearization:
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

    def gram_times(self, columns: Array) -> Array:
        return self._host[: len(columns), : len(columns)] @ columns

    def gram_diagonal(self) -> Array:
        return np.diag(self._host)

    def factor(self, damping: float, scales: Array | None = None) -> Factor:
        if scales is None:
            return Cholesky(_damped_cholesky(self.gram, tf.constant(damping, "float64")))
        gram = self._host[: len(scales), : len(scales)] / np.outer(scales, scales)
        # With many directions that are all but the same, rounding can outweigh the least damping.
        for rounding in (1e-15, 2e-14, 1e-12):
            least = tf.constant(max(damping, rounding * np.trace(gram)), "float64")
            if np.isfinite(lower := _damped_cholesky(tf.constant(gram), least)).all():
                break
        return Cholesky(scales[:, None] * lower)

    @functools.cached_property
    def _host(self) -> Array:
        return np.asarray(self.gram)

    def transposed(self, rows: Tensor) -> Tensor:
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
def _damped_cholesky(gram: Tensor, damping: Tensor) -> Tensor:
    """The lower factor of gram + damping I; the damping is kept above rounding error."""
    diagonal = tf.linalg.diag_part(gram)
    floor = 1e-16 * tf.reduce_sum(diagonal) + 1e-300
    return tf.linalg.cholesky(tf.linalg.set_diag(gram, diagonal + tf.maximum(damping, floor)))


@any_size(2, 1)
def _cholesky_solve(lower: Tensor, right: Tensor) -> Tensor:
    return tf.linalg.cholesky_solve(lower, right[:, None])[:, 0]


class Cholesky:
    """A step's solves stay on the device. The posterior's are on the host."""

    def __init__(self, lower: Tensor) -> None:
        self._device = lower

    @functools.cached_property
    def lower(self) -> Array:
        return np.asarray(self._device)

    def solve(self, right: Tensor) -> Tensor:
        if tf.is_tensor(right):
            return _cholesky_solve(self._device, right)
        return self._back(self._forward(right))

    def modes(self, jacobian: Array, rank: int, rng: np.random.Generator) -> Array:
        """By the randomised range finder of Halko, Martinsson and Tropp (2011)."""
        sketch = jacobian.T @ rng.standard_normal((len(jacobian), min(rank, len(self.lower))))
        return self._back(linalg.qr(self._forward(sketch), mode="economic", check_finite=False)[0])

    def _forward(self, right: Array) -> Array:
        return linalg.solve_triangular(self.lower, right, lower=True, check_finite=False)

    def _back(self, right: Array) -> Array:
        return linalg.solve_triangular(self.lower, right, lower=True, trans=1, check_finite=False)
