"""Parts of a domain on which a term holds."""

import functools
import inspect
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, ClassVar

import numpy as np
import sympy as sp
from sympy.logic.boolalg import Boolean

from ..core.arrays import Array, Name, as_number
from ..core.axis import ROUNDING
from ..expressions import atoms_of, lower, name_of
from .cover import Cover, distinct, interleave, share_out
from .filters import ConditionFilter
from .patches import Patch

if TYPE_CHECKING:
    from .domain import Domain

MAX_LEVELS = 20  # of regions and shapes built from one another


class Region(ABC):
    """A set of points of `domain`. Regions built from equal arguments are equal."""

    domain: Domain
    levels = 1
    KINDS: ClassVar[dict[str, type[Region]]] = {}  # all that a file may name

    def __init_subclass__(cls) -> None:
        if cls.__module__.startswith(__package__) and not inspect.isabstract(cls):
            Region.KINDS[cls.__name__] = cls

    @abstractmethod
    def arguments(self) -> tuple[object, ...]:
        """Those with which the class builds this region again."""

    @abstractmethod
    def contains(self, points: Array) -> Array:
        """Whether each of `(N, d)` points belongs to the region."""

    def patches(self) -> list[Patch]:
        """The region taken apart, from which its measure, samples and sections follow."""
        raise TypeError(f"A {type(self).__name__} cannot be divided further.")

    @functools.cached_property
    def cover(self) -> Cover:
        return Cover(self.patches(), self.domain.axes)

    @property
    def dimension(self) -> int:
        """0 for points, 1 for curves, and so on."""
        return self.cover.dimension

    @property
    def measure(self) -> float:
        """Count, length, area or volume, with every axis mapped to [-1, 1]."""
        return self.cover.measure

    def sample(self, count: int, rng: np.random.Generator) -> Array:
        """Exactly `count` points, `(N, d)`, of which any leading run is evenly spread.

        A region of dimension 0 gives each of its points once.
        """
        return self.cover.sample(count, rng)

    def near(self, points: Array, radius: float, rng: np.random.Generator) -> Array:
        """Points of the region within about `radius` half-axes of its `points`, or others."""
        return self.sample(len(points), rng)

    def at(self, coordinate: Name, value: float) -> Region:
        """The face, or inner section, on which `coordinate` equals `value`."""
        return Section(self, {name_of(coordinate): value})

    def where(self, condition: Boolean) -> Region:
        """The part on which a SymPy relation in the coordinates holds, such as `y > 0.5`."""
        if isinstance(condition, bool | np.bool_):
            raise TypeError(
                f"`where` needs a relation such as y > 0.5, but received {condition}. For "
                "equality use `.at(y, 0.5)`: Python's == compares the symbols themselves."
            )
        return Where(self, lower(condition))

    def __or__(self, other: Region) -> Region:
        return RegionUnion((self, self._sibling(other)))

    def __and__(self, other: Region) -> Region:
        for first, second in ((self, self._sibling(other)), (other, self)):
            if second == self.domain:
                return first
            if isinstance(second, Section):
                return Section(first & second.region, second.fixed)
            if isinstance(second, Where):
                return Where(first & second.region, second.condition)
        if other == self:
            return self
        raise TypeError("One side of & must be made from the domain by `at` and `where` alone.")

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, Region) and self._key == other._key)

    def __hash__(self) -> int:
        return hash(self.domain.names)

    @functools.cached_property
    def _key(self) -> object:
        return type(self), _frozen(self.arguments())

    def _sibling(self, other: object) -> Region:
        if not isinstance(other, Region) or other.domain != self.domain:
            raise TypeError(f"Expected a region of the same domain. Received: {other!r}")
        return other

    def _build_on(self, parts: Sequence[Region]) -> None:
        if not parts or not all(isinstance(part, Region) for part in parts):
            raise TypeError(f"Expected regions. Received: {parts!r}")
        self.levels = 1 + max(part.levels for part in parts)
        if self.levels > MAX_LEVELS:
            raise ValueError(f"The region is nested past the limit of {MAX_LEVELS} levels.")

    def _mended(self, points: Array, rng: np.random.Generator) -> Array:
        """Replace the points that have left the region by fresh ones."""
        lost = ~self.contains(points)
        if lost.any():
            points[lost] = self.sample(int(lost.sum()), rng)
        return points


class Section(Region):
    """The points of a region at which some coordinates have fixed values."""

    def __init__(self, region: Region, fixed: dict[str, float]) -> None:
        self._build_on([region])
        self.region, self.domain, self.fixed = region, region.domain, {}
        axes = self.domain.axes
        for name, value in fixed.items():
            if name not in axes:
                raise ValueError(f"'{name}' is not a coordinate. The domain has: {list(axes)}")
            self.fixed[name] = value = as_number(value, f"The value of '{name}'")
            if abs(axes[name].to_unit(np.array(value))) > 1 + ROUNDING:
                raise ValueError(f"{name} = {value:.10g} is outside the range {axes[name]}.")
        if not self.measure:
            place = ", ".join(f"{name} = {value:.10g}" for name, value in self.fixed.items())
            raise ValueError(f"No point of the region has {place}.")

    def arguments(self) -> tuple[object, ...]:
        return self.region, self.fixed

    def patches(self) -> list[Patch]:
        patches = self.region.patches()
        for name, value in self.fixed.items():
            axis = self.domain.axes[name]
            touch = self.domain.touch * axis.half_width * (value if axis.log else 1)
            patches = [part for patch in patches for part in patch.cut(name, value, touch)]
        return patches

    def sample(self, count: int, rng: np.random.Generator) -> Array:
        if self.region is self.domain and self.domain.fills_axes:
            points = self.domain.sample(count if self.dimension else 1, rng)
        else:
            points = super().sample(count, rng)
        for name, value in self.fixed.items():
            points[:, self.domain.names.index(name)] = value
        return points

    def contains(self, points: Array) -> Array:
        inside = self.region.contains(points)
        for name, value in self.fixed.items():
            axis, column = self.domain.axes[name], points[:, self.domain.names.index(name)]
            inside &= np.abs(axis.to_unit(column) - axis.to_unit(np.array(value))) < 1e-9
        return inside


class Planes(Region):
    """The sections of a box at several values of one coordinate, across which a flux is matched."""

    def __init__(self, domain: Domain, name: str, values: Array) -> None:
        self._build_on([domain])
        self.domain, self.name, self.values = domain, name, np.asarray(values, float)

    def arguments(self) -> tuple[object, ...]:
        return self.domain, self.name, self.values

    def patches(self) -> list[Patch]:
        (whole,) = self.domain.patches()
        return [part for value in self.values for part in whole.cut(self.name, value, 0)]

    def contains(self, points: Array) -> Array:
        return np.isin(points[:, self.domain.names.index(self.name)], self.values)


class Where(Region):
    """The points of a region at which `condition`, which is lowered already, holds."""

    def __init__(self, region: Region, condition: sp.Basic) -> None:
        self._build_on([region])
        self.region, self.domain, self.condition = region, region.domain, condition
        if not isinstance(condition, Boolean) or isinstance(condition, sp.Expr):
            raise TypeError(f"`where` needs a relation such as y > 0.5. Received: {condition}")
        used = {part.name for part in (*condition.free_symbols, *atoms_of(condition))}
        if strangers := sorted(used - set(self.domain.axes)):
            raise ValueError(
                f"`where` may use only the coordinates {list(self.domain.axes)}, not {strangers}."
            )
        self.filter = ConditionFilter(condition)
        if not self.measure:
            raise ValueError(
                f"The condition {condition} selects nothing, or a part too thin to find. For a "
                "face or a section, use `.at(coordinate, value)`."
            )

    def arguments(self) -> tuple[object, ...]:
        return self.region, self.condition

    def patches(self) -> list[Patch]:
        return [patch.filtered(self.filter) for patch in self.region.patches()]

    def contains(self, points: Array) -> Array:
        columns = dict(zip(self.domain.axes, np.asarray(points, float).T, strict=True))
        return self.region.contains(points) & self.filter.passes(columns)

    def near(self, points: Array, radius: float, rng: np.random.Generator) -> Array:
        return self._mended(self.region.near(points, radius, rng), rng)


class Edge(Region):
    """The domain's boundary, or as much of it as lies on the boundary of `part`."""

    def __init__(self, domain: Domain, part: Domain | None = None) -> None:
        self._build_on([domain] if part is None else [domain, part])
        self.domain, self.part = domain, part
        if part is not None and (part.domain is not part or set(part.axes) - set(domain.axes)):
            raise ValueError(
                f"`edge` takes a shape in the coordinates {list(domain.axes)}, such as one that "
                f"the domain was built from. Received: a {type(part).__name__} in "
                f"{list(part.domain.axes)}"
            )
        if not self.measure:
            raise ValueError(
                "The domain has no boundary: its axes are periodic."
                if part is None
                else f"No part of the domain's boundary lies on that {type(part).__name__}'s."
            )

    def arguments(self) -> tuple[object, ...]:
        return self.domain, self.part

    def patches(self) -> list[Patch]:
        return self.domain.edge_patches(self.part)

    def contains(self, points: Array) -> Array:
        return self.domain.on_edge(np.asarray(points, float), self.part)


class RegionUnion(Region):
    def __init__(self, parts: Sequence[Region]) -> None:
        flat = [p for part in parts for p in (part.parts if type(part) is RegionUnion else [part])]
        self._build_on(flat)
        self.domain = flat[0].domain
        self.parts: tuple[Region, ...] = tuple(dict.fromkeys(map(self._sibling, flat)))

    def arguments(self) -> tuple[object, ...]:
        return (self.parts,)

    def patches(self) -> list[Patch]:
        return [patch for part in self.parts for patch in part.patches()]

    @property
    def dimension(self) -> int:
        return max(part.dimension for part in self.parts)

    @property
    def measure(self) -> float:
        return sum(part.measure for part in self.parts)

    def sample(self, count: int, rng: np.random.Generator) -> Array:
        dots = [part.sample(1, rng) for part in self.parts if not part.dimension]
        if not self.dimension:
            return distinct(np.vstack(dots), self.domain.axes)
        parts = [part for part in self.parts if part.dimension]
        left = max(count - sum(map(len, dots)), 0)
        counts = np.array(share_out(left, [part.measure for part in parts]))
        for starved in np.flatnonzero(counts == 0):  # however small, each part was asked for
            counts[counts.argmax()] -= counts.max() > 1
            counts[starved] = 1
        groups = [part.sample(int(n), rng) for part, n in zip(parts, counts, strict=True)]
        return interleave(groups + dots)[:count]

    def contains(self, points: Array) -> Array:
        return np.any([part.contains(points) for part in self.parts], axis=0)


def _frozen(value: object) -> object:
    if isinstance(value, np.ndarray):
        return value.shape, value.tobytes()
    if isinstance(value, dict):
        return _frozen(list(value.items()))
    return tuple(map(_frozen, value)) if isinstance(value, list | tuple) else value
