"""Evenly spread random points."""

import functools

import numpy as np
from scipy.stats import qmc

from .arrays import Array


@functools.lru_cache(maxsize=16)
def _sobol(dimension: int, power: int) -> Array:
    return qmc.Sobol(dimension, scramble=False).random_base2(power)


def quasi_random(count: int, dimension: int, rng: np.random.Generator) -> Array:
    """Sobol points in the unit cube under a random shift, which is cheaper than scrambling."""
    points = _sobol(dimension, max(count - 1, 1).bit_length())[:count] + rng.random(dimension)
    return points - np.floor(points)
