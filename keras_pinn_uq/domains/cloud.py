"""A domain known only by points from a mesher."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial import KDTree

from ..core.arrays import Array, Name, Tensor, as_numbers
from ..core.axis import Axis
from .domain import Domain, names_of
from .ops import in_blocks, library
from .patches import Dot, Patch, Scatter

MAX_INTERIOR, MAX_BOUNDARY = 1_000_000, 20_000


class PointCloud(Domain):
    """A domain known only by a mesher's points. Samples are drawn from them.

    Args:
        coordinates: symbols or names.
        interior, boundary: the points, each an `(N, d)` array or a DataFrame.
        normals: likewise, pointing outward, one for each boundary point.

    Example:
        >>> angles = np.linspace(0, 2 * np.pi, 40, endpoint=False)
        >>> ring = np.column_stack([np.cos(angles), np.sin(angles)])
        >>> cloud = pq.PointCloud(("x", "y"), interior=ring / 2, boundary=ring, normals=ring)
        >>> cloud.contains([[0, 0], [1, 1]]).tolist()
        [True, False]
    """

    exact = False

    def __init__(
        self,
        coordinates: Sequence[Name],
        interior: ArrayLike,
        boundary: ArrayLike,
        normals: ArrayLike,
    ) -> None:
        if not isinstance(coordinates, list | tuple) or not coordinates:
            raise TypeError(f"Expected coordinates such as (x, y). Received: {coordinates!r}")
        self.symbols, names = tuple(coordinates), names_of(coordinates)
        self.interior = _table(interior, names, "interior", MAX_INTERIOR)
        self.rim = _table(boundary, names, "boundary", MAX_BOUNDARY)
        self.given_normals = _table(normals, names, "normals", MAX_BOUNDARY)
        if len(self.given_normals) != len(self.rim):
            raise ValueError(
                f"There are {len(self.rim)} boundary points but {len(self.given_normals)} normals."
            )
        sizes = np.linalg.norm(self.given_normals, axis=1, keepdims=True)
        if not sizes.all():
            raise ValueError(f"The normal in row {sizes.argmin()} is zero.")
        self.outward = self.given_normals / sizes
        points = np.vstack([self.interior, self.rim])
        ends = zip(names, points.min(0), points.max(0), strict=True)
        self.axes = {name: Axis(low, high) for name, low, high in ends}
        self.gaps = _gaps(self.to_unit(self.rim))
        if self.contains(self.interior[:: len(self.interior) // 256 + 1]).mean() < 0.5:
            raise ValueError("Most interior points are outside: `normals` must point outward.")

    def arguments(self) -> tuple[object, ...]:
        return self.names, self.interior, self.rim, self.given_normals

    def _offsets(self, points: Tensor, scale: Array) -> list[Tensor]:
        """For each coordinate, from each boundary point to each point: `(boundary, N)`."""
        return [(points[None, :, i] - self.rim[:, i, None]) / s for i, s in enumerate(scale)]

    def level(self, points: Tensor, scale: Array) -> Tensor:
        xp, facing = library(points), _unit(self.outward * scale)
        areas = self.gaps[:, None] ** (self.dimension - 1)

        def signed(block: Tensor) -> Tensor:
            offsets = self._offsets(block, scale)
            squares = sum(offset * offset for offset in offsets) + 1e-60
            heights = sum(offset * facing[:, i, None] for i, offset in enumerate(offsets))
            least = xp.min(squares, 0)
            # The nearest tangent plane alone misleads beyond a corner, so its neighbours vote.
            weights = (least / squares) ** 2
            weights = areas * weights * weights
            height = xp.sum(weights * heights, 0) / xp.sum(weights, 0)
            reach, gap = xp.sqrt(least), xp.take(self.gaps, xp.argmin(squares, 0), 0)
            # Between its points the true boundary may bulge past their planes.
            return xp.where(reach > gap, xp.sign(height) * reach, height - reach / 4)

        return in_blocks(signed, points, len(self.rim))

    def normal(self, points: Tensor, scale: Array) -> Tensor:
        xp = library(points)

        def nearest(block: Tensor) -> Tensor:
            return xp.argmin(sum(offset * offset for offset in self._offsets(block, scale)), 0)

        return xp.take(self.outward, in_blocks(nearest, points, len(self.rim)), 0)

    def near(self, points: Array, radius: float, rng: np.random.Generator) -> Array:
        moved = self.to_unit(points) + radius * rng.standard_normal(points.shape)
        return self.interior[self._tree.query(moved)[1]]

    @functools.cached_property
    def _tree(self) -> KDTree:
        return KDTree(self.to_unit(self.interior), 1)

    def patches(self) -> list[Patch]:
        # The divergence theorem gives the volume; a tree's order keeps neighbours together.
        heights = np.sum(self.to_unit(self.rim) * _unit(self.outward * self.scale), 1)
        volume = abs(heights @ self.gaps ** (self.dimension - 1)) / self.dimension
        points = self.interior[self._tree.indices]
        return [Patch((Scatter(self.names, points, self.dimension, volume / len(points)),))]

    def boundary(self) -> list[Patch]:
        if self.dimension == 1:
            return [Patch((Dot(self.names, point),)) for point in self.rim]
        points = self.rim[KDTree(self.to_unit(self.rim), 1).indices]
        share = float(np.mean(self.gaps ** (self.dimension - 1)))
        return [Patch((Scatter(self.names, points, self.dimension - 1, share),))]


def _unit(vectors: Array) -> Array:
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def _gaps(points: Array) -> Array:
    """The width of the stretch of boundary that each point stands for, from its neighbours."""
    dimension, neighbours = points.shape[1] - 1, min(8, len(points) - 1)
    if not dimension or neighbours < 2:
        return np.full(len(points), 1e-9)
    reach = KDTree(points).query(points, [neighbours, neighbours + 1])[0].mean(1)
    ball = math.pi ** (dimension / 2) / math.gamma(dimension / 2 + 1)
    return np.maximum(reach * (ball / neighbours) ** (1 / dimension), 1e-9)


def _table(values: Any, names: tuple[str, ...], what: str, most: int) -> Array:
    labels = {str(label): label for label in getattr(values, "columns", ())}
    if set(names) <= set(labels):
        values = values[[labels[name] for name in names]]
    table = as_numbers(values, f"`{what}`")
    table = table[:, None] if table.ndim == len(names) == 1 else table
    if table.ndim != 2 or table.shape[1] != len(names) or not len(table):
        raise ValueError(f"`{what}` must have shape (N, {len(names)}). Received: {table.shape}")
    if len(table) > most:
        raise ValueError(f"`{what}` has {len(table)} rows, past the limit of {most}.")
    if not np.isfinite(table).all():
        raise ValueError(f"`{what}` is not finite in row {np.isfinite(table).all(1).argmin()}.")
    return table
