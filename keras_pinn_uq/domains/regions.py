"""Parts of a domain on which a term holds."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from ..arrays import Array

if TYPE_CHECKING:
    from .domain import Domain


class Region(ABC):
    """A set of points of `domain`."""

    domain: Domain
    KINDS: ClassVar[dict[str, type[Region]]] = {}  # all that a file may name

    def __init_subclass__(cls) -> None:
        if cls.__module__.startswith(__package__):
            Region.KINDS[cls.__name__] = cls

    @abstractmethod
    def arguments(self) -> tuple[Any, ...]:
        """Those with which the class builds this region again."""

    @property
    @abstractmethod
    def dimension(self) -> int:
        """0 for points, 1 for curves, and so on."""

    @property
    @abstractmethod
    def measure(self) -> float:
        """Count, length, area or volume, with every axis mapped to [-1, 1]."""

    @abstractmethod
    def sample(self, count: int, rng: np.random.Generator) -> Array:
        """About `count` points, `(N, d)`, of which any leading run is evenly spread.

        A region of dimension 0 gives each of its points once.
        """

    @abstractmethod
    def contains(self, points: Array) -> Array:
        """Whether each of `(N, d)` points belongs to the region."""

    def near(self, points: Array, radius: float, rng: np.random.Generator) -> Array:
        """Points of the region within about `radius` half-axes of its `points`, or others."""
        return self.sample(len(points), rng)

    def __or__(self, other: Any) -> Region:
        if not isinstance(other, Region) or other.domain != self.domain:
            raise TypeError(f"Expected a region of the same domain. Received: {other!r}")
        return RegionUnion((self, other))


class Section(Region):
    """The points of a box at which some coordinates have fixed values."""

    def __init__(self, domain: Domain, fixed: dict[str, float]) -> None:
        self.domain, self.fixed = domain, fixed

    def arguments(self) -> tuple[Any, ...]:
        return self.domain, self.fixed

    @property
    def dimension(self) -> int:
        return len(self.domain.axes) - len(self.fixed)

    @property
    def measure(self) -> float:
        return 2.0**self.dimension

    def sample(self, count: int, rng: np.random.Generator) -> Array:
        points = self.domain.sample(count if self.dimension else 1, rng)
        for name, value in self.fixed.items():
            points[:, self.domain.names.index(name)] = value
        return points

    def contains(self, points: Array) -> Array:
        inside = self.domain.contains(points)
        for name, value in self.fixed.items():
            axis, column = self.domain.axes[name], points[:, self.domain.names.index(name)]
            inside &= np.abs(axis.to_unit(column) - axis.to_unit(np.array(value))) < 1e-9
        return inside


class RegionUnion(Region):
    def __init__(self, parts: tuple[Region, ...]) -> None:
        self.domain = parts[0].domain
        self.parts: tuple[Region, ...] = tuple(
            piece for part in parts for piece in getattr(part, "parts", (part,))
        )

    def arguments(self) -> tuple[Any, ...]:
        return (self.parts,)

    @property
    def dimension(self) -> int:
        return max(part.dimension for part in self.parts)

    @property
    def measure(self) -> float:
        return sum(part.measure for part in self.parts)

    def sample(self, count: int, rng: np.random.Generator) -> Array:
        shares = np.cumsum([0, *(part.measure for part in self.parts)]) / self.measure
        counts = np.maximum(np.diff(np.round(count * shares).astype(int)), 1)
        pieces = [part.sample(int(n), rng) for part, n in zip(self.parts, counts, strict=True)]
        progress = np.concatenate([np.arange(len(piece)) / len(piece) for piece in pieces])
        return np.vstack(pieces)[np.argsort(progress, kind="stable")]

    def contains(self, points: Array) -> Array:
        return np.any([part.contains(points) for part in self.parts], axis=0)
