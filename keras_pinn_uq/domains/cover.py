"""Sampling by cells that close in on a region, so that thin and tiny parts are not missed."""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..core.arrays import Array
from ..core.quasi_random import quasi_random
from .patches import Axes, Patch, stacked

ENOUGH_CELLS, MOST_CELLS = 1500, 30_000  # undecided ones, for ordinary and for thin regions
NARROWEST = 2.0**-40  # of a parameter's range
SURVEY = 2**15


class Cells(NamedTuple):
    """Boxes in a patch's parameters, neighbours side by side. `sure` ones pass as a whole."""

    lows: Array
    widths: Array
    sure: Array


class Cover:
    """The patches of the highest dimension that are not empty; there may be none."""

    def __init__(self, patches: Sequence[Patch], axes: Axes) -> None:
        self.names = tuple(axes)
        self.sheets: list[_Sheet] = []
        self.dimension, self.measure = 0, 0.0
        self.dots = np.empty((0, len(axes)))
        for dimension in sorted({patch.dimension for patch in patches} - {0}, reverse=True):
            sheets = [_Sheet(patch, axes) for patch in patches if patch.dimension == dimension]
            self.sheets = [sheet for sheet in sheets if sheet.measure]
            if self.sheets:
                self.dimension, self.measure = dimension, sum(s.measure for s in self.sheets)
                return
        placed = [(p, p.place(np.empty((1, 0)))) for p in patches if not p.dimension]
        dots = [stacked(columns, self.names) for p, columns in placed if p.passes(columns)[0]]
        if dots:
            self.dots = distinct(np.vstack(dots), axes)
            self.measure = float(len(self.dots))

    def sample(self, count: int, rng: np.random.Generator) -> Array:
        if not self.dimension:
            return self.dots.copy()
        counts = share_out(count, [sheet.measure for sheet in self.sheets], rng.random())
        return interleave([s.sample(n, rng) for s, n in zip(self.sheets, counts, strict=True)])


class _Sheet:
    """One patch, its cells, and the share of the points drawn from them that pass."""

    def __init__(self, patch: Patch, axes: Axes) -> None:
        self.patch, self.names = patch, tuple(axes)
        cells = _grid(patch)
        whole = _masses(patch, cells, axes).sum()
        self.cells = cells = _refine(patch, cells) if patch.filters else cells
        self.trusted = all(test.trusted for test in patch.filters)
        masses = _masses(patch, cells, axes)
        self.measure = float(masses[cells.sure].sum())
        if not cells.sure.all():
            unit = quasi_random(SURVEY, len(patch.steps), np.random.default_rng(0))
            unsure = masses * ~cells.sure
            hits = patch.passes(patch.place(_spread(unit, cells, np.cumsum(unsure))[0])).sum()
            self.measure += float(unsure.sum() * hits / SURVEY) if hits >= 8 else 0
        if self.measure <= whole * max((test.least for test in patch.filters), default=0):
            self.measure = 0
        self.totals = np.cumsum(masses)

    def sample(self, count: int, rng: np.random.Generator) -> Array:
        points = np.empty((0, len(self.names)))
        while len(points) < count:
            wanted = 1.02 * (count - len(points)) * self.totals[-1] / self.measure + 8
            unit = quasi_random(min(int(wanted), 2**20), len(self.patch.steps), rng)
            unit, cell = _spread(unit, self.cells, self.totals)
            columns = self.patch.place(unit)
            keep = self.cells.sure[cell] & self.trusted
            if not keep.all():
                doubtful = np.flatnonzero(~keep)
                keep[doubtful] = self.patch.passes({n: c[doubtful] for n, c in columns.items()})
            points = np.vstack([points, stacked(columns, self.names).compress(keep, 0)])
        return points[:count]


def share_out(count: int, measures: Sequence[float], offset: float = 0.5) -> list[int]:
    """Whole numbers in proportion, which sum to `count`. A random `offset` makes them unbiased."""
    ends = np.floor(count * np.cumsum(measures)[:-1] / sum(measures) + offset)
    return np.diff([0, *np.minimum(ends, count), count]).astype(int).tolist()


def interleave(groups: Sequence[Array]) -> Array:
    """Stack the groups so that any leading run holds the same share of each."""
    if len(groups) == 1:
        return groups[0]
    progress = np.concatenate([np.arange(len(group)) / max(len(group), 1) for group in groups])
    return np.vstack(groups).take(np.argsort(progress, kind="stable"), 0)


def distinct(points: Array, axes: Axes) -> Array:
    unit = np.stack([axis.to_unit(points[:, i]) for i, axis in enumerate(axes.values())], 1)
    return points[np.sort(np.unique(unit.round(10), axis=0, return_index=True)[1])]


def _grid(patch: Patch) -> Cells:
    steps = patch.steps
    lows = np.indices(steps).reshape(len(steps), -1).T / steps
    return Cells(lows, np.ones_like(lows) / steps, np.full(len(lows), not patch.filters))


def _masses(patch: Patch, cells: Cells, axes: Axes) -> Array:
    # A density varies within a cell only on a stretched sphere, but there it must be averaged.
    offsets = quasi_random(16, len(patch.steps), np.random.default_rng(0))
    offsets = offsets if len(cells.lows) < ENOUGH_CELLS else np.array([0.5])
    densities = [patch.density(cells.lows + cells.widths * offset, axes) for offset in offsets]
    return np.mean(densities, 0) * cells.widths.prod(1)


def _spread(unit: Array, cells: Cells, totals: Array) -> tuple[Array, Array]:
    """The first number picks a cell by its mass, and what is left of it is used again within."""
    position = unit[:, 0] * totals[-1]
    cell = np.minimum(np.searchsorted(totals, position, "right"), len(totals) - 1)
    before = np.r_[0, totals][cell]
    unit[:, 0] = (position - before) / (totals[cell] - before)
    return cells.lows.take(cell, 0) + unit * cells.widths.take(cell, 0), cell


def _stencil(count: int) -> Array:
    corners = list(itertools.product((-1, 1), repeat=count)) if 1 < count <= 3 else []
    offsets = np.vstack([np.zeros(count), np.eye(count), -np.eye(count), *corners])
    return 0.5 + (0.5 - 1e-9) * offsets  # just inside, since the next cell may be another side


def _refine(patch: Patch, cells: Cells) -> Cells:
    """Halve undecided cells along the axis that matters most, and drop those that fail."""
    lows, widths, sure = cells
    count, offsets = lows.shape[1], _stencil(lows.shape[1])
    rounds = max(test.rounds for test in patch.filters) - int(math.log2(len(lows)))
    # Halving an axis that no filter reads would only line the points up in rows.
    read = {name for test in patch.filters for name in test.names}
    matters = [not read.isdisjoint(p.names) for p in patch.pieces for _ in range(p.parameters)]
    for round_ in itertools.count():
        open_ = np.flatnonzero(~sure)
        unit = lows[open_, None] + widths[open_, None] * offsets
        placed = patch.place(unit.reshape(-1, count))
        stencil = {name: column.reshape(len(open_), -1) for name, column in placed.items()}
        verdicts = [test.judge(stencil, count) for test in patch.filters]
        some = np.all([verdict.some for verdict in verdicts], 0)
        every = np.all([verdict.every for verdict in verdicts], 0)
        variation = np.sum([verdict.variation for verdict in verdicts], 0)
        forced = round_ < rounds and any(matters)
        if forced:
            some, every, variation = some | True, every & False, widths[open_] * matters
        variation = np.where(widths[open_] > NARROWEST, variation + 1e-9 * widths[open_], 0)
        copies, axis = np.ones(len(lows), int), np.zeros(len(lows), int)
        copies[open_], sure[open_], axis[open_] = some, every, variation.argmax(1)
        halved = open_[some & ~every & (variation.max(1) > 1e-9 * (not forced))]
        volumes = widths.prod(1)
        doubt = volumes[halved].sum() / (volumes[sure].sum() + 1e-300)
        done = doubt < 1e-9 or len(halved) > (ENOUGH_CELLS if doubt < 0.25 else MOST_CELLS)
        if not done:
            copies[halved] = 2
            widths[halved, axis[halved]] /= 2
        seconds = np.cumsum(copies)[halved] - 1
        lows, widths, sure = (np.repeat(array, copies, 0) for array in (lows, widths, sure))
        if done:
            break
        lows[seconds, axis[halved]] += widths[seconds, axis[halved]]
    return Cells(lows, widths, sure)
