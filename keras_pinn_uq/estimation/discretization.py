"""All that stays fixed during a fit."""

from dataclasses import dataclass, replace

import numpy as np

from ..analysis import Clock
from ..collocation import Setting
from ..collocation.reference import Reference
from ..core.arrays import Array
from ..problem.problem import Term
from ..residuals import Batch, State, Trial
from ..residuals.sampler import Sampler
from ..residuals.scaling import Scaling
from ..residuals.system import System
from .noise import Noise, make_noises

SIDE_POINTS = 128


@dataclass(frozen=True, eq=False)
class Discretization:
    """The residual system, how it is scaled and sampled, and each term's noise."""

    system: System
    scaling: Scaling
    sampler: Sampler
    noises: tuple[Noise, ...]
    seed: int
    prior_shifts: Array  # of each unconstrained parameter's prior, in an ensemble's member
    splines: Setting | None
    reference: Reference  # for a network

    @classmethod
    def of(cls, trial: Trial, seed: int, clock: Clock | None) -> Discretization:
        system = System(trial)
        scaling, noises = Scaling(system), make_noises(system.terms, trial, seed)
        shifts = np.zeros(len(trial.parameters))
        sampler = Sampler(scaling, clock)
        splines = Setting(sampler) if trial.splines else None
        return cls(
            system, scaling, sampler, tuple(noises), seed, shifts, splines, Reference(sampler)
        )

    @property
    def setting(self) -> Setting:
        assert self.splines is not None
        return self.splines

    @property
    def trial(self) -> Trial:
        return self.system.trial

    def with_terms(self, terms: list[Term]) -> Discretization:
        return replace(self, system=self.system.with_terms(terms))

    def rng(self, *keys: int) -> np.random.Generator:
        """Every draw is keyed on the seed and saved counters, so a resumed run is the same run."""
        return np.random.default_rng([self.seed, *keys])

    def side_equations(self, state: State) -> Batch:
        system, rng = self.system, np.random.default_rng(0)
        points = {index: system.regions[index].sample(SIDE_POINTS, rng) for index in system.side}
        return system.batch(self.sampler.weighted(state, points))

    def outer_losses(self, state: State) -> dict[str, float]:
        """Readings' mean squared misfits, in their own units, and side equations' losses."""
        system, losses = self.system, dict[int, float]()
        if system.observed:
            batch = system.batch(system.reading_rows())
            losses |= {i: float(np.mean(r**2)) for i, r in batch.split(batch.values(state)).items()}
        if system.side:
            batch = self.side_equations(state)
            losses |= batch.losses(batch.values(state))
        return {system.terms[index].name: loss for index, loss in losses.items()}
