"""A domain for every value of further coordinates, such as time."""

import numpy as np

from ..core.arrays import Array, Tensor
from ..core.axis import ROUNDING
from .domain import Domain
from .ops import library
from .patches import Patch, products


class Product(Domain):
    """`shape * Box({t: (0, 1)})`: the coordinates of the first, then those of the second."""

    def __init__(self, first: Domain, second: Domain) -> None:
        if not isinstance(first, Domain) or not isinstance(second, Domain):
            raise TypeError(f"A domain can be multiplied only by a domain. Received: {second!r}")
        if shared := [name for name in first.axes if name in second.axes]:
            raise ValueError(f"Factors need different coordinates, but both have {shared}.")
        self._build_on([first, second])
        self.factors = first, second
        self.axes, self.symbols = first.axes | second.axes, first.symbols + second.symbols
        self.fills_axes = first.fills_axes and second.fills_axes
        self.exact = first.exact and second.exact

    def arguments(self) -> tuple[object, ...]:
        return self.factors

    @property
    def measure(self) -> float:
        return self.factors[0].measure * self.factors[1].measure

    def level(self, points: Tensor, scale: Array) -> Tensor:
        return library(points).maximum(*(self.level_of(f, points, scale) for f in self.factors))

    def rounded_level(self, points: Tensor, rounding: float) -> Tensor:
        levels = (f.rounded_level(self.columns_of(f, points), rounding) for f in self.factors)
        return library(points).maximum(*levels)

    def normal(self, points: Tensor, scale: Array) -> Tensor:
        shape, other = sorted(self.factors, key=lambda factor: factor.fills_axes)
        own, others = (self.level_of(factor, points, scale) for factor in (shape, other))
        # At t = 0 a wall is still a wall, so the shape's normal wins where both apply.
        # `level` is 0 on seams too, and there only the other factor can be the boundary.
        if shape.shapes() != [shape]:
            own = shape.rounded_level(self.columns_of(shape, points), ROUNDING)
        lid = (own < -ROUNDING) & (others > own)
        normals = (self.normal_of(factor, points, scale) for factor in (other, shape))
        return library(points).where(lid[:, None], *normals)

    def patches(self) -> list[Patch]:
        return products(*(factor.patches() for factor in self.factors))

    def boundary(self) -> list[Patch]:
        a, b = self.factors
        return products(a.boundary(), b.patches()) + products(a.patches(), b.boundary())

    def _owners(self, part: Domain | None) -> list[tuple[Domain, Domain]]:
        """The factors whose edges are meant, each with the other factor."""
        pairs = [self.factors, self.factors[::-1]]
        if part is None:
            return [pair for pair in pairs if self.fills_axes or not pair[0].fills_axes]
        return [pair for pair in pairs if set(part.axes) <= set(pair[0].axes)]

    def edge_patches(self, part: Domain | None) -> list[Patch]:
        if not (owners := self._owners(part)):
            return super().edge_patches(part)
        return [p for a, b in owners for p in products(a.edge_patches(part), b.patches())]

    def on_edge(self, points: Array, part: Domain | None) -> Array:
        if not (owners := self._owners(part)):
            return super().on_edge(points, part)
        found = [
            a.on_edge(self.columns_of(a, points), part) & b.contains(self.columns_of(b, points))
            for a, b in owners
        ]
        return np.any(found, 0)

    def sides(self) -> Array:
        x, y = self.axes.values()
        xs, ys = map(_ends, self.factors)
        sides = [[(end, y.low), (end, y.high)] for end in xs]
        sides += [[(x.low, end), (x.high, end)] for end in ys]
        return np.reshape(sides, (-1, 2, 2))


def _ends(line: Domain) -> list[float]:
    return [patch.place(np.empty((1, 0)))[line.names[0]][0] for patch in line.boundary()]
