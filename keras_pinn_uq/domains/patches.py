"""Regions taken apart: products of simple pieces, each the image of a unit cube, and filters."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy import special

from ..core.arrays import Array
from ..core.axis import ROUNDING, Axis

if TYPE_CHECKING:
    from .filters import Filter

type Columns = dict[str, Array]
type Axes = Mapping[str, Axis]


class Piece(ABC):
    """A set in the coordinates `names`, traced by `parameters` numbers in [0, 1]."""

    names: tuple[str, ...]
    dimension: int
    parameters: int
    steps = 1  # equal stretches of the first parameter, between which the piece may jump

    @abstractmethod
    def place(self, unit: Array) -> Array:
        """Map `(N, parameters)` to `(N, len(names))`."""

    @abstractmethod
    def density(self, unit: Array, scale: Array) -> Array | float:
        """Measure for each unit of the parameters, with coordinates divided by `scale`."""

    @abstractmethod
    def cut(self, name: str, value: float, touch: float) -> list[list[Piece]]:
        """The products of pieces that make up the part within `touch` of `name = value`."""


class Dot(Piece):
    dimension = parameters = 0

    def __init__(self, names: Sequence[str], point: Sequence[float] | Array) -> None:
        self.names, self.point = tuple(names), np.asarray(point, float)

    def place(self, unit: Array) -> Array:
        return np.tile(self.point, (len(unit), 1))

    def density(self, unit: Array, scale: Array) -> float:
        return 1.0

    def cut(self, name: str, value: float, touch: float) -> list[list[Piece]]:
        return [[self]] if abs(self.point[self.names.index(name)] - value) <= touch else []


class Span(Piece):
    dimension = parameters = 1

    def __init__(self, name: str, axis: Axis) -> None:
        self.names, self.axis = (name,), axis

    def place(self, unit: Array) -> Array:
        return self.axis.from_unit(2 * unit - 1)

    def density(self, unit: Array, scale: Array) -> float:
        return 2 * self.axis.half_width / scale[0]

    def cut(self, name: str, value: float, touch: float) -> list[list[Piece]]:
        inside = abs(self.axis.to_unit(np.array(value))) <= 1 + ROUNDING
        return [[Dot(self.names, [value])]] if inside else []


class Sides(Piece):
    """Straight segments."""

    dimension = parameters = 1

    def __init__(self, names: Sequence[str], starts: Array, ends: Array) -> None:
        self.names, self.starts, self.ends, self.steps = tuple(names), starts, ends, len(starts)

    def place(self, unit: Array) -> Array:
        side = step_of(unit, self.steps)
        along = unit * self.steps - side[:, None]
        return self.starts.take(side, 0) + along * (self.ends - self.starts).take(side, 0)

    def density(self, unit: Array, scale: Array) -> Array:
        sizes = np.linalg.norm((self.ends - self.starts) / scale, axis=1)
        return self.steps * sizes[step_of(unit, self.steps)]

    def cut(self, name: str, value: float, touch: float) -> list[list[Piece]]:
        offsets = np.stack([self.starts, self.ends])[:, :, self.names.index(name)] - value
        first, last = np.where(np.abs(offsets) <= touch, 0, offsets)
        flat = (first == 0) & (last == 0)
        found: list[list[Piece]] = []
        if flat.any():
            found.append([Sides(self.names, self.starts[flat], self.ends[flat])])
        for i in np.flatnonzero((first * last <= 0) & ~flat):
            along = first[i] / (first[i] - last[i])
            found.append([Dot(self.names, (1 - along) * self.starts[i] + along * self.ends[i])])
        return found


class Sphere(Piece):
    """A ball's surface in two or more coordinates, traced so that equal areas stay equal."""

    steps = 64

    def __init__(self, names: Sequence[str], centre: Array, radius: float) -> None:
        self.names, self.centre, self.radius = tuple(names), centre, radius
        self.dimension = self.parameters = len(centre) - 1

    def _directions(self, unit: Array) -> Array:
        angle = 2 * np.pi * unit[:, 0]
        directions = np.stack([np.cos(angle), np.sin(angle)], 1)
        for k in range(1, self.dimension):
            share = unit[:, k : k + 1]  # a height on the sphere follows a beta law
            share = share if k == 1 else special.betaincinv((k + 1) / 2, (k + 1) / 2, share)
            directions = np.hstack([2 * np.sqrt(share * (1 - share)) * directions, 2 * share - 1])
        return directions

    def place(self, unit: Array) -> Array:
        return self.centre + self.radius * self._directions(unit)

    def density(self, unit: Array, scale: Array) -> Array:
        half = len(self.names) / 2
        area = 2 * math.pi**half / math.gamma(half) * self.radius**self.dimension
        return area * np.linalg.norm(self._directions(unit) * scale, axis=1) / scale.prod()

    def cut(self, name: str, value: float, touch: float) -> list[list[Piece]]:
        column = self.names.index(name)
        offset, plane = abs(value - self.centre[column]), Dot([name], [value])
        names, centre = [n for n in self.names if n != name], np.delete(self.centre, column)
        if offset >= self.radius - touch:
            return [[plane, Dot(names, centre)]] if offset <= self.radius + touch else []
        radius = math.sqrt(self.radius**2 - offset**2)
        return [[plane, piece] for piece in surface(names, centre, radius)]


class Scatter(Piece):
    """Given points that stand for a set of some dimension, each for `share` of its measure."""

    parameters = 1

    def __init__(self, names: Sequence[str], points: Array, dimension: int, share: float) -> None:
        self.names, self.points, self.steps = tuple(names), points, len(points)
        self.dimension, self.share = dimension, share

    def place(self, unit: Array) -> Array:
        return self.points.take(step_of(unit, self.steps), 0)

    def density(self, unit: Array, scale: Array) -> float:
        return self.share * self.steps

    def cut(self, name: str, value: float, touch: float) -> list[list[Piece]]:
        points = self.points[np.abs(self.points[:, self.names.index(name)] - value) <= touch]
        spread = int((np.ptp(points, axis=0) > touch).sum()) if len(points) else 0
        if not spread:
            return [[Dot(self.names, point)] for point in points[:1]]
        dimension = min(self.dimension, spread)
        share = self.share ** (dimension / self.dimension)
        return [[Scatter(self.names, points, dimension, share)]]


def step_of(unit: Array, steps: int) -> Array:
    return np.minimum((unit[:, 0] * steps).astype(int), steps - 1)


def surface(names: Sequence[str], centre: Array, radius: float) -> list[Piece]:
    if len(names) == 1:
        return [Dot(names, centre - radius), Dot(names, centre + radius)]
    return [Sphere(names, centre, radius)]


class Patch(NamedTuple):
    """The points of a product of pieces that pass every filter."""

    pieces: tuple[Piece, ...]
    filters: tuple[Filter, ...] = ()

    @property
    def dimension(self) -> int:
        return sum(piece.dimension for piece in self.pieces)

    @property
    def steps(self) -> list[int]:
        """For each parameter."""
        return [1 if k else piece.steps for piece in self.pieces for k in range(piece.parameters)]

    def _shares(self, unit: Array) -> list[tuple[Piece, Array]]:
        ends = np.cumsum([piece.parameters for piece in self.pieces])
        return list(zip(self.pieces, np.split(unit, ends[:-1], axis=1), strict=True))

    def place(self, unit: Array) -> Columns:
        columns: Columns = {}
        for piece, share in self._shares(unit):
            columns.update(zip(piece.names, piece.place(share).T, strict=True))
        return columns

    def density(self, unit: Array, axes: Axes) -> Array:
        density = np.ones(len(unit))
        for piece, share in self._shares(unit):
            density *= piece.density(share, np.array([axes[n].half_width for n in piece.names]))
        return density

    def passes(self, columns: Columns) -> Array:
        passed = np.ones(len(next(iter(columns.values()))), bool)
        for test in self.filters:
            passed &= test.passes(columns)
        return passed

    def filtered(self, *filters: Filter) -> Patch:
        return Patch(self.pieces, self.filters + filters)

    def cut(self, name: str, value: float, touch: float) -> list[Patch]:
        i = next(i for i, piece in enumerate(self.pieces) if name in piece.names)
        return [
            Patch((*self.pieces[:i], *pieces, *self.pieces[i + 1 :]), self.filters)
            for pieces in self.pieces[i].cut(name, value, touch)
        ]


def block(axes: Axes) -> Patch:
    return Patch(tuple(Span(name, axis) for name, axis in axes.items()))


def products(firsts: Sequence[Patch], seconds: Sequence[Patch]) -> list[Patch]:
    return [Patch(a.pieces + b.pieces, a.filters + b.filters) for a in firsts for b in seconds]


def stacked(columns: Columns, names: Sequence[str]) -> Array:
    return np.stack([columns[name] for name in names], -1)
