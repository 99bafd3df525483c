"""Choosing collocation points by the size of the residual."""

import numpy as np
from scipy.spatial import KDTree

from ..core.arrays import Array
from ..domains import Region

NEIGHBOURS = 5


def towards_edges(region: Region, points: Array) -> Array:
    """Spaced as Chebyshev's nodes, where the region allows. Corners then get the most."""
    domain = region.domain
    moved = domain.from_unit(np.sin(np.pi / 2 * domain.to_unit(points)))
    return np.where(region.contains(moved)[:, None], moved, points)


def around_largest(
    region: Region, points: Array, sizes: Array, count: int, rng: np.random.Generator
) -> Array:
    """More candidates near the largest residuals, for features thinner than the points' spacing."""
    centres = points[_choose(sizes**2, max(count // 4, 1), rng)]
    return region.near(centres.repeat(4, 0), 2.5 * len(points) ** (-1 / region.dimension), rng)


def half_even(odds: Array, count: int, rng: np.random.Generator) -> Array:
    """Indices: the leading `count / 2`, which are evenly spread, and as many more by their odds."""
    even = min(count // 2, len(odds))
    return np.r_[np.arange(even), even + _choose(odds[even:], count - even, rng)]


def volumes(region: Region, points: Array) -> Array:
    """The relative volume that each point stands for, with a mean of 1. Only crowding counts."""
    unit = region.domain.to_unit(points)
    reach = KDTree(unit).query(unit, [min(NEIGHBOURS + 1, len(unit))])[0][:, 0]
    volume = np.clip((reach + 1e-12) / (np.median(reach) + 1e-12), 0, 1) ** region.dimension
    return volume / volume.mean()


def _choose(odds: Array, count: int, rng: np.random.Generator) -> Array:
    """Indices drawn without replacement (Efraimidis and Spirakis, 2006)."""
    return np.argsort(rng.exponential(size=len(odds)) / odds)[:count]
