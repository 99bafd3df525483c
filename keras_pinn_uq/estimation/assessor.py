"""Linearise on fresh points: first the equations, then the readings within what those allow."""

import functools
from collections.abc import Mapping

import numpy as np
import tensorflow as tf
from scipy import linalg

from ..core import memory
from ..core.arrays import Array
from ..core.curvature import DenseLinearization, Factor, Linearization
from ..residuals import Batch, Rows, State
from ..residuals.batch import BLOCK
from ..residuals.sampling import towards_edges
from . import freedom
from .assessment import Assessment
from .discretization import Discretization
from .freedom import Modes
from .probes import Probes
from .readings import EXACT, ReadingsModel, regress
from .regression import Source
from .stability import unstable_gains
from .waves import wave_ranks

PROPAGATED = 12  # numerical-error columns whose effect on the inferred values is followed
# A free mode that the network represents only roughly has some stiffness. Up to this much, a change
# along it is no numerical error.
SOFT_ERROR = 1e8
UNFOLLOWED = 2e-3
UNRESOLVED_GAIN = 0.8  # centres the estimate on the true error, over problems where that is known


def assess(
    discrete: Discretization,
    state: State,
    rows: Mapping[int, Rows],
    rng: np.random.Generator,
    thorough: bool,
) -> Assessment:
    """`rows` are the equations on points that training has not seen."""
    trial = discrete.trial
    blocks = min(trial.domain.dimension + thorough, 2)
    count = max(blocks * BLOCK // len(trial.fields), BLOCK // 2)
    points = trial.domain.sample(count, rng)
    probes = Probes(discrete, state, trial.fields, points, False)
    model = LinearModel(discrete, state, rng)
    if rows:
        model.linearize(discrete.system.batch(rows))
    if model.inner:
        model.find_freedom(probes)
        if rows:
            model.estimate_numerical_error(probes, draws=32 if thorough else 16)
    model.infer()
    model.result.measure(discrete, probes)
    return model.result


def reading_size(modes: int) -> int:
    """How many numbers are held for each reading, if it informs so many `modes`."""
    return 30 + PROPAGATED + modes


class LinearModel:
    def __init__(self, discrete: Discretization, state: State, rng: np.random.Generator) -> None:
        self.discrete, self.trial, self.state, self.rng = discrete, discrete.trial, state, rng
        self.inner, self.total = discrete.system.inner_count(state), len(state.directions)
        self.result = Assessment(state)
        self.gradient = np.zeros(self.total)
        self.factor: Factor | None = None
        self.free: Modes | None = None

    @functools.cached_property
    def linear(self) -> Linearization:
        """With no equations, that of one row of zeros."""
        zeros = tf.zeros([self.total, 1], "float64")
        return DenseLinearization(lambda _: (zeros[0], zeros), 1, self.total)

    def linearize(self, batch: Batch) -> None:
        discrete, state = self.discrete, self.state
        count = self.total if discrete.system.nested else self.inner
        self.linear = batch.linearize(state, count)
        self.gradient = np.asarray(self.linear.gradient)
        self.residuals = batch.split(self.linear.residuals)
        discrete.system.check_finite(batch, self.residuals)
        if not np.isfinite(self.gradient).all():
            discrete.system.check_jacobian(batch, state)
        self._record_losses(self.residuals)

    def find_freedom(self, probes: Probes) -> None:
        ranks = np.pad(wave_ranks(self.state), (0, self.inner - self.state.solved))
        jacobian = probes.stacked(self.inner)
        loose = freedom.loose_factor(self.linear, jacobian, ranks > 0)
        self.softest = loose.modes(jacobian, freedom.SOFTEST, self.rng)
        gains, system = probes.spread(self.softest), self.discrete.system
        unstable = unstable_gains(system, self.linear, probes, loose, ranks) if ranks.any() else {}
        least, pairs = (
            max(1 / freedom.FREE, 0.03 * gains.max()),
            zip(probes.fields, gains, strict=True),
        )
        self.result.free_fields = [f for f, gain in pairs if gain > least or f in unstable]
        free = max([freedom.FREE, *(2 / gain for gain in unstable.values())])
        if self.result.free_fields:
            self.latent = self._latent_probes(self.discrete.system.solved_fields)
            arguments = self.latent, self.inner, self.rng, free
            self.free = freedom.free_modes(loose, self.linear, *arguments)

    def estimate_numerical_error(self, probes: Probes, draws: int) -> None:
        """One Gauss-Newton step, its sampling error, and the error too fine for it to see."""
        result, gradient = self.result, self.gradient[: self.inner]
        self.factor = self.linear.factor(1e-4 * result.loss, np.ones(self.inner))
        step = -self.factor.solve(gradient)
        result.reducible = -float(gradient @ step) / max(result.loss, 1e-300)
        step = self._determined(step[:, None])
        scatter = self._scatter(self.factor, draws)
        fine = self._unresolved(self.factor, np.roll(scatter, 1, axis=1))
        # Random signs overstate the sampling error of a smooth residual on evenly spread points.
        most = np.hypot(probes.spread(step), probes.spread(fine))
        scatter = fine + scatter * min(np.max(most / (probes.spread(scatter) + 1e-300)), 1)
        effects = probes.stacked(self.inner) @ scatter
        scatter = scatter @ linalg.eigh(effects.T @ effects)[1][:, ::-1]
        result.numerical_factor = _padded(np.hstack([step, scatter]), self.total)
        result.newton_step = result.numerical_factor[:, 0].copy()
        left = np.sqrt(result.loss * max(1 - result.reducible, 0))
        result.bound_factor = _padded(left * self._determined(self.softest), self.total)

    def _scatter(self, factor: Factor, draws: int) -> Array:
        """The steps that residuals of random sign would call for."""
        sizes = np.concatenate([np.hypot(r, np.median(np.abs(r))) for r in self.residuals.values()])
        sizes *= np.sqrt(max(1 - self.result.reducible, 0.1))  # what the step would leave of them
        sizes = np.pad(sizes, (0, len(self.linear.residuals) - len(sizes)))
        signs = self.rng.choice([-1.0, 1.0], (len(sizes), draws)) / np.sqrt(draws)
        gradients = np.asarray(self.linear.transposed(sizes[:, None] * signs))
        return self._determined(factor.solve(gradients[: self.inner]))

    def _unresolved(self, factor: Factor, scatter: Array) -> Array:
        """Stand-ins for the error behind the residual that the step leaves.

        A second damped solve keeps, of the scatter, the finest changes that the network can make
        where its residual is. Error that is finer still has about their ratio of field to residual.
        """
        changes = factor.solve(scatter)
        cost = max(
            np.sum(changes * self.linear.gram_times(changes)),
            3e-4 * np.sum(changes * scatter),
            1e-300,
        )
        left = self.result.loss * max(1 - self.result.reducible, 0)
        return self._determined(changes) * UNRESOLVED_GAIN * np.sqrt(left / cost)

    def infer(self) -> None:
        """Fit the modes to the readings, corrected for the numerical error."""
        discrete, state, result = self.discrete, self.state, self.result
        modes = self._outer_modes() if discrete.system.nested else []
        modes += [self.free] if self.free else []
        if not modes and not discrete.system.observed:
            return
        basis = np.hstack(
            [np.zeros((self.total, 0)), *(_padded(m.directions, self.total) for m in modes)]
        )
        size, errors = basis.shape[1], result.numerical_factor[:, :PROPAGATED]
        models, shifts = [], []
        if discrete.system.observed:
            batch = discrete.system.batch(discrete.system.reading_rows())
            what = f"{batch.count:,} readings of {size} unknown quantities"
            memory.require({what: 8 * batch.count * reading_size(size)})
            misfits, slopes = batch.along(state, np.hstack([basis, errors]))
            discrete.system.check_finite(batch, batch.split(misfits + slopes.sum(1)))
            misfits += slopes[:, size] if errors.size else 0
            for index, rows in batch.split(slopes).items():
                readings, noise = discrete.system.readings_of(index), discrete.noises[index]
                misfit = batch.split(misfits)[index]
                models.append(ReadingsModel(readings, noise, rows[:, :size], misfit))
                shifts.append(rows[:, size:])
        priors = [mode.prior for mode in modes]
        constraints = self._constraints(basis)
        regression, solution = regress(models, constraints, priors)
        result.constrained = bool(constraints)
        result.data_step = basis @ solution.mean
        result.noise_factor, result.prior_factor = basis @ solution.noise, basis @ solution.prior
        if shifts and errors.size:
            errors += basis @ regression.response(solution, shifts)
        for position, (index, model) in enumerate(
            zip(discrete.system.observed, models, strict=True)
        ):
            result.noise_fits[discrete.system.terms[index].name] = model.result(
                solution, regression.sources[position], position
            )

    def _record_losses(self, residuals: Mapping[int, Array]) -> None:
        terms = self.discrete.system.terms
        self.result.losses |= {terms[index].name: float(r @ r) for index, r in residuals.items()}

    def _determined(self, columns: Array, stiffest: float = SOFT_ERROR) -> Array:
        """Less their part along free modes, where a solve with the equations is arbitrary."""
        if self.free is None or self.free.stiffness is None:
            return columns
        jacobian, directions = self.latent.stacked(self.inner), self.free.directions
        amounts = (jacobian @ directions).T @ (jacobian @ columns)
        return columns - directions @ (amounts / (1 + self.free.stiffness[:, None] / stiffest))

    def _latent_probes(self, fields: list[str]) -> Probes:
        """On the fixed points where priors over functions are stated, crowded at the edges."""
        domain, rng = self.trial.domain, np.random.default_rng(0)
        count = 256 if domain.dimension == 1 else max(BLOCK // len(fields), 512)
        points = domain.sample(count, rng)
        points[::2] = towards_edges(domain, points[::2])
        probes = Probes(self.discrete, self.state, fields, points, True)
        used = {name for field in fields for name in self.trial.problem.fields[field]}
        probes.unit_points = probes.unit_points[:, [name in used for name in domain.names]]
        return probes

    def _outer_modes(self) -> list[Modes]:
        trial, state, modes = self.trial, self.state, []
        for index, name in enumerate(trial.parameters):
            direction = np.eye(1, self.total, state.parameter_span.start + index)[0]
            unknown = trial.problem.unknowns[name]
            free = state.scalars.parameters[index] - self.discrete.prior_shifts[index]
            modes.append(freedom.parameter_mode(unknown, free, direction))
        for index, part in enumerate(trial.parts):
            if part.inferred:
                probes = self._latent_probes(list(part.fields))
                modes.append(freedom.field_modes(state.span(index), probes))
        for mode in modes:
            mode.directions[: self.inner] += self._following(mode.directions)
        return modes

    def _following(self, directions: Array) -> Array:
        """How the solved weights move with these, so that the equations keep holding."""
        if self.factor is None:
            return 0 * directions[: self.inner]
        follow = -self.factor.solve(self.linear.gram_times(directions)[: self.inner])
        return self._determined(follow, 1e3)

    def _constraints(self, basis: Array) -> list[Source]:
        """What the equations say about the modes, as readings of known precision."""
        discrete, sources = self.discrete, []
        if discrete.system.side:
            batch = discrete.side_equations(self.state)
            misfit, slopes = batch.along(
                self.state, np.column_stack([self.result.newton_step, basis])
            )
            # Where a side equation reads the solved fields, it is no more exact than they are.
            scale = np.where(slopes[:, 0] == 0, EXACT, 30 * EXACT)
            sources.append(Source(slopes[:, 1:], misfit + slopes[:, 0], scale))
            self._record_losses(batch.split(misfit))
        if self.free and self.free.stiffness is not None:
            stiffness = self.free.stiffness + 1e-300
            design = np.eye(basis.shape[1])[-len(stiffness) :]
            sources.append(Source(design, np.zeros(len(stiffness)), stiffness**-0.5))
        if discrete.system.nested and self.trial.parameters and discrete.system.equations:
            sources += self._extra_conditions(basis)
        return sources

    def _extra_conditions(self, basis: Array) -> list[Source]:
        """The combinations of parameters that the equations fix by themselves.

        The network's own error in following a parameter must not pass for such a condition, so
        the cost has to dwarf the loss that is left. Nor may its liking for a smooth corner
        overrule the readings, so that has to be a fair share of the cost without following.
        """
        result, own = self.result, basis[:, : len(self.trial.parameters)]
        costs, vectors = linalg.eigh(own.T @ self.linear.gram_times(own))
        slopes = vectors.T @ own.T @ (self.gradient + self.linear.gram_times(result.newton_step))
        steps = slopes / np.maximum(costs, 1e-6)
        left = abs(result.loss * (1 - result.reducible) - np.sum((slopes * steps)[costs > 1e-6]))
        fixed = costs > max(1e-6, 1e5 * left)
        if self.discrete.system.observed:
            alone = np.zeros((self.total, len(vectors)))  # with the solved weights held
            alone[self.state.parameter_span] = vectors
            fixed &= costs > UNFOLLOWED * np.sum(alone * self.linear.gram_times(alone), 0)
        if not fixed.any():
            return []
        design = _padded(vectors[:, fixed], basis.shape[1]).T
        return [Source(design, steps[fixed], np.sqrt((left + EXACT**2) / costs[fixed]))]


def _padded(columns: Array, rows: int) -> Array:
    return np.pad(columns, [(0, rows - len(columns)), (0, 0)])
