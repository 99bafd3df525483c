"""Collocation points, drawn where they are needed and weighted so that the loss is an integral."""

import functools
import math
from collections.abc import Hashable, Mapping

import numpy as np
import sympy as sp

from ..analysis import Clock, Spots, find_clues, find_spots, is_opaque
from ..analysis.narrow import FLANK
from ..analysis.onsets import EARLIEST
from ..core.arrays import Array
from ..domains.contour import Contour
from ..expressions import evaluate, symbol
from . import sampling
from .batch import BLOCK, Rows
from .scaling import GENERIC, Scaling
from .state import State

POOL = 3  # candidates for each point of a batch


class Sampler:
    def __init__(self, scaling: Scaling, clock: Clock | None) -> None:
        self.scaling, self.clock = scaling, clock
        self.system, self.trial = scaling.system, scaling.system.trial
        self._spots: dict[int, tuple[bytes, Spots | None]] = {}
        self._drawn: tuple[Hashable, dict[int, Rows]] = None, {}

    def for_scaling(self, scaling: Scaling) -> Sampler:
        """For the same problem in another representation. What has been found is kept."""
        other = Sampler(scaling, None)
        other._spots = dict(self._spots)
        return other

    def source_sizes(self, state: State) -> dict[str, float]:
        """Each equation's rms scaled residual if the fields were constant."""
        system, survey = self.system, self.scaling.survey
        rows = self.weighted(state, {index: survey[index].points for index in system.regions})
        batch = system.batch(rows)
        flat = batch.at_random_jets(np.concatenate(state.scalars), np.zeros(len(self.trial.fields)))
        scaled = {i: r * rows[i].weights for i, r in batch.split(flat.values[:, 0]).items()}
        return {system.terms[i].name: math.hypot(*r[np.isfinite(r)]) for i, r in scaled.items()}

    def counts(self, rows: int) -> dict[int, int]:
        """Share `rows` between the equations; edges get about three times the inner density."""
        dimension = self.trial.domain.dimension
        regions = {index: self.system.regions[index] for index in self.system.equations}
        inner = [index for index, region in regions.items() if region.dimension == dimension]
        counts = {}
        for index, region in regions.items():
            if not region.dimension:
                counts[index] = len(region.sample(1, np.random.default_rng(0)))
            elif index not in inner:
                per_face = 3 * (rows / max(len(inner), 1)) ** (region.dimension / dimension)
                counts[index] = int(per_face * max(region.measure / 2**region.dimension, 0.5))
        shrink = min(1, 0.4 * rows / max(sum(counts.values()), 1))
        counts = {
            i: max(int(n * shrink), 8) if regions[i].dimension else n for i, n in counts.items()
        }
        left = max(rows - sum(counts.values()), 8 * len(inner))
        shares = np.diff(np.linspace(0, left, len(inner) + 1).astype(int))
        return counts | dict(zip(inner, shares.tolist(), strict=True))

    def default_rows(self, state: State) -> int:
        per_weight = 1.5 if self.trial.domain.dimension == 1 else 3.4
        return BLOCK * max(round(per_weight * state.solved / BLOCK), 1)

    def weighted(self, state: State, points: Mapping[int, Array]) -> dict[int, Rows]:
        """Rows whose squares sum, for each formula, to its mean squared scaled value."""
        found = self.scaling.divisors(state, points)
        for index in found.keys() & self.system.regions.keys() if self.clock else ():
            found[index] *= self._relaxation(state, index, points[index])
        return {i: Rows(points[i], 1 / (d * np.sqrt(len(d)))) for i, d in found.items()}

    def _relaxation(self, state: State, index: int, points: Array) -> Array | float:
        """A term's further divisor just after an onset. It would erase a pulse that is as brief."""
        assert self.clock is not None
        if self.system.regions[index].dimension == self.trial.domain.dimension:
            return self.clock.rate(points)
        spots = self.narrow_features(state, index)
        brief = spots and spots.are_thinner(self.clock.column, 20 * EARLIEST)
        return 1.0 if brief else self.clock.leniency(points)

    def draw(
        self, state: State, counts: Mapping[int, int], rng: np.random.Generator
    ) -> dict[int, Rows]:
        """Half of each term's points are even; the rest go where its residual is large.

        Each is weighted by the volume that it stands for, so the loss stays an integral: crowding
        then resolves a front, yet a singular corner cannot outvote the rest of the domain.
        """
        # A review's points go on to train the next epoch.
        key = np.asarray(state.vector).tobytes(), str((counts, rng.bit_generator.state))
        if key == self._drawn[0] or not counts:
            return self._drawn[1] if counts else {}
        points = {i: self._sample(i, POOL * n, rng) for i, n in counts.items()}
        sizes = self._sizes(state, points)
        extended = {i: self.system.regions[i] for i in counts if self.system.regions[i].dimension}
        near = {
            i: sampling.around_largest(region, points[i], sizes[i], counts[i], rng)
            for i, region in extended.items()
        }
        for i, near_sizes in (self._sizes(state, near) if near else {}).items():
            candidates, odds = np.vstack([points[i], near[i]]), np.r_[sizes[i], near_sizes]
            points[i] = candidates[sampling.half_even(odds, counts[i], rng)]
            if spots := self.narrow_features(state, i):
                extra = spots.sample(counts[i] // 4, rng)
                points[i][counts[i] - len(extra) :] = extra
        rows = self.weighted(state, points)
        for i, region in extended.items():
            volumes = sampling.volumes(
                region, self.clock.spread(points[i]) if self.clock else points[i]
            )
            rows[i] = rows[i]._replace(weights=rows[i].weights * np.sqrt(volumes))
        self._drawn = key, rows
        return rows

    @functools.cached_property
    def _clues(self) -> dict[int, list[sp.Expr]]:
        return {
            i: find_clues(self.trial.problem, self.system.terms[i].formula, self.trial.splines)
            for i in self.system.regions
        }

    def suspects(self, index: int) -> set[str]:
        """The coordinates along which a term may have a narrow feature."""
        problem = self.trial.problem
        if is_opaque(problem, self.system.terms[index].formula):
            return set(problem.domain.axes)
        return {free.name for clue in self._clues[index] for free in clue.free_symbols}

    def narrow_features(self, state: State, index: int) -> Spots | None:
        own, region = self._in_formula(state, index), self.system.regions[index]
        small = self._small_interfaces if region.dimension == self.trial.domain.dimension else []
        if not small:
            return own
        pairs = [*small, *([own[1:]] if own else [])]
        return Spots(region, *map(np.vstack, zip(*pairs, strict=True)))

    @functools.cached_property
    def _small_interfaces(self) -> list[tuple[Array, Array]]:
        """Points on each, and its extents. Beside one, a fit could hide a source to cancel it."""
        found = []
        for region in (r for r in self.system.regions.values() if isinstance(r, Contour)):
            points = region.sample(32, np.random.default_rng(0))
            extents = np.ptp(self.trial.domain.to_unit(points), axis=0)
            if 0 < extents.max() < 4 * FLANK:
                found.append((points, extents + 0 * points))
        return found

    def _in_formula(self, state: State, index: int) -> Spots | None:
        """Sought once, or again whenever a parameter that places them has moved."""
        trial = self.trial
        # Splines on a lone axis follow the clues as they solve.
        clues = [] if trial.splines and trial.domain.dimension == 1 else self._clues[index]
        scan = is_opaque(trial.problem, self.system.terms[index].formula)
        if not (clues or scan) or not self.system.regions[index].dimension:
            return None
        placing = [any(clue.has(symbol(name)) for clue in clues) for name in trial.parameters]
        free = np.where(placing, state.scalars.parameters, GENERIC)
        if index not in self._spots or self._spots[index][0] != free.tobytes():
            scalars = np.concatenate([free, *self.scaling.initial])
            values = {
                symbol(name): evaluate(trial.problem.unknowns[name].expression(sp.Float(v)), {})
                for name, v in zip(trial.parameters, free, strict=True)
            }

            def term_at(points: Array) -> Array:
                batch = self.system.batch({index: Rows(points)})
                return batch.at_random_jets(scalars, np.ones(len(trial.fields))).values

            spots = find_spots(
                trial.problem, self.system.regions[index], clues, scan, values, term_at
            )
            self._spots[index] = free.tobytes(), spots
        return self._spots[index][1]

    def _sample(self, index: int, count: int, rng: np.random.Generator) -> Array:
        region = self.system.regions[index]
        points = region.sample(count, rng)
        if not region.dimension:
            return points
        late = count - count // 6  # past the even ones, so they are kept only where needed
        points[late:] = sampling.towards_edges(region, points[late:])
        if self.clock is None:
            return points
        crowded = self.clock.crowded(points)
        return np.where(region.contains(crowded)[:, None], crowded, points)

    def _sizes(self, state: State, points: Mapping[int, Array]) -> dict[int, Array]:
        batch = self.system.batch(self.weighted(state, points))
        residuals = batch.split(batch.values(state))
        self.system.check_finite(batch, residuals)
        return {index: np.abs(r) * np.sqrt(len(r)) + 1e-100 for index, r in residuals.items()}
