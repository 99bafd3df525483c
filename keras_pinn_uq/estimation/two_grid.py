"""The assessment of splines: their error is the difference from a solve on the halved mesh."""

from dataclasses import replace

import numpy as np
from scipy import linalg

from ..collocation import Failure, Solution, solve_finer
from ..core.arrays import Array, rms
from ..core.spline import Spline
from ..distributions.bounds import Bounds
from ..residuals import State
from ..residuals.batch import BLOCK
from . import freedom
from .assessment import Assessment
from .assessor import LinearModel
from .discretization import Discretization
from .probes import Probes
from .readings import EXACT
from .regression import Source

IRREDUCIBLE = 0.7  # a residual that the second solve cuts by less is no error of the mesh
ROUNDING = 1e-11  # of a field's spread: what the two solves' own rounding may hide
VANISHING = 0.2
LEAP = 300  # in a logarithm; the square of more would overflow
ROUNDING_DEFECT = 1e-11
TYPICAL = 0.8  # the quantile that judges a residual, since that at a singular corner never falls


def assess_solution(discrete: Discretization, solution: Solution, like: State) -> Assessment:
    """As if it had no numerical error. That serves for a step on the unknowns."""
    state = discrete.setting.state(solution.spline, solution.outer, like)
    return _SplineModel(discrete, solution, state, 0).assessed()


def assess_unknown(
    discrete: Discretization, state: State, failure: Failure | None = None
) -> Assessment:
    """Of a state that solves nothing."""
    setting, spline = discrete.setting, Spline.unpacked(np.asarray(state.vector))
    # One direction that changes nothing keeps the residuals measured.
    alone = spline.with_columns(spline.coefficients[..., :1] * [1, 0])
    solution = Solution(alone, setting.outer_of(state))
    found = _SplineModel(
        discrete, solution, setting.state(alone, solution.outer, state), 1
    ).assessed()
    found.forget(failure)
    return found


def assess_differences(
    discrete: Discretization, solution: Solution, state: State, errors: int, change: Array
) -> Assessment:
    """The state's first direction leads to a better `solution`, whose unknowns differ by `change`.

    So many of its directions are `errors`. Those that the solution counts follow.
    """
    return _SplineModel(discrete, solution, state, errors, change).assessed()


def assess_against_finer(
    discrete: Discretization, state: State, local: float, tolerance: float
) -> Assessment:
    """`local` is the tolerance that the state's own solve was given."""
    setting, problem = discrete.setting, discrete.trial.problem
    if (spline := setting.spline_of(state)) is None:
        return assess_unknown(discrete, state)
    finer = solve_finer(setting, state, spline, local)
    if finer.failure:
        return assess_unknown(discrete, state, finer.failure)
    own, other = spline.on(finer.spline.bases).coefficients, finer.spline.coefficients
    whole = finer.spline.with_columns(
        np.concatenate([own, other[..., :1] - own, other[..., 1:]], -1)
    )
    outer = setting.outer_of(state)
    model = _SplineModel(
        discrete, finer, setting.state(whole, outer, state), 1, finer.outer - outer
    )
    found = model.assessed()
    spreads = np.array(list(found.spreads.values()))
    # Sampled points may miss an error that is large but brief, such as that of a spike's timing.
    exact = whole.rms(1) / (state.scalars.sizes * spreads)[setting.columns]
    for field, error in zip(setting.fields, exact, strict=True):
        if not (finer.free or field in problem.ansatz or field in problem.unknowns):
            found.numerical_error[field] = max(found.numerical_error[field], float(error))
    found.reducible = float(not model.conflicts(tolerance))
    return found


class _SplineModel(LinearModel):
    """The solved directions are the spline's: its `errors`, tangents, free modes and rounding."""

    def __init__(
        self,
        discrete: Discretization,
        solution: Solution,
        state: State,
        errors: int,
        change: Array | float = 0,
    ) -> None:
        super().__init__(discrete, state, np.random.default_rng(0))
        self.inner, self.solution, self.result.reducible = state.solved, solution, 1.0
        self.solves = errors  # whose differences are known
        self.tangents = slice(errors, errors + solution.tangents)
        self.result.free_fields, self.typical = [], dict[int, Array]()
        units = np.eye(self.total, self.inner)
        self.errors = units[:, [*range(errors), *[-1] * (errors and solution.rounding)]]
        self.errors[self.inner :][: len(solution.outer), :1] = np.reshape(change, (-1, 1))
        if solution.free:
            fields = discrete.system.solved_fields
            self.latent = self._latent_probes(fields)
            modes = freedom.field_modes(
                slice(self.tangents.stop, self.tangents.stop + solution.free), self.latent
            )
            if modes.directions.size:
                self.free = replace(
                    modes,
                    directions=modes.directions[: self.inner],
                    stiffness=np.zeros(modes.directions.shape[1]),
                )
                moved = self.latent.spread(modes.directions)
                self.result.free_fields = [
                    f for f, m in zip(self.latent.fields, moved, strict=True) if m > 0.03
                ]
                self.errors[: self.inner] = self._determined(self.errors[: self.inner])
        self.result.numerical_factor = self.errors
        self.result.newton_step = self.errors[:, :1].sum(1)

    def assessed(self) -> Assessment:
        discrete, result, trial = self.discrete, self.result, self.trial
        points = trial.domain.sample(BLOCK * min(trial.domain.dimension, 2), self.rng)
        if self.errors.size:
            self._measure_residuals()
        self.infer()
        probes = Probes(discrete, self.state, trial.fields, points, False)
        result.measure(discrete, probes, self._units(probes))
        self._measure_bounded(probes)
        result.floors = ROUNDING * np.array(list(result.spreads.values()))
        return result

    def _measure_bounded(self, probes: Probes) -> None:
        """Near its bound a field has no slope to speak of, so a linear step there shows nothing."""
        steps = probes.changes(self.result.newton_step)[..., 0]
        for row, name in enumerate(probes.fields):
            if (unknown := self.trial.problem.unknowns.get(name)) and unknown.bounded:
                bounds, unit, errors = (
                    Bounds(*unknown.bounds),
                    probes.units[row],
                    self.result.numerical_error,
                )
                free, slopes = bounds.invert(own := probes.values[row] * unit)
                moved = np.asarray(bounds(free + np.clip(steps[row] * unit / slopes, -LEAP, LEAP)))
                size = max(self.result.spreads[name] * unit, moved.std())
                errors[name] = max(errors[name], float(rms(moved - own) / size))

    def _units(self, probes: Probes) -> Array:
        """Each field's spread. One that has none, or loses it in the second solve, is constant."""
        sizes, changes = self.state.scalars.sizes, probes.changes(self.errors[:, : self.solves])
        better = probes.values + changes[..., :1].sum(2)
        spreads = better.std(1)
        before = (better + changes[..., 1] if self.solves == 2 else probes.values).std(1)
        constant = (spreads < ROUNDING) | (spreads < VANISHING * before)
        guesses = np.minimum(self.discrete.scaling.initial[1], max(sizes.max(), 1))
        return np.where(constant, np.maximum(guesses / sizes, 1), spreads)

    def _measure_residuals(self) -> None:
        """On fresh points: the solution's, and those that the second solve would leave."""
        system, count = self.discrete.system, max(BLOCK // len(self.discrete.system.equations), 64)
        points = {
            index: system.regions[index].sample(count, self.rng) for index in system.equations
        }
        batch = system.batch(self.discrete.sampler.weighted(self.state, points))
        values, changes = batch.along(self.state, self.errors[:, :1])
        both = np.abs(
            np.nan_to_num(np.column_stack([values, values + changes[:, 0]]), posinf=0, neginf=0)
        )
        self._record_losses({index: rows[:, 0] for index, rows in batch.split(both).items()})
        for index, rows in batch.split(both).items():
            self.typical[index] = np.quantile(rows, TYPICAL, axis=0) * len(rows) ** 0.5

    def conflicts(self, tolerance: float) -> bool:
        """A compromise between conflicting terms is the same on both meshes."""
        least = tolerance / 2 * max(self.result.spreads.values())
        return self.solution.conflict > least or any(
            after > max(IRREDUCIBLE * before, least)
            and self.solution.defects.get(index, 0) > ROUNDING_DEFECT**2
            for index, (before, after) in self.typical.items()
        )

    def _following(self, directions: Array) -> Array:
        found = np.zeros((self.inner, directions.shape[1]))
        found[self.tangents] = directions[self.inner :][: self.solution.tangents]
        return self._determined(found)

    def _extra_conditions(self, basis: Array) -> list[Source]:
        if (rows := self.solution.conditions) is None:
            return []
        # Only what depends on the unknowns beyond rounding is a condition on them.
        sizes = linalg.norm(rows[:, 1:], axis=1)
        kept = rows[sizes > 1e-9]
        design = kept[:, 1:] @ basis[self.inner :][: self.solution.tangents]
        scale = np.full(len(kept), EXACT * rms(sizes))
        return [Source(design, kept[:, 0], scale)] if len(kept) else []
