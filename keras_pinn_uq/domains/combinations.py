"""Unions, differences and intersections of domains."""

import functools
import itertools
from abc import abstractmethod

import numpy as np
import tensorflow as tf

from ..core.arrays import Array, Tensor
from ..core.axis import Axis
from ..core.quasi_random import quasi_random
from .domain import SLIVER, Domain
from .filters import ShapeFilter
from .ops import count, lengths, library
from .patches import Patch

MAX_SHAPES = 200


class Combination(Domain):
    """Operands have the same coordinates, in any order; the result has the first one's order."""

    def __init__(self, *operands: Domain) -> None:
        if len(operands) < 2 or not all(isinstance(operand, Domain) for operand in operands):
            kinds = [type(operand).__name__ for operand in operands]
            raise TypeError(f"Only shapes can be combined into a domain. Received: {kinds}")
        first = operands[0]
        # A chain such as plate - a - b - c stays one level deep.
        head = first.operands if isinstance(first, type(self)) else (first,)
        self.operands: tuple[Domain, ...] = (*head, *operands[1:])
        self._build_on(self.operands)
        self._shapes = [shape for operand in self.operands for shape in operand.shapes()]
        if sum(map(_size, self.operands)) > MAX_SHAPES:
            raise ValueError(f"The domain is past the limit of {MAX_SHAPES} shapes.")
        self._shapes = list(dict.fromkeys(self._shapes))
        for index, operand in enumerate(self.operands):
            _check(operand, first, periodic=isinstance(self, Difference) and not index)
        self.symbols = first.symbols
        self.axes = {n: self._axis([o.axes[n] for o in self.operands]) for n in first.axes}
        trial = self.from_unit(2 * quasi_random(64, self.dimension, np.random.default_rng(0)) - 1)
        if not (self.level(trial, self.scale) < -self.touch).any() and not self.measure:
            raise self._empty()

    @abstractmethod
    def _axis(self, axes: list[Axis]) -> Axis: ...

    @abstractmethod
    def _combine(self, levels: list[Tensor]) -> Tensor: ...

    def _empty(self) -> ValueError:
        return ValueError(f"The {type(self).__name__.lower()} of these shapes is empty.")

    def arguments(self) -> tuple[object, ...]:
        return self.operands

    def shapes(self) -> list[Domain]:
        return self._shapes

    def level(self, points: Tensor, scale: Array) -> Tensor:
        return self._combine([self.level_of(operand, points, scale) for operand in self.operands])

    def rounded_level(self, points: Tensor, rounding: float) -> Tensor:
        """Where two shapes' sides coincide, `level` is 0 even if both sides are in, or out."""
        xp, step = library(points), 10 * rounding
        level = self.level(points, self.scale)
        probes = step * self.scale * _directions(self.dimension)

        def probed(points: Tensor, level: Tensor) -> Tensor:
            touching = [xp.abs(self.level_of(s, points)) <= rounding for s in self._shapes]
            shared = (count(xp.stack(touching)) > 1) & (xp.abs(level) <= rounding)
            around = xp.reshape(points[None] + probes[:, None], (-1, self.dimension))
            inside = count(xp.reshape(self.level(around, self.scale), (len(probes), -1)) < 0)
            level = xp.where(shared & (inside < 1), np.float64(step), level)
            return xp.where(shared & (inside >= len(probes)), np.float64(-step), level)

        close = xp.abs(level) <= rounding
        if tf.is_tensor(points):
            found = tf.cond(tf.reduce_any(close), lambda: probed(points, level), lambda: level)
            return tf.reshape(found, tf.shape(level))
        if close.any():
            level[close] = probed(points[close], level[close])
        return level

    def normal(self, points: Tensor, scale: Array) -> Tensor:
        xp, (first, *others) = library(points), self._shapes
        gap = xp.abs(self.level_of(first, points, scale))
        normal = self.normal_of(first, points, scale)
        for shape in others:
            own = xp.abs(self.level_of(shape, points, scale))
            normal = xp.where((own < gap)[:, None], self.normal_of(shape, points, scale), normal)
            gap = xp.minimum(gap, own)
        # Looking to both sides finds the outside even where several shapes' sides coincide.
        step = normal * scale**2 * (10 * self.touch / lengths(normal * scale)[:, None])
        outward = self.level(points + step, scale) >= self.level(points - step, scale)
        return xp.where(outward[:, None], normal, -normal)

    def boundary(self) -> list[Patch]:
        patches = []
        for index, shape in enumerate(self._shapes):
            test = ShapeFilter(self, functools.partial(self._first_touches, index), SLIVER)
            patches += [patch.filtered(test) for patch in shape.boundary()]
        return patches

    def _first_touches(self, index: int, points: Array) -> Array:
        """On the boundary, and not on an earlier shape's, which has those points already."""
        found = self.touches(points)
        for shape in self._shapes[:index]:
            found &= np.abs(self.level_of(shape, points)) > self.touch
        return found

    def sides(self) -> Array:
        return np.vstack([s.sides()[:, :, np.argsort(self.indices_of(s))] for s in self._shapes])


class Union(Combination):
    def _axis(self, axes: list[Axis]) -> Axis:
        return Axis(min(axis.low for axis in axes), max(axis.high for axis in axes))

    def _combine(self, levels: list[Tensor]) -> Tensor:
        return functools.reduce(library(levels[0]).minimum, levels)


class Intersection(Combination):
    def _axis(self, axes: list[Axis]) -> Axis:
        low, high = max(axis.low for axis in axes), min(axis.high for axis in axes)
        if low >= high:
            raise self._empty()
        return Axis(low, high)

    def _combine(self, levels: list[Tensor]) -> Tensor:
        return functools.reduce(library(levels[0]).maximum, levels)


class Difference(Combination):
    """The first operand without any of the others."""

    def _axis(self, axes: list[Axis]) -> Axis:
        return axes[0]

    def _combine(self, levels: list[Tensor]) -> Tensor:
        maximum = library(levels[0]).maximum
        return functools.reduce(maximum, [-level for level in levels[1:]], levels[0])


def _size(domain: Domain) -> int:
    parts = [part for part in domain.arguments() if isinstance(part, Domain)]
    return sum(map(_size, parts)) or 1


def _check(operand: Domain, first: Domain, periodic: bool) -> None:
    if set(operand.axes) != set(first.axes):
        raise ValueError(
            f"Shapes to combine need the same coordinates. Received: {list(first.axes)} and "
            f"{list(operand.axes)}. To add coordinates, multiply: shape * Box(...)."
        )
    if not operand.exact:
        raise TypeError("A PointCloud cannot be combined with shapes; do that in the mesher.")
    for name, axis in operand.axes.items():
        if axis.log or (axis.periodic and not periodic):
            raise ValueError(
                f"Shapes cannot be combined along the {'log' if axis.log else 'periodic'} axis "
                f"'{name}'. Combine them first, and then multiply by that axis."
            )


@functools.cache
def _directions(dimension: int) -> Array:
    """All round a point, and askew, so that none runs along a side that people would draw."""
    if dimension == 2:
        angles = 0.1 + np.arange(12) * np.pi / 6
        return np.stack([np.cos(angles), np.sin(angles)], 1)
    signs = np.array(list(itertools.islice(itertools.product((-1, 1), repeat=dimension), 32)))
    return np.unique(np.vstack([signs, -signs]), axis=0) * 0.93 ** np.arange(dimension)
