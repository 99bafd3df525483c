"""The points at which a step takes its residuals."""

from numbers import Integral

import numpy as np
import tensorflow as tf

from ...core.arrays import Array, Points, Tensor
from ...core.quasi_random import quasi_random
from ...domains import Box, Region
from ...problem.points import as_points, refuse_not_finite

POOL = 2**16  # points of a region, at least, from which a step takes a run


class Collocation:
    """A number of fresh, evenly spread points of a region at each step; or the given ones."""

    def __init__(self, region: Region, points: int | Points, seed: int) -> None:
        self.region, self.fresh = region, isinstance(points, Integral) and region.dimension > 0
        rng = np.random.default_rng(seed)
        if not isinstance(points, Integral):
            self.table = _checked(points, region)
        elif points < 1:
            raise ValueError(f"`points` must be positive. Received: {points}")
        elif isinstance(region, Box):
            self.table = quasi_random(int(points), region.dimension, rng)
        else:
            self.table = region.sample(max(POOL, 8 * int(points)), rng)
        self.count = int(points) if isinstance(points, Integral) and self.fresh else len(self.table)

    def rows(self, replicas: int) -> int:
        """Replicas share fresh points. Each takes all of the given ones."""
        return -(-self.count // replicas) if self.fresh else self.count

    def draw(self, key: Tensor, rows: int) -> Tensor:
        """`(d, rows)`. Stateless, so that it follows its seed under XLA and after resuming."""
        if not self.fresh:
            return tf.constant(self.table.T)
        if not isinstance(self.region, Box):
            start = tf.random.stateless_uniform([], key, 0, len(self.table) - rows, "int32")
            return tf.slice(self.table.T, [0, start], [self.table.shape[1], rows])
        shift = tf.random.stateless_uniform([self.region.dimension, 1], key, dtype="float64")
        shifted = shift + np.resize(self.table, (rows, self.region.dimension)).T
        unit = tf.unstack(2 * (shifted - tf.floor(shifted)) - 1)
        return tf.stack([a.from_unit(unit[i]) for i, a in enumerate(self.region.axes.values())])


def _checked(points: Points, region: Region) -> Array:
    table, _ = as_points(points, region.domain)
    refuse_not_finite(table, region.domain)
    outside = np.flatnonzero(~region.contains(table))
    if outside.size:
        where = region.domain.describe(table[outside[0]])
        raise ValueError(f"row {outside[0]} of `points` ({where}) is outside the term's region.")
    if not len(table):
        raise ValueError("`points` is empty.")
    return table
