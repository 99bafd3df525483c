"""Randomised maximum likelihood (Oliver, He and Reynolds, 1996)."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import linalg

from ..core.arrays import Array
from ..estimation import freedom
from ..estimation.probes import Probes
from ..models.pinn import PINN
from .base import Refitted
from .queries import Query, bounds_of


class Ensemble(Refitted):
    """Members refitted to perturbed readings and priors, whose spread is then a posterior's.

    The perturbations have exactly the right mean and covariance in the directions that matter
    most, so a few members do the work of many. What no perturbation reaches (numerical error,
    and whatever the readings leave undetermined) is added from the model's own posterior.
    """

    def __init__(self, model: PINN, members: int = 8, seed: int = 0) -> None:
        super().__init__(model)
        if members < 3:
            raise ValueError(f"An ensemble needs at least 3 members. Received: {members}")
        objective, found = self.engine.objective, self.found
        widths = self._prior_widths()
        given = np.flatnonzero(widths)
        # How the estimate moves with each prior's centre, in its own standard deviations.
        factor = np.hstack([found.noise, found.rest])
        responses = factor @ factor[found.state.span(-3)][given].T / widths[given]
        reached = linalg.orth(np.linalg.lstsq(found.rest, responses)[0]) if given.size else None
        rest = found.rest if reached is None else found.rest - found.rest @ reached @ reached.T
        self.remainder = dataclasses.replace(
            self.remainder, factor=np.hstack([self.remainder.factor, rest])
        )
        self.members = [found.state]
        if not objective.nested:
            return  # nothing is random, so every member would be the model itself
        draws = self._draws(given, widths, members, np.random.default_rng(seed))
        tolerance, self.members = self.engine.progress.read().tolerance or 1e-4, []
        for draw in draws.T:
            with self._borrowed():
                objective.prior_shifts[given] = widths[given] * draw[: len(given)]
                self._perturb_readings(draw[len(given) :])
                self.engine.supervisor.restart()
                model.fit(verbose=0, tolerance=tolerance)
                self.members.append(self.engine.trial.layout().state())

    def _prior_widths(self) -> Array:
        """Of each unconstrained parameter; 0 where the user gave no prior."""
        problem = self.engine.problem
        unknowns = [problem.unknowns[name] for name in problem.parameters]
        pairs = zip(unknowns, self.found.state.parameters, strict=True)
        return np.array(
            [freedom.quadratic_prior(u, free)[1] if u.prior else 0.0 for u, free in pairs]
        )

    def _draws(self, given: Array, widths: Array, members: int, rng: np.random.Generator) -> Array:
        """`(priors + readings, members)` standard normal values."""
        objective, found = self.engine.objective, self.found
        factor = np.hstack([found.noise, found.rest])
        designs = [factor[found.state.span(-3)][given] / widths[given, None]]
        if objective.observed:
            batch = objective.readings()
            for index, rows in batch.split(batch.along(found.state, factor)[1]).items():
                designs.append(found.noise_fits[objective.terms[index].name].source.whitened(rows))
        design = np.vstack(designs)
        # The directions that move the parameters come first, and then those that move the fields.
        points = self.engine.problem.domain.sample(256, rng)
        effects = Probes(objective, found.state, objective.trial.fields, points, False).stacked()
        effects, by_parameter = effects @ factor, factor[found.state.span(-3)]
        by_parameter = by_parameter / np.linalg.norm(by_parameter, axis=1, keepdims=True)
        effects = np.vstack([3 * by_parameter, effects / (np.linalg.norm(effects) + 1e-300)])
        _, sizes, rotation = linalg.svd(effects, full_matrices=False)
        leading = linalg.svd(design @ rotation.T * sizes, full_matrices=False)[0][:, : members - 1]
        draws = rng.standard_normal((len(design), members))
        draws -= draws.mean(1, keepdims=True)
        exact = linalg.qr(np.c_[np.ones(members), rng.standard_normal((members, members - 1))])[0]
        exact = np.sqrt(members - 1) * exact[:, 1 : 1 + leading.shape[1]].T
        return draws + leading @ (exact - leading.T @ draws)

    def _perturb_readings(self, draw: Array) -> None:
        objective = self.engine.objective
        for index in objective.observed:
            term, readings = objective.terms[index], objective.readings_of(index)
            own, draw = np.split(draw, [len(readings.values)])
            fit = self.found.noise_fits[term.name]
            # With its scale held: learned again, it would count the perturbation as noise.
            values = readings.values + fit.source.coloured(own)
            changed = dataclasses.replace(readings, values=values, scale=fit.scales)
            self.engine.replace_term(dataclasses.replace(term, readings=changed))

    def _distribution(self, queries: Sequence[Query], shape: tuple[int, ...] | None) -> Any:
        bounds = bounds_of(queries)
        free = bounds.invert(self._member_values(queries))[0]
        values = np.array(bounds(free.mean(0)))
        spread = (free - free.mean(0)).T / np.sqrt(max(len(free) - 1, 1))
        extra = spread * bounds.invert(values)[1][:, None]
        return self.queries.describe(queries, shape, self.remainder, values, extra)
