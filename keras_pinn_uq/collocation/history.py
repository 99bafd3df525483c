"""The windows that a march has accepted."""

import bisect
import itertools

import numpy as np

from ..core.arrays import Array
from ..core.basis import legendre
from ..core.spline import Spline
from .mesh import Mesh
from .window import Rule, Window


class History:
    """Each window keeps the mesh that it was solved on. Later meshes refine earlier ones."""

    def __init__(self, rule: Rule, start: float) -> None:
        self.rule, self.breaks = rule, [start]
        self.windows: list[tuple[Mesh, Array]] = []

    def append(self, end: float, mesh: Mesh, coefficients: Array) -> None:
        self.breaks.append(end)
        self.windows.append((mesh, coefficients))

    def at(self, mesh: Mesh, times: Array, order: int) -> Array:
        """`(mesh rows, columns, times)`."""
        last = len(self.windows)
        places = [bisect.bisect_right(self.breaks, time, 1, last) - 1 for time in times.tolist()]
        for place in set(places):
            self.windows[place] = mesh, mesh.taken_from(*self.windows[place])
        starts, ends = np.array([self.breaks[place : place + 2] for place in places]).T
        halves = (ends - starts) / 2
        table = self.rule.values(np.clip((times - starts) / halves - 1, -1, 1), order)
        pairs = zip(places, table / halves[:, None] ** order, strict=True)
        return np.stack([self.windows[place][1] @ row for place, row in pairs], -1)

    def spline(self, mesh: Mesh) -> Spline:
        time = mesh.setting.scheme.time
        assert time is not None
        terms = self.rule.degree + 1
        pieces = [
            own.spread(np.stack([each[..., :terms] for _, each in group], 2), mesh.common)
            for own, group in itertools.groupby(self.windows, lambda window: window[0])
        ]
        breaks, whole = _directed(np.array(self.breaks), np.concatenate(pieces, -2), time[1])
        whole = np.moveaxis(whole.reshape(*whole.shape[:-2], -1), -1, time[0])
        bases = list(mesh.common)
        bases.insert(time[0], legendre(breaks, self.rule.degree))
        return Spline(tuple(bases), whole)


class Guide:
    """An earlier solution, as the guess in each window."""

    def __init__(self, spline: Spline, mesh: Mesh, rule: Rule) -> None:
        assert mesh.setting.scheme.time is not None
        (axis, sign), self.rule = mesh.setting.scheme.time, rule
        bases = list(spline.bases)
        line, whole = bases.pop(axis), np.moveaxis(spline.coefficients[..., 0], axis, -1)
        whole = (
            legendre(line.breaks, rule.degree).projected(line, whole, -1)
            if (line.degree != rule.degree or not line.shared)
            else whole
        )
        whole = whole.reshape(*whole.shape[:-1], -1, rule.degree + 1)
        self.breaks, whole = _directed(line.breaks, whole, sign)
        self.mesh = mesh
        self.coefficients = mesh.gathered([bases] * whole.shape[-3], np.unstack(whole, axis=-3))

    def guess(self, mesh: Mesh, window: Window) -> Array:
        """For a window that lies within one of the earlier ones."""
        place = np.searchsorted(self.breaks, window.start + window.half) - 1
        low, high = self.breaks[place : place + 2]
        part = 2 * (np.array([window.start, window.end]) - low) / (high - low) - 1
        return mesh.taken_from(self.mesh, self.coefficients[:, place] @ self.rule.restricted(*part))


def _directed(breaks: Array, coefficients: Array, sign: int) -> tuple[Array, Array]:
    """From the axis's direction to the march's, or back. The last axes are windows and terms."""
    if sign > 0:
        return breaks, coefficients
    return -breaks[::-1], coefficients[..., ::-1, :] * (-1.0) ** np.arange(coefficients.shape[-1])
