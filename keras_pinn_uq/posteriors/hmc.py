"""Hamiltonian Monte Carlo over what the equations leave unknown."""

import dataclasses
import itertools
import warnings
from collections.abc import Callable, Sequence

import numpy as np
import tensorflow as tf
import tensorflow_probability as tfp
from scipy import linalg
from scipy.stats import qmc
from tensorflow_probability import distributions as tfd

from ..core.arrays import Array, Tensor
from ..core.curvature import one_blas_thread
from ..core.graphs import quiet
from ..distributions.draws import Draws
from ..exceptions import ConvergenceWarning
from ..likelihoods.density import density
from ..optimizers import LevenbergMarquardt
from ..residuals import State
from ..training import epochs, review, spline_fit
from ..training.second_order import NEAR_DAMPING, Descent
from ..training.settings import Settings
from .base import Model, Posterior
from .queries import Query, bounds_of

RADIUS = 3.2  # of the solved members, in the Gauss-Newton posterior's standard deviations
LEAPFROGS = 6


class HMC(Posterior):
    """Samples the parameters, the fields' free modes and the noise scales with TFP's HMC.

    Priors and likelihoods are exact. Chains over the weights themselves would have to bend the
    equations in order to move, so the solution's dependence on the parameters is a polynomial
    through solutions for a spread of them; its dependence on a field's modes is linear. The
    Gauss-Newton factor whitens the space.

    Args:
        model: a fitted `PINN`.
        draws: from each chain.
        chains: at least 2.
        warmup: draws that each chain discards first.
        seed: fixes the chains.

    Example:
        >>> round(float(pq.posteriors.HMC(model).distribution("k").mean()))
        2

    Attributes:
        r_hat: the largest split R-hat of any coordinate.
        effective_sample_size: the smallest of any coordinate.
    """

    def __init__(
        self, model: Model, draws: int = 500, chains: int = 4, warmup: int = 200, seed: int = 0
    ) -> None:
        super().__init__(model)
        self.discrete, self.found = self.result.discrete, self.result.assessment
        self.remainder = self.result.numerical_part
        if not self.discrete.splines:
            with one_blas_thread():
                self.found = review.assess_in_own_space(self.discrete, self.result.iterate)
        found, parameters = self.found, self.discrete.trial.problem.parameters
        if undetermined := [name for name in found.undetermined if name in parameters]:
            raise ValueError(f"{undetermined} is not determined, so HMC needs a prior for it.")
        if chains < 2 or draws < 4:
            raise ValueError(f"Expected chains >= 2 and draws >= 4. Received: {chains}, {draws}")
        self.seed, self.root = seed, self._whitening()
        size = self.root.shape[1]
        self.count = min(len(parameters), size)
        degree = 3 if self.count <= 2 else 2 if self.count <= 6 else 0
        powers = [
            np.bincount(np.array(factors, int), minlength=self.count)
            for order in range(degree + 1)
            for factors in itertools.combinations_with_replacement(range(self.count), order)
        ]
        self.powers = np.array(powers, int).reshape(len(powers), self.count)
        with one_blas_thread():
            self._solve_members()
        self.samples = np.zeros((draws * chains, size))
        self.r_hat, self.effective_sample_size = 1.0, float(draws * chains)
        self.noise_samples: dict[int, Array] = {}
        if size:
            self._sample(draws, chains, warmup)
        if not (self.r_hat < 1.05 and self.effective_sample_size > 100):
            warnings.warn(
                f"The chains have not mixed: R-hat is {self.r_hat:.3g} and the effective sample "
                f"size {self.effective_sample_size:.0f}. Take more draws, or more warm-up.",
                ConvergenceWarning,
                stacklevel=2,
            )

    def _whitening(self) -> Array:
        """A square root of the posterior, in which only the leading columns move parameters."""
        found = self.found
        factor = np.hstack([found.noise_factor, found.prior_factor])
        if not factor.size:
            return factor
        scaled = factor / (np.linalg.norm(factor, axis=1, keepdims=True) + 1e-300)
        _, sizes, rotation = linalg.svd(scaled, full_matrices=False)
        root = factor @ rotation[sizes > 1e-9 * sizes[0]].T
        by_parameter = root[found.state.parameter_span]
        return root @ linalg.qr(by_parameter.T)[0] if by_parameter.size else root

    def _basis(self, z: Tensor) -> Tensor:
        """Monomials in the coordinates that move the parameters."""
        z = z[..., : self.count] / RADIUS
        ladder = [tf.ones_like(z), z, z * z, z * z * z]
        ones = tf.ones(tf.shape(z)[:-1], "float64")
        columns = []
        for powers in self.powers:
            column = ones
            for index, power in enumerate(powers):
                column = column * ladder[power][..., index]
            columns.append(column)
        return tf.stack(columns, -1)

    def _solve_members(self) -> None:
        """Solve the equations again at a spread of the parameters."""
        discrete, found = self.discrete, self.found
        self.members: list[State] = []
        if len(self.powers) == 1 or not discrete.system.equations:
            return
        count = int(1.5 * len(self.powers)) + 1
        spread = 2 * qmc.Halton(self.count, scramble=False).random(count + 1)[1:] - 1
        self.design = np.zeros((count, self.root.shape[1]))
        self.design[:, : self.count] = RADIUS * spread / np.abs(spread).max()
        if discrete.splines:
            iterate, steps = self.result.iterate, found.data_step + self.design @ self.root.T
            guesses = (spline_fit.moved(discrete, found.state, s, iterate.state) for s in steps)
            self.members = [spline_fit.solved(discrete, s, iterate.status) for s in guesses]
            return
        system, rng = discrete.system, np.random.default_rng(self.seed)
        status = dataclasses.replace(
            self.result.iterate.status, warm_ups=epochs.WARM_UPS, target_loss=0
        )
        counts = discrete.sampler.counts(discrete.sampler.default_rows(found.state))
        for z in self.design:
            move = discrete, found.state, found.data_step + self.root @ z, Settings(), status
            rows = discrete.sampler.draw(found.state, counts, rng)
            rows = rows | (epochs.anchor_rows(*move) if found.free_fields else {})
            state = epochs.jump(*move)
            descent = Descent(system, LevenbergMarquardt(NEAR_DAMPING), system.batch(rows), status)
            for _ in range(30):
                state = descent.step(state)
                if sum(descent.losses.values()) < 2 * found.loss:
                    break
            self.members.append(state)

    def _emulator(self, linear: tuple[Array, Array], solved: Array) -> Callable[[Tensor], Tensor]:
        """From values and slopes along `[data_step, root]`, and the members' values."""
        centre, slopes = linear[0] + linear[1][:, 0], linear[1][:, 1:]
        if not self.members:
            return lambda z: tf.matmul(z, slopes.T) + centre
        excess = solved - centre - self.design @ slopes.T
        weights = np.linalg.lstsq(self._basis(tf.constant(self.design)), excess)[0]

        def emulate(z: Tensor) -> Tensor:
            # Far beyond the members a polynomial means nothing, so it is held at its last value.
            inside = tf.clip_by_value(z, -1.3 * RADIUS, 1.3 * RADIUS)
            terms = tf.concat([z, self._basis(inside)], -1)
            return tf.matmul(terms, np.vstack([slopes.T, weights])) + centre

        return emulate

    def _log_density(self) -> tuple[Callable[[Tensor], Tensor], list[int]]:
        """In `[z, whitened log noise scales]`, and the terms whose scales are learned."""
        discrete, found, size = self.discrete, self.found, self.root.shape[1]
        directions = np.column_stack([found.data_step, self.root])
        fits = {
            i: found.noise_fits[discrete.system.terms[i].name] for i in discrete.system.observed
        }
        learned = [i for i in fits if not discrete.noises[i].known]
        emulators = {}
        if fits:
            batch = discrete.system.batch(discrete.system.reading_rows())
            values, slopes = map(batch.split, batch.along(found.state, directions))
            solved = [batch.split(batch.values(member)) for member in self.members]
            for i in fits:
                emulators[i] = self._emulator(
                    (values[i], slopes[i]), np.array([s[i] for s in solved])
                )

        def readings(point: Tensor) -> Tensor:
            total = tf.zeros_like(point[:, 0])
            for i, fit in fits.items():
                count, log_scale = len(fit.errors), tf.zeros_like(total)
                if i in learned:
                    log_scale = point[:, size + learned.index(i)] / np.sqrt(2 * count)
                noise = -emulators[i](point[:, :size]) / fit.scales / tf.exp(log_scale)[:, None]
                likelihood = discrete.noises[i].likelihood
                if fit.correlation:
                    carried = fit.correlation * fit.source.follows
                    noise = (noise - tf.roll(noise, 1, 1) * carried) / np.sqrt(1 - carried**2)
                total += tf.reduce_sum(likelihood.standard(fit.tail).log_prob(noise), 1)
                total -= count * log_scale
            return total

        span, problem = found.state.parameter_span, self.discrete.trial.problem
        centres, rows = found.state.scalars.parameters + found.data_step[span], self.root[span]
        priors = [(i, problem.unknowns[n]) for i, n in enumerate(problem.parameters)]
        priors = [(i, unknown) for i, unknown in priors if unknown.prior is not None]

        def stated(point: Tensor) -> Tensor:
            free = tf.matmul(point[:, :size], rows.T) + centres
            return readings(point) + sum(unknown.log_prior(free[:, i]) for i, unknown in priors)

        if size == self.count and not found.constrained:
            return stated, learned
        # The fields' priors and the equations' extra conditions are Gaussian: they are what the
        # Gauss-Newton posterior holds beyond the readings and the stated priors.
        strengths, vectors = linalg.eigh(
            np.eye(size) - _curvature(stated, size + len(learned))[:size, :size]
        )
        root = vectors * np.sqrt(np.maximum(strengths, 0))
        origin = tf.zeros([1, size + len(learned)], "float64")
        slope = tfp.math.value_and_gradient(stated, origin)[1].numpy()[0, :size]

        def whole(point: Tensor) -> Tensor:
            z = point[:, :size]
            quadratic = tf.reduce_sum(tf.square(tf.matmul(z, root)), 1)
            return stated(point) - tf.reduce_sum(z * slope, 1) - quadratic / 2

        return whole, learned

    def _sample(self, draws: int, chains: int, warmup: int) -> None:
        target, learned = self._log_density()
        size = self.root.shape[1]
        # The factor is an average over noise models and priors; whiten this one's own curvature.
        strengths, vectors = linalg.eigh(_curvature(target, size + len(learned)))
        root = vectors / np.sqrt(np.maximum(strengths, 0.2))
        start = np.random.default_rng(self.seed).standard_normal((chains, len(root)))
        # A path of about a quarter period gives independent draws from a whitened normal law.
        kernel = tfp.mcmc.HamiltonianMonteCarlo(
            lambda white: target(tf.matmul(white, root.T)), np.float64(1.7 / LEAPFROGS), LEAPFROGS
        )

        @tf.function(jit_compile=True, autograph=False)
        def run() -> Tensor:
            seed = (self.seed, 1)
            return tfp.mcmc.sample_chain(
                draws, tf.constant(start), None, kernel, warmup, trace_fn=None, seed=seed
            )

        found = run.get_concrete_function()()
        self.r_hat = float(np.max(tfp.mcmc.potential_scale_reduction(found, split_chains=True)))
        with quiet("imaginary part"):  # of TFP's own Fourier transform
            sizes = tfp.mcmc.effective_sample_size(
                found, filter_beyond_positive_pairs=True, cross_chain_dims=1
            )
        self.effective_sample_size = float(np.min(sizes))
        flat = found.numpy().reshape(draws * chains, -1) @ root.T
        self.samples = flat[:, :size]
        for column, index in enumerate(learned):
            count = len(self.discrete.system.readings_of(index).values)
            self.noise_samples[index] = np.exp(flat[:, size + column] / np.sqrt(2 * count))

    def describe(self, queries: Sequence[Query], shape: tuple[int, ...] | None) -> tfd.Distribution:
        found, rng = self.found, np.random.default_rng(self.seed)
        factor = np.column_stack([found.data_step, self.root])
        own = dataclasses.replace(self.remainder, state=found.state, factor=factor)
        values, slopes, independent = map(np.array, self.queries.projected(queries, own))
        slopes = np.hstack([slopes, self.queries.projected(queries, self.remainder)[1]])
        bounds = bounds_of(queries)
        free, gain = bounds.invert(values)
        slopes, size = slopes / gain[:, None], 1 + self.root.shape[1]
        solved = (
            bounds.invert(self.queries.values_at(queries, self.members))[0]
            if self.members
            else np.zeros(0)
        )
        draws = self._emulator((free, slopes[:, :size]), solved)(self.samples).numpy()
        draws += rng.standard_normal((len(draws), slopes.shape[1] - size)) @ slopes[:, size:].T
        draws += rng.normal(0, np.sqrt(independent) / np.abs(gain), draws.shape)
        draws = np.array(bounds(draws))
        if any(query.term is not None for query in queries):
            draws += np.hstack([self._noise(query, rng) for query in queries])
        return Draws.of(draws, 1) if shape is None else Draws.of(draws.reshape(-1, *shape), 0)

    def _noise(self, query: Query, rng: np.random.Generator) -> Array:
        shape = len(self.samples), len(query.points)
        if query.term is None:
            return np.zeros(shape)
        likelihood, tail = (
            self.queries.noises[query.term].likelihood,
            self.result.laplace.laws[query.term, 1],
        )
        seed = rng.integers(2**31, size=2, dtype=np.int32)
        noise = likelihood.standard(tail).sample(shape, seed=seed).numpy()
        scale = np.sqrt(self.queries.noise(query.term, query.points, self.result.laplace))
        scale = scale / density(likelihood, tail).deviation
        return noise * scale * np.reshape(self.noise_samples.get(query.term, 1.0), (-1, 1))


def _curvature(log_density: Callable[[Tensor], Tensor], size: int) -> Array:
    """Minus the Hessian at the origin, over a tenth of a standard deviation."""
    steps = 0.1 * np.eye(size)
    slopes = tfp.math.value_and_gradient(log_density, tf.constant(np.vstack([-steps, steps])))[1]
    curvature = np.subtract(*np.split(slopes.numpy(), 2)) / 0.2
    return (curvature + curvature.T) / 2
