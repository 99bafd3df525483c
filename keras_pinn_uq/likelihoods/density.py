"""A noise law as a table, from which robust fitting needs only interpolation."""

import functools

import numpy as np
import tensorflow as tf

from ..core.arrays import Array
from .base import Likelihood


class Density:
    """The standard noise of a likelihood, tabulated from its `log_prob`."""

    def __init__(self, likelihood: Likelihood, tail: float) -> None:
        law = likelihood.standard(tail)
        low, middle, high = np.quantile(law.sample(1024, seed=(0, 0)), [0.16, 0.5, 0.84])
        self.width = (high - low) / 2
        self.grid = middle + self.width * np.sinh(np.linspace(-16, 16, 8001))
        self.log_density = np.maximum(law.log_prob(self.grid), -1e300)
        self.mode = self.grid[np.argmax(self.log_density)]
        mass = np.exp(self.log_density) * np.gradient(self.grid)
        seen = mass > 1e-200
        self.score = -np.gradient(np.where(seen, self.log_density, 0), self.grid)
        inner = np.convolve(seen, np.ones(3), "same") > 2.5
        self.grid, self.log_density = self.grid[inner], self.log_density[inner]
        self.score, mass = self.score[inner], mass[inner]
        self.information = float(mass @ self.score**2)
        try:
            deviation = float(law.stddev())
        except NotImplementedError:
            deviation = np.sqrt(mass @ (self.grid - mass @ self.grid) ** 2)
        # A law with no variance, such as Cauchy's, is described by its central 68%.
        self.deviation = deviation if np.isfinite(deviation) else self.width

    def log_prob(self, noise: Array) -> Array:
        edge = np.clip(noise, self.grid[0], self.grid[-1])
        slope = np.interp(edge, self.grid, self.score)
        return np.interp(edge, self.grid, self.log_density) - slope * (noise - edge)

    def weights(self, noise: Array) -> Array:
        """Precisions about the mode with which least squares has the law's own gradient."""
        away = np.clip(noise, self.grid[0], self.grid[-1]) - self.mode
        away = np.copysign(np.maximum(np.abs(away), 0.1 * self.width), away)
        return np.maximum(np.interp(self.mode + away, self.grid, self.score) / away, 1e-30)


@functools.lru_cache(maxsize=64)
def density(likelihood: Likelihood, tail: float) -> Density:
    with tf.init_scope():
        return Density(likelihood, tail)


def most_likely(likelihood: Likelihood, errors: Array, floor: float | None) -> tuple[float, float]:
    """The scale and tail that best explain `errors`. With no `floor`, the scale is 1."""
    errors, candidates = errors[:: max(len(errors) // 4000, 1)], []
    for tail in likelihood.tails:
        law, scales = density(likelihood, tail), np.ones(1)
        if floor is not None:
            typical = max(np.quantile(np.abs(errors), 0.68), floor) / law.width
            scales = typical * np.geomspace(0.4, 2.5, 61)
        fits = law.log_prob(errors / scales[:, None]).mean(1) - np.log(scales)
        candidates.append((fits.max(), float(scales[np.argmax(fits)]), tail))
    return max(candidates)[1:]
