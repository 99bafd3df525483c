"""Readings as sources of the regression, reweighted where their noise is not normal."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..core.arrays import Array, rms
from ..likelihoods.density import density, most_likely
from ..problem.readings import Readings
from .noise import Noise
from .regression import STRETCH, Colouring, Prior, Regression, Solution, Source, widening

EXACT = 1e-6  # the least noise of a reading, relative to their spread
ROUNDS = 8


@dataclass
class NoiseFit:
    """The noise is `multiple` * the term's `Noise.shape` * its likelihood's `standard(tail)`."""

    multiple: float
    tail: float
    deviation: float  # a reading's rms standard deviation
    correlation: float
    errors: Array  # reading minus prediction, in standard deviations
    squares: Array  # squared errors in the readings' units, with outliers weighted down
    leverages: Array
    scales: Array  # of each reading's law
    source: Colouring  # the normal noise that carries as much information
    weights: Array  # below 1 for outliers

    def whitened(self, misfit: Array) -> Array:
        return self.source.whitened((np.sqrt(self.weights) * misfit)[:, None])[:, 0]


class ReadingsModel:
    """One term's readings, linearised: prediction - reading = misfit + design @ coefficients."""

    def __init__(self, readings: Readings, noise: Noise, design: Array, misfit: Array) -> None:
        self.likelihood, self.design, self.misfit = noise.likelihood, design, misfit
        self.per_reading = readings.scale is not None
        self.known = self.per_reading or noise.known
        self.shape = np.asarray(noise.shape(readings.points))
        self.shape = self.shape if readings.scale is None else readings.scale
        self.follows = readings.follows & (not self.likelihood.independent)
        size = readings.values.std() or np.abs(readings.values).max() or rms(misfit) or 1
        self.floor = EXACT * size / rms(self.shape)
        self.robust = bool(self.likelihood.tails)
        self.multiple, self.tail, self.weights = 1.0, 0.0, np.ones(len(misfit))

    def source(self, solution: Solution | None, last: bool) -> Source:
        follows = self.follows if last else np.zeros_like(self.follows)
        if not self.robust or solution is None:
            floor = None if self.known and not self.robust else self.floor
            return Source(self.design, self.misfit, self.shape, floor, follows)
        fitted = self.design @ solution.mean
        errors = -(self.misfit + fitted) / self.shape
        unfitted = errors / np.sqrt(1 - min(self._leverages(solution).mean(), 0.7))
        floor = None if self.known else self.floor
        self.multiple, self.tail = most_likely(self.likelihood, unfitted, floor)
        law, scale = density(self.likelihood, self.tail), self.multiple * self.shape
        away = errors / self.multiple - law.mode
        self.weights = law.weights(away + law.mode)
        if not last:  # iteratively reweighted least squares
            misfit = self.misfit + scale * law.mode
            return Source(self.design, misfit, scale / np.sqrt(self.weights), None, follows)
        # The weights overstate what is known. Fisher's information does not, and has the same fit.
        misfit = -fitted - scale * self.weights * away / law.information
        return Source(self.design, misfit, scale / np.sqrt(law.information), None, follows)

    def result(self, solution: Solution, source: Source, position: int) -> NoiseFit:
        deviation = 1.0
        if self.robust:
            deviation = density(self.likelihood, self.tail).deviation
        else:
            self.multiple = float(solution.multiples[position])
        errors = -(self.misfit + self.design @ solution.mean)
        return NoiseFit(
            self.multiple * (rms(self.shape) if self.per_reading else 1),
            self.tail,
            float(deviation * self.multiple * rms(self.shape)),
            float(solution.correlations[position]),
            errors / (deviation * self.multiple * self.shape),
            self.weights * errors**2,
            self._leverages(solution),
            self.multiple * self.shape,
            Colouring(
                source.scale * solution.multiples[position] * widening(solution.freedoms[position]),
                self.follows,
                float(solution.correlations[position]),
            ),
            self.weights,
        )

    def _leverages(self, solution: Solution) -> Array:
        stretches = np.split(self.design, range(STRETCH, len(self.design), STRETCH))
        factor = solution.factor
        variances = np.concatenate([np.sum((rows @ factor) ** 2, 1) for rows in stretches])
        return np.minimum(variances * self.weights / (self.multiple * self.shape) ** 2, 0.95)


def regress(
    models: Sequence[ReadingsModel], constraints: Sequence[Source], priors: Sequence[Prior]
) -> tuple[Regression, Solution]:
    last, solution = not any(model.robust for model in models), None
    for done in range(ROUNDS + 1):
        last = last or done == ROUNDS
        regression = Regression([*(m.source(solution, last) for m in models), *constraints], priors)
        before, solution = solution, regression.solve()
        if last:
            break
        for position, model in enumerate(models):
            if before is None and model.robust:
                model.multiple = float(solution.multiples[position])
        spread = np.linalg.norm(solution.factor, axis=1)
        last = before is not None and (np.abs(solution.mean - before.mean) <= 0.02 * spread).all()
    assert solution is not None
    return regression, solution
