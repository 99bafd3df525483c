"""One linearisation on fresh points, and all that follows from it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np
from scipy import linalg

from ..arrays import Array, rms
from ..curvature import Factor, Linearization
from ..likelihoods import likelihood_of
from ..objective import Objective
from ..residuals import Batch, Rows, State
from ..residuals.batch import BLOCK
from . import freedom
from .freedom import Modes
from .probes import Probes
from .regression import Regression, Solution, Source

EXACT = 1e-6  # the scaled noise of a side equation, and the least noise of a reading
PROPAGATED = 12  # numerical-error columns whose effect on the inferred values is followed


@dataclass
class NoiseFit:
    scale: float  # the rms standard deviation of a reading
    correlation: float
    misfit: Array  # prediction minus reading, once the remaining step is taken


@dataclass
class Assessment:
    """Steps and factors are in `state`'s directions; errors are relative to a field's spread."""

    state: State
    losses: dict[str, float]  # each equation's mean squared scaled residual
    reducible: float = 0.0  # the share of the loss that a Gauss-Newton step would remove
    correction: Array = field(init=False)  # the step that the equations ask for
    pull: Array = field(init=False)  # the further step that readings and priors ask for
    numerical: Array = field(init=False)  # covariance factors: of the numerical error,
    noise: Array = field(init=False)  # of the readings' noise,
    rest: Array = field(init=False)  # and of what nothing determines
    numerical_error: dict[str, float] = field(default_factory=dict)
    statistical_error: dict[str, float] = field(default_factory=dict)
    pull_error: dict[str, float] = field(default_factory=dict)
    spreads: dict[str, float] = field(default_factory=dict)  # scaled
    amplitudes: dict[str, float] = field(default_factory=dict)  # scaled, about the offset
    reach: float = 0.0  # the pull over the longest step that a linear model can be trusted for
    free_fields: list[str] = field(default_factory=list)  # that the equations leave freedom in
    undetermined: list[str] = field(default_factory=list)  # fields and parameters
    noise_fits: dict[str, NoiseFit] = field(default_factory=dict)

    def __post_init__(self) -> None:
        count = len(self.state.directions)
        self.correction, self.pull = np.zeros(count), np.zeros(count)
        self.numerical = self.noise = self.rest = np.zeros((count, 0))

    @property
    def loss(self) -> float:
        return sum(self.losses.values())

    def parameter_errors(self) -> tuple[Array, Array, Array]:
        """For each unconstrained parameter: the pull, and numerical and statistical deviations."""
        span = self.state.span(-3)
        statistical = np.hstack([self.noise[span], self.rest[span]])
        numerical = np.linalg.norm(self.numerical[span], axis=1)
        return np.abs(self.pull[span]), numerical, np.linalg.norm(statistical, axis=1)


class Assessor:
    def __init__(self, objective: Objective) -> None:
        self.objective, self.trial = objective, objective.trial

    def assess(
        self,
        state: State,
        rows: Mapping[int, Rows],
        rng: np.random.Generator,
        thorough: bool,
        window: Callable[[Array], Array] = np.asarray,
    ) -> Assessment:
        """`rows` are the equations on points that training has not seen."""
        objective, domain = self.objective, self.trial.domain
        inner, total = objective.inner_count(state), len(state.directions)
        result = Assessment(state, {})
        count = max((4 if thorough else 2) * BLOCK // len(self.trial.fields), BLOCK // 2)
        probes = Probes(
            objective, state, self.trial.fields, window(domain.sample(count, rng)), False
        )
        gram, gradient = np.zeros((total, total)), np.zeros(total)
        if rows:
            batch = Batch(objective.evaluator, rows)
            linear = Linearization(
                lambda: batch.slopes(state), total if objective.nested else inner
            )
            gram, gradient = np.asarray(linear.gram), np.asarray(linear.gradient)
            residuals = batch.split(linear.residuals)
            objective.check_finite(batch, residuals)
            if not np.isfinite(gradient).all():
                objective.check_finite(batch, batch.split(batch.dense(state)[1]))
            result.losses = {objective.terms[i].name: float(r @ r) for i, r in residuals.items()}

        modes: list[Modes] = []
        factor = free = None
        if inner:
            own = np.ascontiguousarray(gram[:inner, :inner])
            loose = freedom.loose_factor(own, probes)
            result.free_fields = freedom.has_freedom(loose, probes, rng)
            if result.free_fields:
                fields = objective.solved_fields
                latent = Probes(objective, state, fields, self._prior_points(len(fields)), True)
                free = freedom.free_modes(loose, own, latent, rng)
            if rows:
                factor = Factor(own, 1e-4 * result.loss)
                step = -factor.solve(gradient[:inner])
                result.reducible = -float(gradient[:inner] @ step) / max(result.loss, 1e-300)
                draws = 48 if thorough else 16
                spread = _residual_spread(batch, residuals, len(linear.residuals))
                signs = rng.choice([-1.0, 1.0], (len(spread), draws)) / np.sqrt(draws)
                scatter = factor.solve(np.asarray(linear.pull(spread[:, None] * signs))[:inner])
                scatter = scatter @ linalg.svd(probes.stacked(inner) @ scatter, False)[2].T
                columns = np.column_stack([step, scatter])
                if free:
                    columns -= _component(free, latent, columns)
                result.numerical = _padded(columns, total)
                result.correction = result.numerical[:, 0].copy()
        if objective.nested:
            modes = self._outer_modes(state)
            for mode in modes:
                if factor:  # the solved weights follow, so that the equations keep holding
                    follow = -factor.solve(gram[:inner] @ mode.directions)
                    mode.directions[:inner] = follow - (
                        _component(free, latent, follow) if free else 0
                    )
        if free:
            free.directions = _padded(free.directions, total)
            modes.append(free)
        if modes or objective.observed:
            self._infer(result, modes, gram, gradient)
        self._measure(result, probes)
        return result

    def _prior_points(self, fields: int = 1) -> Array:
        """Fixed points on which priors over functions are stated; they crowd towards the edges."""
        domain, rng = self.trial.domain, np.random.default_rng(0)
        points = domain.sample(256 if domain.dimension == 1 else max(BLOCK // fields, 512), rng)
        crowded = domain.from_unit(np.sin(np.pi / 2 * domain.to_unit(points[::2])))
        points[::2] = np.where(domain.contains(crowded)[:, None], crowded, points[::2])
        return points

    def _outer_modes(self, state: State) -> list[Modes]:
        trial, identity = self.trial, np.eye(len(state.directions), 1)[:, 0]
        modes = [
            freedom.parameter_mode(
                trial.problem.unknowns[name], free, np.roll(identity, state.span(-3).start + index)
            )
            for index, (name, free) in enumerate(
                zip(trial.parameters, state.parameters, strict=True)
            )
        ]
        for index, part in enumerate(trial.parts):
            if part.inferred:
                probes = Probes(self.objective, state, part.fields, self._prior_points(), True)
                own = [trial.domain.names.index(c) for c in trial.problem.fields[part.fields[0]]]
                probes.unit_points = probes.unit_points[:, own]
                modes.append(freedom.field_modes(state.span(index), probes))
        return modes

    def _infer(
        self,
        result: Assessment,
        modes: list[Modes],
        gram: Array,
        gradient: Array,
    ) -> None:
        """Fit the modes to the readings, corrected for the numerical error."""
        objective, state = self.objective, result.state
        basis = np.hstack([np.zeros((len(state.directions), 0)), *(m.directions for m in modes)])
        size, errors = basis.shape[1], result.numerical[:, :PROPAGATED]
        sources, shifts = [], []
        if objective.observed:
            batch = objective.readings()
            misfits, slopes = batch.along(state, np.hstack([basis, errors]))
            objective.check_finite(batch, batch.split(misfits))
            objective.check_finite(batch, batch.split(slopes))
            if errors.size:
                misfits += slopes[:, size]
            for (index, misfit), rows in zip(
                batch.split(misfits).items(), batch.split(slopes).values(), strict=True
            ):
                sources.append(self._source(index, rows[:, :size], misfit))
                shifts.append(rows[:, size:])
        sources += self._constraints(result, modes, basis, gram, gradient)
        regression = Regression(sources, [mode.prior for mode in modes])
        solution = regression.solve()
        result.pull = basis @ solution.mean
        result.noise, result.rest = basis @ solution.noise, basis @ solution.rest
        if shifts and errors.size:
            errors += basis @ regression.response(solution, shifts)
        self._record_noise(result, sources, solution)

    def _source(self, index: int, design: Array, misfit: Array) -> Source:
        term = self.objective.terms[index]
        readings = term.readings
        assert readings is not None
        follows = readings.follows & (not likelihood_of(term).independent)
        if readings.scale is not None:
            return Source(design, misfit, readings.scale, None, follows)
        size = readings.values.std() or np.abs(readings.values).max() or rms(misfit) or 1
        return Source(design, misfit, np.ones(len(misfit)), EXACT * size, follows)

    def _constraints(
        self,
        result: Assessment,
        modes: list[Modes],
        basis: Array,
        gram: Array,
        gradient: Array,
    ) -> list[Source]:
        """What the equations say about the modes, as readings of known precision."""
        objective, state, sources = self.objective, result.state, []
        if objective.side:
            batch = objective.side_equations(state)
            misfit, design = batch.along(state, basis)
            sources.append(Source(design, misfit, np.full(len(misfit), EXACT)))
            for index, values in batch.split(misfit).items():
                result.losses[objective.terms[index].name] = float(values @ values)
        if modes and modes[-1].stiffness is not None:
            stiffness = modes[-1].stiffness + 1e-300
            design = np.eye(basis.shape[1])[-len(stiffness) :]
            sources.append(Source(design, np.zeros(len(stiffness)), stiffness**-0.5))
        count = len(self.trial.parameters) if objective.nested else 0
        if count and objective.equations:
            # An extra condition can fix a parameter. The network's own error in following a
            # parameter must not pass for one, so the cost has to dwarf the loss that is left.
            own = basis[:, :count]
            costs, vectors = linalg.eigh(own.T @ gram @ own)
            slopes = vectors.T @ own.T @ (gradient + gram @ result.correction)
            steps = slopes / np.maximum(costs, 1e-300)
            left = np.abs(
                result.loss * (1 - result.reducible) - np.sum((slopes * steps)[costs > 1e-6])
            )
            fixed = costs > max(1e-6, 1e5 * left)
            if fixed.any():
                design = _padded(vectors[:, fixed], basis.shape[1]).T
                scale = np.sqrt((left + EXACT**2) / costs[fixed])
                sources.append(Source(design, steps[fixed], scale))
        return sources

    def _record_noise(self, result: Assessment, sources: list[Source], solution: Solution) -> None:
        for position, index in enumerate(self.objective.observed):
            source = sources[position]
            result.noise_fits[self.objective.terms[index].name] = NoiseFit(
                float(solution.multiples[position] * rms(source.scale)),
                float(solution.correlations[position]),
                source.misfit + source.design @ solution.mean,
            )

    def _measure(self, result: Assessment, probes: Probes) -> None:
        trial, state = self.trial, result.state
        numerical, pull = probes.spread(result.numerical), probes.spread(result.pull)
        noise, rest = probes.spread(result.noise), probes.spread(result.rest)
        reaches = [0.0]
        for row, name in enumerate(probes.fields):
            spread = probes.values[row].std()
            result.amplitudes[name] = rms(probes.values[row]) if spread > 30 * numerical[row] else 1
            result.amplitudes[name] = max(result.amplitudes[name], rms(probes.values[row]))
            # A field that cannot be told from a constant has no spread of its own to judge by.
            spread = spread if spread > 3 * numerical[row] and spread > 1e-9 else max(spread, 1)
            result.spreads[name] = spread
            result.numerical_error[name] = numerical[row] / spread
            result.statistical_error[name] = np.hypot(noise[row], rest[row]) / spread
            result.pull_error[name] = pull[row] / spread
            if name in result.free_fields and rest[row] > max(0.2 * spread, 2 * noise[row]):
                result.undetermined.append(name)
            unknown, change = trial.problem.unknowns.get(name), probes.jacobian[row] @ result.pull
            if unknown and unknown.bounded:
                physical = probes.values[row] * probes.units[row] + state.offsets[row]
                reaches.append(
                    np.abs(change * probes.units[row] / unknown.link.invert(physical)[1]).max()
                )
            elif self.objective.equations:
                reaches.append(rms(change) / max(1, 2 * rms(probes.values[row])))
        span = state.span(-3)
        rests = np.linalg.norm(result.rest[span], axis=1)
        for name, free, step, rest in zip(
            trial.parameters, state.parameters, result.pull[span], rests, strict=True
        ):
            unknown = trial.problem.unknowns[name]
            scale = 1 if unknown.bounded else max(1, abs(free))
            reaches.append(abs(step) / scale)
            if unknown.prior is None and rest > scale:
                result.undetermined.append(name)
        result.reach = max(reaches) / 0.7


def _residual_spread(batch: Batch, residuals: Mapping[int, Array], size: int) -> Array:
    spread = np.concatenate([np.hypot(r, np.median(np.abs(r))) for r in residuals.values()])
    return np.pad(spread, (0, size - len(spread)))


def _padded(columns: Array, rows: int) -> Array:
    return np.pad(columns, [(0, rows - len(columns)), (0, 0)])


def _component(free: Modes, probes: Probes, columns: Array) -> Array:
    """The part of `columns` along free modes, where a solve with the equations is arbitrary."""
    assert free.stiffness is not None
    jacobian = probes.stacked(len(columns))
    directions = free.directions[: len(columns)]
    amounts = (jacobian @ directions).T @ (jacobian @ columns)
    return directions @ (amounts / (1 + 1e-3 * free.stiffness[:, None]))
