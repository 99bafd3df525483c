"""Least-squares solves with a block-sparse matrix J whose rows and columns are scaled to about 1.

Each is damped at the level of its own rounding, and so leaves a null space alone.
"""

import functools
from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
from scipy import linalg, sparse
from scipy.linalg import blas, lapack

from .arrays import Array

SMALL = 160  # columns; a dense solve is the fastest
SINGULAR = 1e-13  # a singular value that counts as zero
PANEL = 160  # rows that are multiplied as one dense block


@dataclass(frozen=True, eq=False)
class Pattern:
    """Which blocks of J are not zero, row by row. `places` orders the columns into a band."""

    starts: Array
    columns: Array
    places: Array

    @functools.cached_property
    def rows(self) -> Array:
        return np.arange(len(self.starts) - 1).repeat(np.diff(self.starts))

    @functools.cached_property
    def _ranges(self) -> tuple[Array, Array]:
        places, starts = self.places[self.columns], self.starts[:-1]
        return np.minimum.reduceat(places, starts), np.maximum.reduceat(places, starts)

    @functools.cached_property
    def width(self) -> int:
        """Of the upper band of J^T J, in blocks."""
        return int(np.max(self._ranges[1] - self._ranges[0])) + 1

    def matrix(self, blocks: Array) -> sparse.bsr_array:
        shape = (len(self.starts) - 1) * blocks.shape[1], len(self.places) * blocks.shape[2]
        return sparse.bsr_array((blocks, self.columns, self.starts), shape)

    def dense(self, blocks: Array) -> Array:
        whole = np.zeros((len(self.starts) - 1, blocks.shape[1], len(self.places), blocks.shape[2]))
        whole[self.rows, :, self.columns] = blocks
        return whole.reshape(-1, len(self.places) * blocks.shape[2])

    @functools.cached_property
    def _panels(self) -> dict[int, list[tuple[Array, ...]]]:
        return {}

    def panels(self, count: int) -> list[tuple[Array, ...]]:
        """For each `count` neighbouring rows: their blocks, where those go, and their columns."""
        if count not in self._panels:
            order, self._panels[count] = np.argsort(self._ranges[0], kind="stable"), []
            for rows in np.split(order, range(count, len(order), count)):
                lengths = self.starts[rows + 1] - self.starts[rows]
                own = np.arange(len(rows)).repeat(lengths)
                blocks = np.arange(len(own)) + (self.starts[rows + 1] - lengths.cumsum())[own]
                places = self.places[self.columns[blocks]]
                lowest = places.min()
                used = np.bincount(places - lowest) > 0
                local = (used.cumsum() - 1)[places - lowest]
                self._panels[count].append((blocks, own, local, lowest + np.flatnonzero(used)))
        return self._panels[count]


class LeastSquares(ABC):
    matrix: Array | sparse.sparray

    @abstractmethod
    def solve(self, right: Array) -> Array:
        """The x that minimises |J x - right|, for each column."""

    def null_space(self, most: int) -> Array:
        """Orthonormal columns that J maps to rounding error, by subspace iteration."""
        found = np.random.default_rng(0).standard_normal((self.matrix.shape[1], most))
        for _ in range(3):
            found = linalg.qr(found, mode="economic", check_finite=False)[0]
            found -= self.solve(self.matrix @ found)
        vectors, kept, _ = linalg.svd(found, full_matrices=False)
        return vectors[:, kept > 0.5]


def least_squares(pattern: Pattern, blocks: Array, stable: bool, regular: bool) -> LeastSquares:
    """The normal equations are far cheaper on two or more axes, but are not `stable`."""
    columns = len(pattern.places) * blocks.shape[2]
    filled = len(pattern.columns) / (len(pattern.starts) * len(pattern.places))
    if (stable and columns <= SMALL) or (regular and filled > 0.1):
        return Dense(pattern.dense(blocks), regular)
    if stable or (2 * pattern.width > len(pattern.places) and columns > 10 * SMALL):
        return Augmented(pattern.matrix(blocks).tocsr())
    return Banded(pattern, blocks)


class Dense(LeastSquares):
    """By the pseudo-inverse; or by LU, if the rows in use are square and `regular` by design."""

    def __init__(self, matrix: Array, regular: bool) -> None:
        self.matrix, self.used, self.inverse, singular = matrix, matrix.any(1), None, True
        if regular and self.used.sum() == matrix.shape[1]:
            self.factor, self.pivots, singular = lapack.dgetrf(matrix[self.used])
        if singular:
            self.inverse = linalg.pinv(matrix, atol=SINGULAR, check_finite=False)

    def solve(self, right: Array) -> Array:
        if self.inverse is not None:
            return self.inverse @ right
        return lapack.dgetrs(self.factor, self.pivots, right[self.used])[0]


class Augmented(LeastSquares):
    """Sparse LU of [[a I, J], [J^T, -b I]], which damps by a b (Björck, 1996)."""

    def __init__(self, matrix: sparse.csr_array) -> None:
        matrix.eliminate_zeros()
        self.matrix, self.used = matrix, np.diff(matrix.indptr) > 0
        own = matrix[self.used]
        (rows, columns), larger = own.shape, 1e-4
        a = larger if rows > columns else SINGULAR if rows == columns else SINGULAR**2 / larger
        corners = a * sparse.eye_array(rows), -(SINGULAR**2) / a * sparse.eye_array(columns)
        whole = sparse.block_array([[corners[0], own], [own.T, corners[1]]], format="csc")
        self.factor = sparse.linalg.splu(whole)

    def solve(self, right: Array) -> Array:
        columns = self.matrix.shape[1]
        return self.factor.solve(np.pad(right[self.used], [(0, columns), (0, 0)]))[-columns:]


class Banded(LeastSquares):
    """Cholesky's factor of J^T J, within its band."""

    def __init__(self, pattern: Pattern, blocks: Array) -> None:
        self.matrix, size = pattern.matrix(blocks), blocks.shape[2]
        self.transposed = self.matrix.T if size > 1 else self.matrix.tocsr().T
        self.places = (pattern.places[:, None] * size + np.arange(size)).ravel()
        for damping in (1e-15, 1e-13, 1e-10, 1e-6):
            band = _gram_band(pattern, blocks)
            band[:, 0] += damping * (band[:, 0] + 1)
            self.factor, failed = lapack.dpbtrf(band.T, lower=1, overwrite_ab=1)
            if not failed:
                break

    def solve(self, right: Array) -> Array:
        ordered = np.empty((len(self.places), right.shape[1]), order="F")
        ordered[self.places] = self.transposed @ right
        return lapack.dpbtrs(self.factor, ordered, lower=1, overwrite_b=1)[0][self.places]


def _gram_band(pattern: Pattern, blocks: Array) -> Array:
    """Entry (i, d) is (J^T J)[i, i + d]."""
    (_, height, size), width = blocks.shape, pattern.width
    band: Array = np.zeros((len(pattern.places), size, width, size))
    for taken, rows, columns, places in pattern.panels(max(PANEL // height, 1)):
        panel = np.zeros((rows[-1] + 1, height, len(places), size))
        panel[rows, :, columns] = blocks[taken]
        gram = blas.dsyrk(1, panel.reshape(-1, len(places) * size).T, lower=1).T
        gaps = places - places[:, None]
        i, j = np.nonzero((gaps >= 0) & (gaps < width))
        band[places[i], :, gaps[i, j]] += gram.reshape(len(places), size, -1, size)[i, :, j]
    band = band.reshape(len(band), size, -1)
    for row in range(1, size):
        band[:, row, :-row], band[:, row, -row:] = band[:, row, row:], 0
    return band.reshape(-1, width * size)
