"""Where the straight edges of a plane domain meet."""

import itertools
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ..core.arrays import Array
from .cover import distinct

if TYPE_CHECKING:
    from .domain import Domain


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


def cross(first: Array, second: Array) -> Array:
    return first[..., 0] * second[..., 1] - first[..., 1] * second[..., 0]


def find_corners(domain: Domain) -> list[Corner]:
    """Try each end and crossing of the shapes' sides, and keep the rays that bound the domain."""
    sides, scale, touch = domain.sides(), domain.scale, domain.touch
    if not len(sides):
        return []
    starts, spans = sides[:, 0], sides[:, 1] - sides[:, 0]
    points = distinct(np.vstack([*sides, *_crossings(starts, spans, scale)]), domain.axes)
    sizes = np.linalg.norm(spans / scale, axis=1)
    tangents = spans / scale / sizes[:, None]
    rays: list[list[Array]] = [[] for _ in points]
    for start, tangent, size in zip(starts, tangents, sizes, strict=True):
        offsets = (points - start) / scale
        along = offsets @ tangent
        on = (np.abs(cross(offsets, tangent)) <= touch) & (
            abs(along - size / 2) <= size / 2 + touch
        )
        order = np.flatnonzero(on)[np.argsort(along[on])]
        for a, b in itertools.pairwise(order):
            if along[b] - along[a] > touch:
                rays[a].append(points[b] - points[a])
                rays[b].append(points[a] - points[b])
    left = np.flatnonzero(np.abs(domain.level(points, scale)) <= touch)
    return [c for i in left if rays[i] for c in _at(domain, points[i], np.array(rays[i]))]


def _crossings(starts: Array, spans: Array, scale: Array) -> Iterator[Array]:
    for i, (start, span) in enumerate(zip(starts, spans, strict=True)):
        turns = cross(span, spans[:i])
        slanted = np.abs(turns) > 1e-18 * scale.prod()
        offsets, others, turns = starts[:i][slanted] - start, spans[:i][slanted], turns[slanted]
        own, other = cross(offsets, others) / turns, cross(offsets, span) / turns
        yield start + own[(own > 0) & (own < 1) & (other > 0) & (other < 1), None] * span


def _at(domain: Domain, point: Array, rays: Array) -> Iterator[Corner]:
    scale = domain.scale
    rays = rays[np.argsort(np.arctan2(rays[:, 1], rays[:, 0]))]
    sizes = np.linalg.norm(rays / scale, axis=1, keepdims=True)
    tangents = rays / scale / sizes
    ahead = np.minimum(1e4 * domain.touch, sizes / 2) * tangents
    aside = domain.touch * tangents[:, ::-1] * [-1, 1]
    left, right = (domain.level(point + (ahead + s * aside) * scale, scale) < 0 for s in (1, -1))
    bounding = np.flatnonzero(left != right)
    for first, second in zip(bounding, np.roll(bounding, -1), strict=True):
        if left[first] and right[second] and abs(cross(tangents[first], tangents[second])) > 1e-9:
            yield Corner(point, rays[[first, second]])
