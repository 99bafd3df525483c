"""A product of ranges."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from ..arrays import Array, Tensor
from ..expressions import name_of
from .axis import Axis
from .domain import Corner, Domain
from .quasi_random import quasi_random


class Box(Domain):
    """`Box({x: (0, 1), t: Axis(1e-3, 10, log=True)})`; the mapping's order is the coordinates'."""

    def __init__(self, axes: Mapping[Any, Axis | tuple[float, float]]) -> None:
        if not isinstance(axes, Mapping) or not axes:
            raise TypeError(f"Expected a mapping such as {{x: (0, 1)}}. Received: {axes!r}")
        self.symbols = tuple(axes)
        self.axes = {}
        for key, axis in axes.items():
            name = name_of(key)
            if name in self.axes:
                raise ValueError(f"Two different coordinates are both named '{name}'.")
            try:
                self.axes[name] = axis if isinstance(axis, Axis) else Axis(*_ends(axis))
            except (TypeError, ValueError) as error:
                raise ValueError(f"Coordinate '{name}': {error}") from None

    def arguments(self) -> tuple[Any, ...]:
        return (self.axes,)

    @property
    def measure(self) -> float:
        return 2.0**self.dimension

    def sample(self, count: int, rng: np.random.Generator) -> Array:
        return self.from_unit(2 * quasi_random(count, self.dimension, rng) - 1)

    def distance(self, points: Tensor) -> Tensor:
        bounded = [not axis.periodic for axis in self.axes.values()]
        beyond = tf.abs(self.to_unit(points)) - 1
        return tf.reduce_max(tf.where(bounded, beyond, tf.constant(-1, "float64")), axis=1)

    def corners(self) -> list[Corner]:
        if self.dimension != 2 or any(axis.periodic for axis in self.axes.values()):
            return []
        x, y = self.axes.values()
        ring = np.array([[x.low, y.low], [x.high, y.low], [x.high, y.high], [x.low, y.high]])
        return [Corner(ring[i], ring[[(i + 1) % 4, i - 1]] - ring[i]) for i in range(4)]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Box) and list(self.axes.items()) == list(other.axes.items())

    def __hash__(self) -> int:
        return hash(self.names)


def _ends(pair: Any) -> tuple[Any, Any]:
    if np.shape(pair) != (2,):
        raise ValueError(f"expected (low, high) or an Axis. Received: {pair!r}")
    return pair[0], pair[1]
