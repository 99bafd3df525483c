"""A product of ranges."""

from collections.abc import Mapping

import numpy as np

from ..core.arrays import Array, Name, Tensor
from ..core.axis import Axis
from ..core.quasi_random import quasi_random
from .corners import Corner
from .domain import Domain, names_of
from .ops import library
from .patches import Dot, Patch, Span, block


class Box(Domain):
    """A product of ranges.

    Args:
        axes: coordinate to `(low, high)` or an `Axis`. The mapping's order is the coordinates'.

    Example:
        >>> box = pq.Box({"x": (0, 1), "t": pq.Axis(1e-3, 10, log=True)})
        >>> box.dimension, box.at("x", 0).dimension
        (2, 1)
    """

    fills_axes = True

    def __init__(self, axes: Mapping[Name, Axis | tuple[float, float]]) -> None:
        if not isinstance(axes, Mapping) or not axes:
            raise TypeError(f"Expected a mapping such as {{x: (0, 1)}}. Received: {axes!r}")
        self.symbols = tuple(axes)
        self.axes = {}
        for name, axis in zip(names_of(axes), axes.values(), strict=True):
            try:
                self.axes[name] = axis if isinstance(axis, Axis) else Axis(*_ends(axis))
            except (TypeError, ValueError) as error:
                raise ValueError(f"Coordinate '{name}': {error}") from None

    def arguments(self) -> tuple[object, ...]:
        return (self.axes,)

    @property
    def measure(self) -> float:
        return 2.0**self.dimension

    def sample(self, count: int, rng: np.random.Generator) -> Array:
        return self.from_unit(2 * quasi_random(count, self.dimension, rng) - 1)

    def _beyond(self, points: Tensor, scale: Array) -> Tensor:
        xp = library(points)
        bounded = [not axis.periodic for axis in self.axes.values()]
        beyond = (xp.abs(self.to_unit(points)) - 1) * (self.scale / scale)
        return xp.where(bounded, beyond, np.float64(-1))

    def level(self, points: Tensor, scale: Array) -> Tensor:
        return library(points).max(self._beyond(points, scale), 1)

    def normal(self, points: Tensor, scale: Array) -> Tensor:
        xp = library(points)
        # Ties, within rounding, go to the earlier axis: at t = 0, a wall is still a wall.
        depths = 1e-12 * np.arange(self.dimension) - self._beyond(points, scale)
        faces = xp.take(np.eye(self.dimension), xp.argmin(depths, 1), 0)
        return xp.where(self.to_unit(points) < 0, -faces, faces)

    def patches(self) -> list[Patch]:
        return [block(self.axes)]

    def boundary(self) -> list[Patch]:
        return [
            Patch((Dot([name], [end]), *(Span(n, a) for n, a in self.axes.items() if n != name)))
            for name, axis in self.axes.items()
            if not axis.periodic
            for end in (axis.low, axis.high)
        ]

    def sides(self) -> Array:
        x, y = self.axes.values()
        ring = np.array([[x.low, y.low], [x.high, y.low], [x.high, y.high], [x.low, y.high]])
        return np.stack([ring, np.roll(ring, -1, 0)], 1)[[not y.periodic, not x.periodic] * 2]

    def corners(self) -> list[Corner]:
        if self.dimension != 2 or any(axis.periodic for axis in self.axes.values()):
            return []
        ring = self.sides()[:, 0]
        return [Corner(ring[i], ring[[(i + 1) % 4, i - 1]] - ring[i]) for i in range(4)]


def _ends(pair: tuple[float, float]) -> tuple[float, float]:
    if np.shape(pair) != (2,):
        raise ValueError(f"expected (low, high) or an Axis. Received: {pair!r}")
    return pair[0], pair[1]
