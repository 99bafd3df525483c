"""Piecewise polynomials along one axis: B-splines, or Legendre's polynomials on each cell."""

import functools
import math
from dataclasses import dataclass

import numpy as np
from numpy.polynomial import legendre as leg
from scipy import interpolate, sparse
from scipy.sparse import linalg

from .arrays import Array

FEW = 64
BEYOND = 1.01  # past the ends, in half-cells, a function is held at its last value


@dataclass(frozen=True, eq=False)
class Basis:
    """On cell c, function `first[c] + j` is `polynomials[c, j] @ s**k`, for s in [-1, 1].

    Polynomials that are `shared` by all cells lack the first axis.
    """

    breaks: Array
    first: Array
    polynomials: Array
    size: int
    periodic: bool

    @property
    def degree(self) -> int:
        return self.polynomials.shape[-1] - 1

    @property
    def shared(self) -> bool:
        return self.polynomials.ndim == 2

    @functools.cached_property
    def middles(self) -> Array:
        return (self.breaks[:-1] + self.breaks[1:]) / 2

    @functools.cached_property
    def halves(self) -> Array:
        return np.diff(self.breaks) / 2

    def local(
        self, points: Array, order: int = 0, shifts: Array | float = 0
    ) -> tuple[Array, Array]:
        """The indices and derivatives of the functions that are not zero at `points + shifts`.

        `shifts` keep the digits that a sum would lose in a tiny cell.
        """
        if self.periodic:
            period = self.breaks[-1] - self.breaks[0]
            points = points - period * np.floor((points - self.breaks[0]) / period)
        cells = np.searchsorted(self.breaks[1:-1], points + shifts, "right")
        s = np.clip((points - self.middles[cells] + shifts) / self.halves[cells], -BEYOND, BEYOND)
        powers = np.vander(s, self.degree + 1, True) @ differentiation(self.degree, order)
        own = self.polynomials if self.shared else self.polynomials[cells]
        values = np.matvec(own, powers) / self.halves[cells, None] ** order
        return self._indices(cells), values

    def matrix(self, points: Array, shifts: Array | float = 0) -> sparse.csr_array:
        return self._rows(*self.local(points, 0, shifts))

    @functools.cached_property
    def highest(self) -> sparse.csr_array:
        """Maps coefficients to that of the highest Chebyshev polynomial on each cell."""
        indices = self._indices(np.arange(len(self.first)))
        tops = self.polynomials[..., -1] / 2 ** max(self.degree - 1, 0)
        return self._rows(indices, np.broadcast_to(tops, indices.shape))

    @functools.cached_property
    def shares(self) -> Array:
        """Of the axis: each function's integral. B-splines' sum to 1."""
        integrals = np.arange(1, self.degree + 2) % 2 / np.arange(1, self.degree + 2)
        own = (self.polynomials @ integrals) * (self.halves / self.halves.sum())[:, None]
        return np.bincount(self._indices(np.arange(len(own))).ravel(), own.ravel(), self.size)

    def mean_product(self, coefficients: Array, axis: int) -> Array:
        """With the mass matrix along one axis: summed against `coefficients`, their mean square."""
        nodes, weights = gauss(self.degree + 1)
        own = self.matrix(self.middles.repeat(len(nodes)), np.outer(self.halves, nodes).ravel())
        mass = (own.T * np.outer(self.halves / self.halves.sum() / 2, weights).ravel()) @ own
        moved = np.moveaxis(coefficients, axis, 0)
        return np.moveaxis((mass @ moved.reshape(self.size, -1)).reshape(moved.shape), 0, axis)

    def projected(self, source: Basis, coefficients: Array, axis: int = 0) -> Array:
        """The nearest function in this basis: the same one, if this basis refines `source`."""
        if source is self:
            return coefficients
        nodes, weights = gauss(max(self.degree, source.degree) + 1)
        at = self.middles.repeat(len(nodes)), np.outer(self.halves, nodes).ravel()
        own, other = self.matrix(*at), source.matrix(*at)
        weighted = (own.T * np.tile(weights, len(self.middles))).tocsr()
        moved = np.moveaxis(coefficients, axis, 0)
        flat = moved.reshape(source.size, -1)
        if self.shared:  # orthogonal
            norms = np.tile(np.arange(self.degree + 1) + 0.5, len(self.middles))
            analysis = (weighted * norms[:, None]).tocsr()
            found = (analysis @ other) @ flat
            if flat.shape[1] < FEW:  # high derivatives would show the quadrature's rounding
                found += analysis @ (other @ flat - own @ found)
        else:
            solve, wide = linalg.splu((weighted @ own).tocsc()).solve, flat.shape[1] > source.size
            values = other.toarray() if wide else other @ flat
            found = solve(weighted @ values)
            found += solve(weighted @ (values - own @ found))
            found = found @ flat if wide else found
        return np.moveaxis(found.reshape(self.size, *moved.shape[1:]), 0, axis)

    def _indices(self, cells: Array) -> Array:
        return (self.first[cells, None] + np.arange(self.degree + 1)) % self.size

    def _rows(self, indices: Array, values: Array) -> sparse.csr_array:
        starts = np.arange(0, indices.size + 1, self.degree + 1)
        return sparse.csr_array(
            (values.flatten(), indices.ravel(), starts), (len(values), self.size)
        )


def b_splines(
    breaks: Array, degree: int, repeats: Array | int = 1, periodic: bool = False
) -> Basis:
    """With each break as a knot so many times: `degree - repeats` derivatives are continuous."""
    repeats = np.broadcast_to(repeats, len(breaks)).copy()
    if periodic:
        ring, turns = breaks[:-1].repeat(repeats[:-1]), np.arange(-degree - 1, degree + 2)
        size, knots = len(ring), (ring + (breaks[-1] - breaks[0]) * turns[:, None]).ravel()
    else:
        repeats[[0, -1]] = degree + 1
        knots = breaks.repeat(repeats)
        size = len(knots) - degree - 1
    first, count = np.searchsorted(knots, breaks[:-1], "right") - degree - 1, degree + 1
    # Functions that lie `count` apart share no cell, so `count` splines hold them all.
    comb = interpolate.BSpline(knots, np.eye(count)[np.arange(len(knots) - count) % count], degree)
    middles, halves = (breaks[:-1] + breaks[1:]) / 2, np.diff(breaks)[:, None] / 2
    taylor = np.stack([comb(middles, k) * halves**k / math.factorial(k) for k in range(count)], -1)
    order = (first[:, None] + np.arange(count)) % count
    polynomials = np.take_along_axis(taylor, order[..., None], 1)
    return Basis(breaks, first % size, polynomials, size, periodic)


def legendre(breaks: Array, degree: int, periodic: bool = False) -> Basis:
    """With no continuity between cells."""
    first = (degree + 1) * np.arange(len(breaks) - 1)
    return Basis(breaks, first, _legendre_powers(degree), (degree + 1) * len(first), periodic)


@functools.cache
def _legendre_powers(degree: int) -> Array:
    rows = [leg.leg2poly(np.eye(k + 1)[k]) for k in range(degree + 1)]
    return np.array([np.pad(row, (0, degree + 1 - len(row))) for row in rows])


@functools.cache
def differentiation(degree: int, order: int) -> Array:
    """Maps the row of powers of s to that of their derivatives."""
    return np.linalg.matrix_power(np.diag(np.arange(1.0, degree + 1), 1), order)


@functools.cache
def gauss(count: int) -> tuple[Array, Array]:
    """Nodes and weights on [-1, 1]."""
    return leg.leggauss(count)


def halved(breaks: Array, chosen: Array | slice = slice(None)) -> Array:
    return np.union1d(breaks, ((breaks[:-1] + breaks[1:]) / 2)[chosen])
