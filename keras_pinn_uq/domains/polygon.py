"""A plane region with straight sides."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from ..core.arrays import Array, Name, Tensor, as_numbers
from ..core.axis import Axis
from .corners import cross
from .domain import Domain, names_of
from .ops import count, in_blocks, library
from .patches import Patch, Sides

MAX_VERTICES = 2000


class Polygon(Domain):
    """A plane region with straight sides. It may be concave.

    Args:
        coordinates: two symbols or names.
        vertices: `(N, 2)`, in order round the outline, either way.

    Example:
        >>> triangle = pq.Polygon(("x", "y"), [(0, 0), (1, 0), (0, 1)])
        >>> triangle.contains([[0.2, 0.2], [0.8, 0.8]]).tolist()
        [True, False]
    """

    def __init__(self, coordinates: Sequence[Name], vertices: ArrayLike) -> None:
        if not isinstance(coordinates, list | tuple) or len(coordinates) != 2:
            raise TypeError(f"Expected two coordinates, such as (x, y). Received: {coordinates!r}")
        self.symbols = tuple(coordinates)
        self.vertices = ring = _ring(as_numbers(vertices, "A polygon's vertices"))
        ends = zip(names_of(coordinates), ring.min(0), ring.max(0), strict=True)
        self.axes = {name: Axis(low, high) for name, low, high in ends}
        self.spans = np.roll(ring, -1, 0) - ring
        self.outward = self.spans[:, ::-1] * [1, -1] / np.hypot(*self.spans.T)[:, None]

    def arguments(self) -> tuple[object, ...]:
        return self.names, self.vertices

    @property
    def measure(self) -> float:
        return _area(self.vertices) / float(self.scale.prod())

    def _squares(self, points: Tensor, scale: Array) -> Tensor:
        """Squared distances from each side to each point: `(sides, N)`."""
        x, y = ((points[None, :, i] - self.vertices[:, i, None]) / scale[i] for i in (0, 1))
        run, rise = (self.spans / scale).T[:, :, None]
        along = library(points).clip((x * run + y * rise) / (run**2 + rise**2), 0.0, 1.0)
        x, y = x - along * run, y - along * rise
        return x * x + y * y

    def level(self, points: Tensor, scale: Array) -> Tensor:
        xp = library(points)
        (x0, y0), (run, rise) = self.vertices.T[:, :, None], self.spans.T[:, :, None]
        lean = run / np.where(rise == 0, 1, rise)

        def signed(block: Tensor) -> Tensor:
            x, y = block[None, :, 0], block[None, :, 1]
            crossed = ((y < y0) ^ (y < np.roll(y0, -1))) & (x - x0 < (y - y0) * lean)
            distance = xp.sqrt(xp.maximum(xp.min(self._squares(block, scale), 0), 1e-200))
            return xp.where(count(crossed) % 2 > 0, -distance, distance)

        return in_blocks(signed, points, len(self.vertices))

    def normal(self, points: Tensor, scale: Array) -> Tensor:
        xp = library(points)
        side = in_blocks(lambda b: xp.argmin(self._squares(b, scale), 0), points, len(self.spans))
        return xp.take(self.outward, side, 0)

    def sides(self) -> Array:
        return np.stack([self.vertices, np.roll(self.vertices, -1, 0)], 1)

    def boundary(self) -> list[Patch]:
        return [Patch((Sides(self.names, self.vertices, np.roll(self.vertices, -1, 0)),))]


def _area(ring: Array) -> float:
    offsets = ring - ring[0]
    return float(cross(offsets, np.roll(offsets, -1, 0)).sum() / 2)


def _ring(vertices: Array) -> Array:
    """Checked vertices, anticlockwise, none repeated."""
    if vertices.ndim != 2 or vertices.shape[1] != 2 or not np.isfinite(vertices).all():
        raise ValueError(f"Vertices must be finite (x, y) pairs. Received shape: {vertices.shape}")
    if len(vertices) > MAX_VERTICES + 1:  # the first may be repeated at the end
        raise ValueError(f"{len(vertices)} vertices are past the limit of {MAX_VERTICES}.")
    size = np.ptp(vertices, axis=0) if len(vertices) else np.zeros(2)
    ring = vertices[(np.abs(vertices - np.roll(vertices, -1, 0)) > 1e-12 * size).any(1)]
    if len(ring) < 3 or not size.all():
        raise ValueError("A polygon needs at least 3 vertices that are not on one line.")
    unit = (ring - ring[0]) / size
    ends = np.roll(unit, -1, 0)
    for i, (start, end) in enumerate(zip(unit, ends, strict=True)):
        others = slice(i + 2, len(ring) - (i == 0))
        span, onward = end - start, ends[(i + 1) % len(ring)] - end
        folds = abs(cross(span, onward)) <= 1e-14 and span @ onward < 0
        if folds or _meet(start, end, unit[others], ends[others]).any():
            raise ValueError(
                f"The polygon crosses or touches itself on the side from {ring[i].tolist()}. List "
                "the vertices in order round the outline, and subtract any holes."
            )
    return ring if _area(ring) > 0 else ring[::-1].copy()


def _meet(start: Array, end: Array, starts: Array, ends: Array) -> Array:
    span, spans = end - start, ends - starts
    astride = cross(span, starts - start) * cross(span, ends - start) <= 0
    astride &= cross(spans, start - starts) * cross(spans, end - starts) <= 0
    lows, highs = np.minimum(starts, ends), np.maximum(starts, ends)
    return astride & ((lows <= np.maximum(start, end)) & (highs >= np.minimum(start, end))).all(1)
