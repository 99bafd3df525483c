"""What every domain offers."""

from __future__ import annotations

from abc import abstractmethod
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from ..arrays import Array, Tensor, as_number
from ..expressions import name_of
from .axis import ROUNDING, Axis
from .regions import Region, Section


class Corner(NamedTuple):
    """Where two straight edges of a plane domain meet.

    The domain lies anticlockwise from the first of `edges`, which point away from the corner.
    """

    point: Array
    edges: Array

    @property
    def opening(self) -> float:
        first, second = np.arctan2(self.edges[:, 1], self.edges[:, 0])
        return float((second - first) % (2 * np.pi))

    @property
    def bisector(self) -> Array:
        angle = np.arctan2(self.edges[0, 1], self.edges[0, 0]) + self.opening / 2
        return np.array([np.cos(angle), np.sin(angle)])


class Domain(Region):
    """The set on which fields are defined. `axes` is its bounding box, in coordinate order."""

    axes: dict[str, Axis]
    symbols: tuple[Any, ...]

    @property
    def domain(self) -> Domain:  # type: ignore[override]
        return self

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self.axes)

    @property
    def dimension(self) -> int:
        return len(self.axes)

    @abstractmethod
    def distance(self, points: Tensor) -> Tensor:
        """How far `(N, d)` points lie outside, in half-axes; at most 0 inside. TensorFlow ops."""

    def outside(self, points: Tensor) -> Tensor:
        """`distance`, but 0 for a point that is inside to within rounding."""
        distance = self.distance(tf.convert_to_tensor(points, "float64"))
        return tf.where(distance <= ROUNDING, tf.zeros_like(distance), distance)

    def contains(self, points: Array) -> Array:
        return self.outside(points).numpy() == 0

    def to_unit(self, points: Tensor) -> Tensor:
        """Map `(N, d)` points, as an array or a tensor, to [-1, 1] on each axis."""
        columns = [axis.to_unit(points[:, i]) for i, axis in enumerate(self.axes.values())]
        return (tf if tf.is_tensor(points) else np).stack(columns, 1)

    def from_unit(self, unit: Array) -> Array:
        return np.stack([a.from_unit(unit[:, i]) for i, a in enumerate(self.axes.values())], 1)

    def near(self, points: Array, radius: float, rng: np.random.Generator) -> Array:
        radii = radius * 10 ** rng.uniform(-1, 0, (len(points), 1))
        unit = self.to_unit(points) + radii * rng.standard_normal(points.shape)
        moved = self.from_unit(np.where(np.abs(unit) > 1, 2 * np.sign(unit) - unit, unit))
        return np.where(self.contains(moved)[:, None], moved, points)

    def at(self, coordinate: Any, value: float) -> Region:
        """The face, or inner section, on which `coordinate` equals `value`."""
        name = name_of(coordinate)
        if name not in self.axes:
            raise ValueError(f"'{name}' is not a coordinate. The domain has: {list(self.axes)}")
        value = as_number(value, f"The value of '{name}'")
        if abs(self.axes[name].to_unit(np.array(value))) > 1 + ROUNDING:
            raise ValueError(f"{name} = {value:.10g} is outside the range {self.axes[name]}.")
        return Section(self, {name: value})

    def corners(self) -> list[Corner]:
        return []

    def describe(self, point: Array) -> str:
        return ", ".join(f"{n} = {v:.10g}" for n, v in zip(self.axes, point, strict=False))
