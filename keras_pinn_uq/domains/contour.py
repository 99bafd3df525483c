"""The surface inside a domain on which an expression is zero."""

import functools

import numpy as np
import sympy as sp
import tensorflow as tf

from ..core.arrays import Array
from ..expressions import evaluate, symbol
from .domain import Domain
from .regions import Region

SURVEY = 4096


class Contour(Region):
    """`level` is a lowered expression in the coordinates."""

    def __init__(self, domain: Domain, level: sp.Expr) -> None:
        self.domain, self.level = domain, level

    def arguments(self) -> tuple[object, ...]:
        return self.domain, self.level

    @property
    def dimension(self) -> int:
        return self.domain.dimension - 1

    @property
    def measure(self) -> float:
        return 2.0**self.dimension  # that of a face, which is close enough to share out points

    @functools.cached_property
    def found(self) -> float:
        """The share of the domain's points that project onto it; 0 if it misses the domain."""
        return len(self._project(self.domain.sample(SURVEY, np.random.default_rng(0)))) / SURVEY

    def sample(self, count: int, rng: np.random.Generator) -> Array:
        if not self.dimension:
            points = self._project(self.domain.sample(256, np.random.default_rng(0)))
            return points[np.unique(self.domain.to_unit(points).round(8), return_index=True)[1]]
        points = self._project(self.domain.sample(int(1.5 * count / self.found) + 64, rng))
        return np.resize(points, (count, points.shape[1]))

    def contains(self, points: Array) -> Array:
        level, slopes = self._level(points)
        return np.abs(level) < 1e-9 * np.abs(slopes * self.widths()).max(1)

    def widths(self) -> Array:
        return np.array([axis.high - axis.low for axis in self.domain.axes.values()])

    def _level(self, points: Array) -> tuple[Array, Array]:
        tensor = tf.constant(points)
        with tf.GradientTape() as tape:
            tape.watch(tensor)
            columns = tf.unstack(tensor, axis=1)
            known = dict(zip(map(symbol, self.domain.axes), columns, strict=True))
            level = evaluate(self.level, known)
        return level.numpy(), tape.gradient(level, tensor).numpy()

    def _project(self, points: Array) -> Array:
        """Newton's method along the gradient; points that do not arrive inside are dropped."""
        with np.errstate(all="ignore"):
            for _ in range(20):
                level, slopes = self._level(points)
                step = slopes * (level / np.sum(slopes**2, 1))[:, None]
                points = points - step
                if not np.nanmax(np.abs(step / self.widths()), initial=0) > 1e-13:
                    break
            points = points[np.isfinite(points).all(1)]
        points = points[self.contains(points)]
        return points[self.domain.distance(tf.constant(points)).numpy() < -1e-7]
