"""How the size of the noise varies over the domain."""

from collections.abc import Callable

import numpy as np
from scipy import linalg, special
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from ..core.arrays import Array
from .freedom import rational_quadratic

LENGTHS = np.geomspace(3, 0.1, 8)
AMPLITUDES = np.array([0.03, 0.15, 0.3, 0.55, 1.0, 1.8])
MOST_READINGS = 5000


def smooth_log_scale(
    points: Array, squares: Array, freedoms: Array, knots: Array
) -> Callable[[Array], Array]:
    """log sigma as a Gaussian process, averaged over its length and amplitude by evidence.

    A reading adds -freedom * log sigma - square / (2 sigma^2) to the log-likelihood. Its freedom
    is 1 - leverage, so a fit cannot shrink sigma by passing through its readings.
    """
    chosen = np.unique(np.linspace(0, len(points) - 1, MOST_READINGS).astype(int))
    points, squares, freedoms = points[chosen], squares[chosen], np.maximum(freedoms[chosen], 1e-3)
    level = 0.5 * np.log(squares.sum() / freedoms.sum() + 1e-300)
    squares = squares * np.exp(-2 * level)
    maps, evidences = [], []
    for length in LENGTHS:
        variances, vectors = linalg.eigh(_kernel(knots, knots, length))
        kept = variances > 1e-7 * variances[-1]
        whitening = vectors[:, kept] / np.sqrt(variances[kept])
        features = _kernel(points, knots, length) @ whitening
        mean = freedoms @ features / freedoms.sum()
        features -= mean  # the level is then free, and orthogonal to the rest
        information, rotation = linalg.eigh(2 * features.T @ (freedoms[:, None] * features))
        features = features @ rotation
        precision = information[:, None] + AMPLITUDES**-2
        weights, levels = np.zeros_like(precision), np.zeros(len(AMPLITUDES))
        for _ in range(40):  # Fisher scoring, for all amplitudes at once
            logs = levels + features @ weights
            slopes = squares[:, None] * np.exp(-2 * logs) - freedoms[:, None]
            step = (features.T @ slopes - weights / AMPLITUDES**2) / precision
            shift = slopes.sum(0) / (2 * freedoms.sum())
            largest = np.abs(shift + features @ step).max(0)
            damping = 0.7 / np.maximum(1, 2 * largest)
            weights, levels = weights + damping * step, levels + damping * shift
            if largest.max() < 0.005:
                break
        logs = levels + features @ weights
        fit = -freedoms @ logs - 0.5 * squares @ np.exp(-2 * logs)
        cost = np.sum(weights**2 / AMPLITUDES**2 + np.log(precision * AMPLITUDES**2), 0) / 2
        evidences.append(fit - cost)
        weights = rotation @ weights
        maps.append((whitening @ weights, levels - mean @ weights))
    shares = special.softmax(evidences)

    def log_scale(at: Array) -> Array:
        parts = zip(LENGTHS, maps, shares, strict=True)
        return level + sum((_kernel(at, knots, n) @ w + c) @ share for n, (w, c), share in parts)

    return log_scale


def local_log_scale(points: Array, residuals: Array, at: Array) -> Array:
    """The log of the rms residual about each point of `at`."""
    neighbours = KDTree(points).query(at, list(range(1, min(8, len(points)) + 1)))[1]
    squares = np.mean(residuals[neighbours] ** 2, 1)
    return 0.5 * np.log(squares + 1e-6 * squares.mean() + 1e-200)


def _kernel(first: Array, second: Array, length: float) -> Array:
    return rational_quadratic(cdist(first, second, "sqeuclidean"), length)
