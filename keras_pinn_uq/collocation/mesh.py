"""Cells in space: each field's B-splines on them, and the collocation points."""

import functools
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from ..analysis.interfaces import lowest_free_orders
from ..core.arrays import Array
from ..core.basis import Basis, b_splines, gauss, halved, legendre
from .setting import Knots, Setting, is_among
from .solution import MOST_BAND, MOST_CELLS

GAUSS_POINTS = 8  # in each cell of a lone axis
FIRST_CELLS = 8, 8, 6  # along each axis, by their number
AHEAD = 3  # cells
LEAST_POINTS = 2  # in a cell of smooth splines
NARROWEST = 2**14  # units in the last place; a cell or a window is not divided below that


@dataclass(frozen=True, eq=False)
class Mesh:
    """Coefficients have one row for each B-spline of each field in turn.

    With a `degree`, the splines are as smooth as the steps allow, and have about two points for
    each along an axis. With none, they are as smooth as the equations need, and have as many
    conditions and Gauss points as they have functions (de Boor and Swartz, 1973).
    """

    setting: Setting
    axes: Sequence[int]
    breaks: Sequence[Array]
    knots: Sequence[Knots]  # for all of the domain's axes
    degree: int | None

    @classmethod
    def over(
        cls,
        setting: Setting,
        knots: Sequence[Knots],
        axes: Sequence[int],
        breaks: Sequence[Array],
        degree: int | None,
    ) -> Mesh:
        """From `breaks`, or even ones if those are too few, with the knots put in."""
        found = []
        if degree is not None:
            degree += int(setting.scheme.orders[list(axes)].max(initial=2)) - 2
        for axis, own in zip(axes, breaks, strict=True):
            needed = np.union1d(knots[axis].steps, knots[axis].features)
            cells = FIRST_CELLS[len(setting.axes) - 1] * (1 + setting.may_hide_features(axis))
            if degree and setting.axes[axis].periodic:  # no B-spline may overlap itself
                cells = max(cells, degree + 2)
            own = own if len(own) > 2 else np.linspace(own[0], own[-1], cells + 1)
            # A break makes way for a new knot that would leave a sliver beside it.
            new, widths = needed[~np.isin(needed, own)], np.diff(own)
            near = np.minimum(widths[:-1], widths[1:]) / 4
            crowded = np.searchsorted(new, own[1:-1] - near) < np.searchsorted(
                new, own[1:-1] + near
            )
            found.append(np.union1d(own[~np.r_[False, crowded, False]], needed))
        return cls(setting, axes, found, knots, degree)

    def refined(self, marks: Sequence[Array | slice]) -> Mesh:
        return replace(self, breaks=[halved(b, m) for b, m in zip(self.breaks, marks, strict=True)])

    def widened(self, marks: Sequence[Array]) -> list[Array]:
        """With their neighbours that are no finer, into which a front is about to move."""
        found = []
        for own, widths in zip(marks, map(np.diff, self.breaks), strict=True):
            coarse = widths > 0.9 * widths[own].min(initial=np.inf)
            found.append(ndimage.binary_dilation(own, iterations=AHEAD) & coarse)
        return found

    def is_too_large(self, times: int, checking: bool) -> bool:
        """With so many unknowns in time for each row. A second solve has room for its halving."""
        if self.degree is None:
            return len(self.breaks[0]) > MOST_CELLS * (3 if checking else 1)
        longest = max(basis.size / (1 + basis.periodic) for basis in self.common)
        size = float(self.starts[-1] * times)
        return size * size * (self.degree + 1) / longest > MOST_BAND * (10 if checking else 1)

    def divisible(self, place: int) -> Array:
        breaks = self.breaks[place]
        return np.diff(breaks) > narrowest(np.maximum(abs(breaks[1:]), abs(breaks[:-1])), breaks)

    @functools.cached_property
    def _repeats(self) -> list[Array]:
        """For each axis, `(fields, breaks)`."""
        scheme, found = self.setting.scheme, []
        for axis, breaks in zip(self.axes, self.breaks, strict=True):
            degrees = self._degrees(axis)[:, None]
            jumping = is_among(breaks, self.knots[axis].inner) | (self.degree is None)
            jumping[[0, -1]] |= bool(len(self.knots[axis].inner))  # one may lie on a periodic seam
            lowest = np.where(jumping, scheme.orders[axis][:, None], degrees)  # derivative to jump
            for face in scheme.faces:
                if face.is_interface and axis in face.fixed:
                    at = np.abs(
                        breaks - self.setting.chart(axis, np.array(face.fixed[axis]))
                    ).argmin()
                    free = lowest_free_orders(scheme.problem, face.term, {scheme.names[axis]})
                    lowest[:, at] = np.minimum(
                        lowest[:, at], [free.get(f, 99) for f in scheme.fields]
                    )
            found.append(degrees + 1 - lowest)
        return found

    def _degrees(self, axis: int) -> Array:
        orders = self.setting.scheme.orders[axis]
        return orders + GAUSS_POINTS - 1 if self.degree is None else 0 * orders + self.degree

    @functools.cached_property
    def _basis(self) -> functools._lru_cache_wrapper[Basis]:
        breaks, periodic = self.breaks, [self.setting.axes[axis].periodic for axis in self.axes]

        @functools.cache
        def basis(place: int, degree: int, repeats: tuple[int, ...]) -> Basis:
            return b_splines(breaks[place], degree, np.array(repeats), periodic[place])

        return basis

    @functools.cached_property
    def bases(self) -> list[list[Basis]]:
        """For each field and axis. A field is constant along an axis that it lacks."""
        scheme = self.setting.scheme
        return [
            [
                self._basis(place, int(self._degrees(axis)[row]), (*self._repeats[place][row],))
                if scheme.names[axis] in scheme.problem.fields[field]
                else legendre(self.setting.ends(axis), 0)
                for place, axis in enumerate(self.axes)
            ]
            for row, field in enumerate(scheme.fields)
        ]

    @functools.cached_property
    def common(self) -> list[Basis]:
        """For each axis, a basis that holds every field's."""
        if self.degree is None:
            (axis,), (breaks,) = self.axes, self.breaks
            degree = int(self._degrees(axis).max())
            return [legendre(breaks, degree, self.setting.axes[axis].periodic)]
        return [self._basis(i, self.degree, (*own.max(0),)) for i, own in enumerate(self._repeats)]

    @functools.cached_property
    def starts(self) -> Array:
        """Of each field's rows, and lastly their number."""
        return np.cumsum([0, *(math.prod(basis.size for basis in own) for own in self.bases)])

    @functools.cached_property
    def owners(self) -> Array:
        """The field of each row."""
        return np.arange(len(self.bases)).repeat(np.diff(self.starts))

    @functools.cached_property
    def shares(self) -> Array:
        """Of the domain, for each row."""
        outer = functools.partial(functools.reduce, np.multiply.outer)
        return np.concatenate(
            [outer([b.shares for b in own], np.ones(())).ravel() for own in self.bases]
        )

    @functools.cached_property
    def places(self) -> Array:
        """An order of the rows in which neighbours are close: a periodic axis is folded in two."""
        keys = []
        for own in self.bases:
            positions = [(np.arange(basis.size) + 0.25) / basis.size for basis in own]
            positions = [
                np.minimum(p, 1 - p) if b.periodic else p
                for p, b in zip(positions, own, strict=True)
            ]
            grids = np.meshgrid(*positions, indexing="ij")
            keys.append(np.reshape(grids, (len(own), math.prod(b.size for b in own))))
        # The last key leads, and should be the axis across which the band is narrowest.
        axes = [self.setting.axes[axis] for axis in self.axes]
        order = np.argsort(
            [len(b) / (1 + a.periodic) for a, b in zip(axes, self.breaks, strict=True)]
        )
        return np.argsort(np.lexsort([self.owners, *np.hstack(keys)[order]]))

    def points(self, place: int) -> tuple[Array, Array, Array]:
        """Along one axis: the points, each one's share of the axis, and its cell."""
        breaks, repeats = self.breaks[place], self._repeats[place].max(0)
        counts = np.full(len(breaks) - 1, GAUSS_POINTS)
        if self.degree is not None:
            # B-splines are steep near a repeated knot. Unless their products are integrated well
            # there, the scheme loses its symmetry, and waves grow.
            periodic = self.setting.axes[self.axes[place]].periodic
            repeats[[0, -1]] = repeats[0] if periodic else self.degree + 1
            own = np.maximum(repeats[:-1], repeats[1:]) + 1
            taper, mode = (
                -np.abs(np.arange(-self.degree, self.degree + 1)),
                "wrap" if periodic else "nearest",
            )
            counts = ndimage.grey_dilation(own, structure=taper, mode=mode).clip(LEAST_POINTS)
        cells = np.arange(len(counts)).repeat(counts)
        nodes, weights = np.hstack([gauss(count) for count in counts.tolist()])
        halves = np.diff(breaks)[cells] / 2
        return breaks[cells] + halves * (1 + nodes), weights * halves / np.ptp(breaks), cells

    def split(self, coefficients: Array) -> list[Array]:
        """Each field's, with an axis for each of the mesh's."""
        pairs = zip(self.bases, itertools.pairwise(self.starts), strict=True)
        rest = coefficients.shape[1:]
        return [coefficients[i:j].reshape(*(b.size for b in own), *rest) for own, (i, j) in pairs]

    def gathered(self, sources: Sequence[Sequence[Basis]], fields: Sequence[Array]) -> Array:
        """This mesh's coefficients, from each field's in other bases."""
        found = [_projected(*each) for each in zip(self.bases, sources, fields, strict=True)]
        return np.concatenate([own.reshape(-1, *own.shape[len(self.axes) :]) for own in found])

    def taken_from(self, other: Mesh, coefficients: Array) -> Array:
        return (
            coefficients if other is self else self.gathered(other.bases, other.split(coefficients))
        )

    def spread(self, coefficients: Array, targets: Sequence[Basis]) -> Array:
        """`(*sizes of the targets, fields, ...)`."""
        pairs = zip(self.bases, self.split(coefficients), strict=True)
        return np.stack([_projected(targets, *pair) for pair in pairs], len(targets))


def _projected(targets: Sequence[Basis], sources: Sequence[Basis], coefficients: Array) -> Array:
    for axis, (target, source) in enumerate(zip(targets, sources, strict=True)):
        coefficients = target.projected(source, coefficients, axis)
    return coefficients


def narrowest(place: Array | float, ends: Array) -> Array:
    return NARROWEST * np.spacing(np.abs(place)) + 1e-20 * (ends[-1] - ends[0])
