"""What every domain offers."""

import functools
from abc import abstractmethod
from collections.abc import Callable, Iterable
from typing import Any, cast

import numpy as np
import tensorflow as tf

from ..core.arrays import Array, Name, Tensor
from ..core.axis import ROUNDING, Axis
from ..expressions import name_of
from .corners import Corner, find_corners
from .filters import ShapeFilter
from .ops import library
from .patches import Patch, block, products
from .regions import Edge, Region

SLIVER = 1e-7  # a smaller share of a boundary is where it crosses another, not a part of that


class Domain(Region):
    """The set on which fields are defined. `axes` is its bounding box, in coordinate order."""

    axes: dict[str, Axis]
    symbols: tuple[Name, ...]
    fills_axes = False
    exact = True  # whether `level` is, so that the domain can be combined with others

    @property
    def domain(self) -> Domain:  # type: ignore[override]
        return self

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self.axes)

    @property
    def dimension(self) -> int:
        return len(self.axes)

    @functools.cached_property
    def scale(self) -> Array:
        return np.array([axis.half_width for axis in self.axes.values()])

    @functools.cached_property
    def touch(self) -> float:
        """Within this many half-axes, a point is on a boundary. It grows far from the origin."""
        sizes = [1 if a.log else max(abs(a.low), abs(a.high)) for a in self.axes.values()]
        return float(1e-9 + 1e-15 * np.max(sizes / self.scale))

    @abstractmethod
    def level(self, points: Tensor, scale: Array) -> Tensor:
        """The signed distance, or less, once coordinates are divided by `scale`; negative inside.

        Like `normal`, it takes an array or a tensor, and returns the same kind.
        """

    @abstractmethod
    def normal(self, points: Tensor, scale: Array) -> Tensor:
        """The unit outward normal, in physical units, of the boundary that is nearest."""

    @abstractmethod
    def boundary(self) -> list[Patch]:
        """The whole of it, with no part twice."""

    def distance(self, points: Tensor) -> Tensor:
        """How far `(N, d)` points lie outside, in half-axes; at most 0 inside. TensorFlow ops."""
        return self.rounded_level(tf.convert_to_tensor(points, "float64"), ROUNDING)

    def normals(self, points: Tensor) -> Tensor:
        """Unit outward normals at `(N, d)` boundary points; finite anywhere. TensorFlow ops."""
        return self.normal(tf.convert_to_tensor(points, "float64"), self.scale)

    def rounded_level(self, points: Tensor, rounding: float) -> Tensor:
        """`level` in half-axes, but within `rounding` of 0 only on the true boundary."""
        return self.level(points, self.scale)

    def outside(self, points: Tensor) -> Tensor:
        """`distance`, but 0 for a point that is inside to within rounding."""
        distance = self.distance(tf.convert_to_tensor(points, "float64"))
        return tf.where(distance <= ROUNDING, tf.zeros_like(distance), distance)

    def contains(self, points: Array) -> Array:
        points = np.asarray(points, float)
        finite = np.isfinite(points).all(1)
        level = self.rounded_level(np.where(finite[:, None], points, 1), ROUNDING)
        return finite & (level <= ROUNDING)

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
        return self._mended(moved, rng)

    def edge(self, part: Domain | None = None) -> Region:
        """The boundary, or the part of it that lies on the boundary of the shape `part`.

        For a shape times a `Box`, such as a span of time, the default is the shape's boundary.
        """
        return Edge(self, part)

    def patches(self) -> list[Patch]:
        return [block(self.axes).filtered(ShapeFilter(self, self.holds))]

    def edge_patches(self, part: Domain | None) -> list[Patch]:
        if part is None or part == self:
            return self.boundary()
        rest = block({name: axis for name, axis in self.axes.items() if name not in part.axes})
        test = ShapeFilter(self, self.touches, SLIVER)
        return [patch.filtered(test) for patch in products(part.boundary(), [rest])]

    def on_edge(self, points: Array, part: Domain | None) -> Array:
        if part is None:
            return self.touches(points)
        on_part = part.touches(self.columns_of(part, points))
        return self.touches(points) & on_part

    def holds(self, points: Array) -> Array:
        """`contains`, with no allowance for float32."""
        return self.rounded_level(points, self.touch) <= self.touch

    def touches(self, points: Array) -> Array:
        return np.abs(self.rounded_level(points, self.touch)) <= self.touch

    def shapes(self) -> list[Domain]:
        """Those whose boundaries make up this one's."""
        return [self]

    def indices_of(self, part: Domain) -> list[int]:
        return [self.names.index(name) for name in part.axes]

    def columns_of(self, part: Domain, points: Tensor) -> Tensor:
        same = part.names == self.names
        return points if same else library(points).take(points, self.indices_of(part), 1)

    def level_of(self, part: Domain, points: Tensor, scale: Array | None = None) -> Tensor:
        """The level of a part, whose coordinates may be fewer or in another order."""
        scale = self.scale if scale is None else scale
        return part.level(self.columns_of(part, points), scale[self.indices_of(part)])

    def normal_of(self, part: Domain, points: Tensor, scale: Array) -> Tensor:
        indices = self.indices_of(part)
        normal = part.normal(self.columns_of(part, points), scale[indices])
        return normal @ np.eye(self.dimension)[indices]

    def sides(self) -> Array:
        """The straight segments `(n, 2, 2)` on which a plane domain's straight edges lie."""
        return np.empty((0, 2, 2))

    def corners(self) -> list[Corner]:
        """Of a plane domain: wherever two straight edges meet at an angle."""
        return list(self._corners)

    @functools.cached_property
    def _corners(self) -> list[Corner]:
        return find_corners(self) if self.dimension == 2 else []

    # The results are domains themselves, so their classes are looked up, not imported.
    def __or__(self, other: Region) -> Any:
        combined = isinstance(other, Domain)
        return self._joined("Union", other) if combined else super().__or__(other)

    def __and__(self, other: Region) -> Any:
        if isinstance(other, Domain):
            return self if other == self else self._joined("Intersection", other)
        return super().__and__(other)

    def __sub__(self, other: Domain) -> Domain:
        return self._joined("Difference", other)

    def __mul__(self, other: Domain) -> Domain:
        return self._joined("Product", other)

    def _joined(self, kind: str, other: Region) -> Domain:
        return cast("Callable[..., Domain]", Region.KINDS[kind])(self, other)

    def describe(self, point: Array) -> str:
        return ", ".join(f"{n} = {v:.10g}" for n, v in zip(self.axes, point, strict=False))


def names_of(keys: Iterable[Name]) -> tuple[str, ...]:
    names = tuple(map(name_of, keys))
    for name in names:
        if names.count(name) > 1:
            raise ValueError(f"Two different coordinates are both named '{name}'.")
    return names
