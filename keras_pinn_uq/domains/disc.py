"""A ball in any number of coordinates."""

import math
from collections.abc import Mapping

import numpy as np

from ..core.arrays import Array, Name, Tensor, as_number
from ..core.axis import Axis
from .domain import Domain, names_of
from .ops import lengths, library
from .patches import Patch, surface


class Disc(Domain):
    """A disc; with three coordinates it is a ball, and so on.

    Args:
        centre: coordinate to value.
        radius: in the coordinates' units.

    Example:
        >>> pq.Disc({"x": 0.3, "y": 0.3}, radius=0.1).contains([[0.3, 0.35], [0, 0]]).tolist()
        [True, False]
    """

    def __init__(self, centre: Mapping[Name, float], radius: float) -> None:
        if not isinstance(centre, Mapping) or not centre:
            raise TypeError(f"Expected a centre such as {{x: 0, y: 0}}. Received: {centre!r}")
        self.symbols = tuple(centre)
        self.centre = np.array([as_number(v, f"The centre's '{k}'") for k, v in centre.items()])
        self.radius = as_number(radius, "The radius")
        if self.radius <= 0:
            raise ValueError(f"The radius must be above 0. Received: {radius}")
        self.axes = {
            name: Axis(middle - self.radius, middle + self.radius)
            for name, middle in zip(names_of(centre), self.centre, strict=True)
        }

    def arguments(self) -> tuple[object, ...]:
        return dict(zip(self.axes, self.centre.tolist(), strict=True)), self.radius

    @property
    def measure(self) -> float:
        return math.pi ** (self.dimension / 2) / math.gamma(self.dimension / 2 + 1)

    def level(self, points: Tensor, scale: Array) -> Tensor:
        return (lengths(points - self.centre) - self.radius) / scale.max()

    def normal(self, points: Tensor, scale: Array) -> Tensor:
        offsets = (points - self.centre) / self.radius
        reach = lengths(offsets)[:, None]
        return library(points).where(reach > 1e-50, offsets / reach, np.eye(self.dimension)[0])

    def boundary(self) -> list[Patch]:
        return [Patch((piece,)) for piece in surface(self.names, self.centre, self.radius)]
