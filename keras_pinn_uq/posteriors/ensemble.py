"""Randomised maximum likelihood (Oliver, He and Reynolds, 1996)."""

import dataclasses
import warnings
from collections.abc import Sequence

import numpy as np
from scipy import linalg
from tensorflow_probability import distributions as tfd

from ..core.arrays import Array
from ..core.curvature import one_blas_thread
from ..estimation import freedom
from ..estimation.probes import Probes
from ..exceptions import ConvergenceWarning
from ..problem.problem import Term
from ..training.second_order import solve
from ..training.settings import TOLERANCE, Settings
from .base import Model, Posterior
from .queries import Query, bounds_of


class Ensemble(Posterior):
    """Members refitted to perturbed readings and priors, whose spread is then a posterior's.

    The perturbations have exactly the right mean and covariance in the directions that matter
    most, so a few members do the work of many. What no perturbation reaches (numerical error,
    and whatever the readings leave undetermined) is added from the model's own posterior.

    Args:
        model: a fitted `PINN`.
        members: how many refits, each by Levenberg-Marquardt.
        seed: fixes the perturbations.

    Example:
        >>> law = pq.posteriors.Ensemble(model, members=3).distribution("k")
        >>> round(float(law.mean()))
        2
    """

    def __init__(self, model: Model, members: int = 8, seed: int = 0) -> None:
        super().__init__(model)
        self.discrete, self.found = self.result.discrete, self.result.assessment
        self.remainder = self.result.numerical_part
        if members < 3:
            raise ValueError(f"An ensemble needs at least 3 members. Received: {members}")
        discrete, found = self.discrete, self.found
        widths = self._prior_widths()
        given = np.flatnonzero(widths)
        # How the estimate moves with each prior's centre, in its own standard deviations.
        factor = np.hstack([found.noise_factor, found.prior_factor])
        responses = factor @ factor[found.state.parameter_span][given].T / widths[given]
        reached = (
            linalg.orth(np.linalg.lstsq(found.prior_factor, responses)[0]) if given.size else None
        )
        rest = (
            found.prior_factor
            if reached is None
            else found.prior_factor - found.prior_factor @ reached @ reached.T
        )
        self.remainder = dataclasses.replace(
            self.remainder, factor=np.hstack([self.remainder.factor, rest])
        )
        self.members = [found.state]
        if not discrete.system.nested:
            return  # nothing is random, so every member would be the model itself
        draws = self._draws(given, widths, members, np.random.default_rng(seed))
        start, self.members = self.result.iterate.for_new_readings(), []
        for draw in draws.T:
            shifts = np.zeros(len(widths))
            shifts[given] = widths[given] * draw[: len(given)]
            perturbed = discrete.with_terms(self._perturbed_terms(draw[len(given) :]))
            perturbed = dataclasses.replace(perturbed, prior_shifts=shifts)
            with one_blas_thread():
                member = solve(perturbed, start, Settings(start.status.tolerance or TOLERANCE))
            if not member.status.verdict.converged:
                warnings.warn("A member did not converge.", ConvergenceWarning, stacklevel=2)
            self.members.append(member.state)

    def _prior_widths(self) -> Array:
        """Of each unconstrained parameter; 0 where the user gave no prior."""
        problem = self.discrete.trial.problem
        unknowns = [problem.unknowns[name] for name in problem.parameters]
        pairs = zip(unknowns, self.found.state.scalars.parameters, strict=True)
        return np.array(
            [freedom.quadratic_prior(u, free)[1] if u.prior else 0.0 for u, free in pairs]
        )

    def _draws(self, given: Array, widths: Array, members: int, rng: np.random.Generator) -> Array:
        """`(priors + readings, members)` standard normal values."""
        discrete, found = self.discrete, self.found
        factor = np.hstack([found.noise_factor, found.prior_factor])
        designs = [factor[found.state.parameter_span][given] / widths[given, None]]
        if discrete.system.observed:
            batch = discrete.system.batch(discrete.system.reading_rows())
            for index, rows in batch.split(batch.along(found.state, factor)[1]).items():
                designs.append(
                    found.noise_fits[discrete.system.terms[index].name].source.whitened(rows)
                )
        design = np.vstack(designs)
        # The directions that move the parameters come first, and then those that move the fields.
        points = self.discrete.trial.problem.domain.sample(256, rng)
        effects = Probes(discrete, found.state, discrete.trial.fields, points, False).stacked()
        effects, by_parameter = effects @ factor, factor[found.state.parameter_span]
        by_parameter = by_parameter / np.linalg.norm(by_parameter, axis=1, keepdims=True)
        effects = np.vstack([3 * by_parameter, effects / (np.linalg.norm(effects) + 1e-300)])
        _, sizes, rotation = linalg.svd(effects, full_matrices=False)
        leading = linalg.svd(design @ rotation.T * sizes, full_matrices=False)[0][:, : members - 1]
        draws = rng.standard_normal((len(design), members))
        draws -= draws.mean(1, keepdims=True)
        exact = linalg.qr(np.c_[np.ones(members), rng.standard_normal((members, members - 1))])[0]
        exact = np.sqrt(members - 1) * exact[:, 1 : 1 + leading.shape[1]].T
        return draws + leading @ (exact - leading.T @ draws)

    def _perturbed_terms(self, draw: Array) -> list[Term]:
        system, terms = self.discrete.system, list(self.discrete.system.terms)
        for index in system.observed:
            readings, fit = system.readings_of(index), self.found.noise_fits[terms[index].name]
            own, draw = np.split(draw, [len(readings.values)])
            # With its scale held: learned again, it would count the perturbation as noise.
            values = readings.values + fit.source.coloured(own)
            changed = dataclasses.replace(readings, values=values, scale=fit.scales)
            terms[index] = dataclasses.replace(terms[index], readings=changed)
        return terms

    def describe(self, queries: Sequence[Query], shape: tuple[int, ...] | None) -> tfd.Distribution:
        bounds = bounds_of(queries)
        free = bounds.invert(self.queries.values_at(queries, self.members))[0]
        values = np.array(bounds(free.mean(0)))
        spread = (free - free.mean(0)).T / np.sqrt(max(len(free) - 1, 1))
        extra = spread * bounds.invert(values)[1][:, None]
        return self.queries.describe(queries, shape, self.remainder, values, extra)
