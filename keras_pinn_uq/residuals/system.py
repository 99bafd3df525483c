"""The terms of a problem as scaled rows on freshly drawn points."""

import functools
import sys
from collections.abc import Callable, Mapping

import numpy as np
import sympy as sp

from ..analysis import Clock, Spots, find_clues, find_spots, is_opaque, surplus_conditions
from ..analysis.onsets import EARLIEST
from ..analysis.time_axis import TimeAxis, find_time_axis
from ..core.arrays import Array
from ..estimation.noise import make_noises
from ..exceptions import NotFiniteError
from ..expressions import evaluate, symbol
from ..problem.formulas import SymbolicFormula
from ..problem.problem import Term
from ..problem.readings import Readings
from . import Batch, Evaluator, Rows, State, Trial, sampling
from .batch import BLOCK
from .scaling import divisors, find_gauges, find_scales
from .structure import is_uniform

POOL = 3  # candidates for each point of a batch


class Objective:
    """Formulas are indexed as the problem's terms, followed by one for each field's value.

    An equation is a constraint. When there are readings or priors, the problem is *nested*: the
    solved weights see the `equations` alone, and only parameters and inferred fields see the
    readings, together with the `side` equations that contain nothing else or are surplus.
    """

    def __init__(self, trial: Trial, seed: int, clock: Clock | None = None) -> None:
        self.clock = clock
        self.trial, problem = trial, trial.problem
        self.terms: list[Term] = list(problem.terms.values())
        self.noises = make_noises(self.terms, trial, seed)
        values = [SymbolicFormula(problem.field(field)) for field in trial.fields]
        self.evaluator = Evaluator(trial, [t.formula for t in self.terms] + values, compiled=True)
        self._uniform = [is_uniform(trial, formula) for formula in self.evaluator.formulas]
        self.field_index = {field: len(self.terms) + i for i, field in enumerate(trial.fields)}
        self.observed = [i for i, term in enumerate(self.terms) if term.readings is not None]
        priors = any(problem.unknowns[name].prior is not None for name in trial.parameters)
        self.nested = bool(self.observed) or priors
        self.solved_fields = [f for p in trial.parts if not p.inferred for f in p.fields]
        self.regions = {i: t.region for i, t in enumerate(self.terms) if t.region is not None}
        self.side = [
            index
            for index in self.regions
            if self.nested
            and not any(a.name in self.solved_fields for a in self.terms[index].formula.atoms)
        ]
        if any(part.inferred for part in trial.parts) and len(self.solved_fields) == 1:
            surplus = surplus_conditions(problem, self.solved_fields[0])
            self.side += [index for index in self.regions if self.terms[index].name in surplus]
        self.equations = [index for index in self.regions if index not in self.side]
        self.prior_shifts = np.zeros(len(trial.parameters))  # an ensemble member's perturbation
        self._gauges: list[str] | None = None
        self._spots: dict[int, tuple[bytes, Spots | None]] = {}

    @functools.cached_property
    def time(self) -> TimeAxis | None:
        return None if self.clock else find_time_axis(self.trial.domain, [*self.regions.values()])

    def inner_count(self, state: State) -> int:
        """How many of the directions the equations are solved for."""
        return state.solved if self.nested else state.span(-3).stop

    @functools.cached_property
    def initial_scales(self) -> Array:
        return find_scales(self.evaluator, self._survey(), np.zeros(len(self.trial.parameters)))

    def gauges(self, state: State) -> list[str]:
        if self._gauges is None:
            self._gauges = find_gauges(self.evaluator, self._survey(), _scalars(state))
        return self._gauges

    def forcings(self, state: State) -> dict[str, float]:
        """Each equation's rms scaled residual if the fields were constant."""
        survey = self._survey()
        rows = self.scaled(state, {index: survey[index].points for index in self.regions})
        batch = Batch(self.evaluator, rows)
        flat = batch.at_random_jets(_scalars(state), np.zeros(len(self.trial.fields)))
        return {
            self.terms[i].name: float(
                np.linalg.norm(np.nan_to_num(r * rows[i].weights, posinf=0, neginf=0))
            )
            for i, r in batch.split(flat.values[:, 0]).items()
        }

    def counts(self, rows: int) -> dict[int, int]:
        """Share `rows` between the equations; edges get about three times the inner density."""
        dimension = self.trial.domain.dimension
        regions = {index: self.regions[index] for index in self.equations}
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

    def scaled(self, state: State, points: Mapping[int, Array]) -> dict[int, Rows]:
        """Rows whose squares sum, for each formula, to its mean squared scaled value."""
        rows = {i: Rows(p[:1] if self._uniform[i] else p) for i, p in points.items()}
        size = min(sum(len(row.points) for row in rows.values()), BLOCK)
        found = divisors(Batch(self.evaluator, rows, size), _scalars(state))
        found = {index: d * np.ones(len(points[index])) for index, d in found.items()}
        for index in found.keys() & self.regions.keys() if self.clock else ():
            found[index] *= self._relaxation(state, index, points[index])
        return {i: Rows(points[i], 1 / (d * np.sqrt(len(d)))) for i, d in found.items()}

    def _relaxation(self, state: State, index: int, points: Array) -> Array | float:
        """A term's further divisor just after an onset. It would erase a pulse that is as brief."""
        assert self.clock is not None
        if self.regions[index].dimension == self.trial.domain.dimension:
            return self.clock.rate(points)
        spots = self.narrow_features(state, index)
        brief = spots and spots.are_thinner(self.clock.column, 20 * EARLIEST)
        return 1.0 if brief else self.clock.leniency(points)

    def draw(
        self,
        state: State,
        counts: Mapping[int, int],
        rng: np.random.Generator,
        window: Callable[[Array], Array] = np.asarray,
    ) -> dict[int, Rows]:
        """Half of each term's points are even; the rest go where its residual is large.

        Each is weighted by the volume that it stands for, so the loss stays an integral: crowding
        then resolves a front, yet a singular corner cannot outvote the rest of the domain.
        """
        if not counts:
            return {}
        points = {i: window(self._sample(i, POOL * n, rng)) for i, n in counts.items()}
        sizes = self._sizes(state, points)
        extended = {i: self.regions[i] for i in counts if self.regions[i].dimension}
        near = {
            i: sampling.around_largest(region, points[i], sizes[i], counts[i], rng)
            for i, region in extended.items()
        }
        for i, near_sizes in (self._sizes(state, near) if near else {}).items():
            candidates, odds = np.vstack([points[i], near[i]]), np.r_[sizes[i], near_sizes]
            points[i] = candidates[sampling.half_even(odds, counts[i], rng)]
            if spots := self.narrow_features(state, i):
                extra = window(spots.sample(counts[i] // 4, rng))
                points[i][counts[i] - len(extra) :] = extra
        rows = self.scaled(state, points)
        for i, region in extended.items():
            volumes = sampling.volumes(
                region, self.clock.spread(points[i]) if self.clock else points[i]
            )
            rows[i] = rows[i]._replace(weights=rows[i].weights * np.sqrt(volumes))
        return rows

    @functools.cached_property
    def _clues(self) -> dict[int, list[sp.Expr]]:
        return {i: find_clues(self.trial.problem, self.terms[i].formula) for i in self.regions}

    def narrow_features(self, state: State, index: int) -> Spots | None:
        """Sought once, or again whenever a parameter that places them has moved."""
        trial, clues = self.trial, self._clues[index]
        scan = is_opaque(trial.problem, self.terms[index].formula)
        if not (clues or scan) or not self.regions[index].dimension:
            return None
        placing = [any(clue.has(symbol(name)) for clue in clues) for name in trial.parameters]
        # The others are taken off their starts, which may be the zero that erases a feature.
        free = np.where(placing, state.parameters, 0.3)
        if index not in self._spots or self._spots[index][0] != free.tobytes():
            scalars = np.concatenate([free, *self.initial_scales])
            values = {
                symbol(name): evaluate(trial.problem.unknowns[name].expression(sp.Float(v)), {})
                for name, v in zip(trial.parameters, free, strict=True)
            }

            def term_at(points: Array) -> Array:
                batch = Batch(self.evaluator, {index: Rows(points)})
                return batch.at_random_jets(scalars, np.ones(len(trial.fields))).values

            spots = find_spots(trial.problem, self.regions[index], clues, scan, values, term_at)
            self._spots[index] = free.tobytes(), spots
        return self._spots[index][1]

    def _sample(self, index: int, count: int, rng: np.random.Generator) -> Array:
        region = self.regions[index]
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
        batch = Batch(self.evaluator, self.scaled(state, points))
        residuals = batch.split(batch.values(state))
        self.check_finite(batch, residuals)
        return {index: np.abs(r) * np.sqrt(len(r)) + 1e-100 for index, r in residuals.items()}

    def readings_of(self, index: int) -> Readings:
        readings = self.terms[index].readings
        assert readings is not None
        return readings

    def readings(self) -> Batch:
        """The misfit of every reading, in its own units."""
        return Batch(self.evaluator, self.some_readings(sys.maxsize))

    def side_equations(self, state: State) -> Batch:
        rng = np.random.default_rng(0)
        points = {index: self.regions[index].sample(128, rng) for index in self.side}
        return Batch(self.evaluator, self.scaled(state, points))

    def outer_losses(self, state: State) -> dict[str, float]:
        """Readings' mean squared misfits, in their own units, and side equations' losses."""
        losses: dict[int, float] = {}
        if self.observed:
            batch = self.readings()
            losses |= {i: float(np.mean(r**2)) for i, r in batch.split(batch.values(state)).items()}
        if self.side:
            batch = self.side_equations(state)
            losses |= batch.losses(batch.values(state))
        return {self.terms[index].name: float(loss) for index, loss in losses.items()}

    def check_finite(self, batch: Batch, residuals: Mapping[int, Array]) -> None:
        names = [term.name for term in self.terms] + self.trial.fields
        for index, values in residuals.items():
            bad = ~np.isfinite(values).reshape(len(values), -1).all(1)
            if bad.any():
                point = self.trial.domain.describe(batch.rows[index].points[np.argmax(bad)])
                raise NotFiniteError(f"'{names[index]}' is not finite at {point}")

    def check_slopes(self, batch: Batch, state: State) -> None:
        sums = batch.along(state, np.ones((len(state.directions), 1)))[1]
        self.check_finite(batch, batch.split(sums))

    def some_readings(self, most: int) -> dict[int, Rows]:
        """At most `most` evenly spaced readings of each term."""
        rows = {}
        for index in self.observed:
            readings = self.readings_of(index)
            count = len(readings.values)
            chosen = np.linspace(0, count - 1, min(count, most)).round().astype(int)
            rows[index] = Rows(readings.points[chosen], 1, readings.values[chosen])
        return rows

    def _survey(self) -> dict[int, Rows]:
        rng, count = np.random.default_rng(0), max(BLOCK // len(self.terms), 64)
        rows = {index: Rows(region.sample(count, rng)) for index, region in self.regions.items()}
        return rows | self.some_readings(count)


def _scalars(state: State) -> Array:
    return np.concatenate([state.parameters, state.offsets, state.sizes])
