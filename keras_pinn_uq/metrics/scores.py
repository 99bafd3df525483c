"""Scores of a TFP distribution, whose batch has the truth's shape, averaged over that batch.

A NaN in the truth or the distribution gives NaN, so a failed fit never scores well.
"""

from typing import Any

import numpy as np
import tensorflow_probability as tfp
from scipy import special

from ..core.arrays import Array, as_numbers
from .errors import paired

LEVELS = np.arange(1, 100) / 100
_NODES = np.linspace(-5, 5, 401)  # further out, a probability rounds to 1 in float32
_BLOCK = 2**22  # quantiles at a time, to bound the memory


def coverage(truth: Any, distribution: Any, level: float = 0.95) -> float:
    """The share of true values inside the central interval of probability `level`."""
    return float(calibration_curve(truth, distribution, [level])[1][0])


def calibration_curve(truth: Any, distribution: Any, levels: Any = LEVELS) -> tuple[Array, Array]:
    """The `levels`, and the `coverage` at each."""
    truth, levels = _matched(truth, distribution), np.ravel(as_numbers(levels, "The levels"))
    low, high = _ends(distribution, levels)
    inside = np.where(np.isnan(truth - low + high), np.nan, (low <= truth) & (truth <= high))
    return levels, inside.reshape(len(levels), -1).mean(1)


def calibration_error(truth: Any, distribution: Any, levels: Any = LEVELS) -> float:
    """mean |coverage - level| over `levels`: 0 is perfect, and 0.5 the worst by default."""
    return float(np.abs(np.subtract(*calibration_curve(truth, distribution, levels))).mean())


def sharpness(truth: Any, distribution: Any, level: float = 0.95) -> float:
    """The mean width of the central interval. The truth is only checked for its shape."""
    _matched(truth, distribution)
    low, high = _ends(distribution, [level])
    return float((high - low).mean())


def interval_score(truth: Any, distribution: Any, level: float = 0.95) -> float:
    """The width, plus 2 / (1 - level) times the distance by which the interval misses (Winkler)."""
    truth, (low, high) = _matched(truth, distribution), _ends(distribution, [level])
    miss = np.maximum(low - truth, 0) + np.maximum(truth - high, 0)
    return float((high - low + 2 * miss / (1 - level)).mean())


def nll(truth: Any, distribution: Any) -> float:
    """-log density at the truth. Draws have none, so they get normal kernels, by Scott's rule."""
    truth = _matched(truth, distribution)
    if isinstance(distribution, tfp.distributions.Empirical):
        draws = np.asarray(distribution.samples, float)
        count = draws.shape[-1]
        width = draws.std(-1, keepdims=True) * count**-0.2
        if (width == 0).any():
            raise ValueError("Draws that are all equal have no density. Use crps.")
        logs = -(((truth[..., None] - draws) / width) ** 2) / 2 - np.log(width * count)
        return float(np.log(2 * np.pi) / 2 - special.logsumexp(logs, -1).mean())
    return -float(np.mean(distribution.log_prob(_cast(truth, distribution))))


def crps(truth: Any, distribution: Any) -> float:
    """The continuous ranked probability score, in the truth's units: E|X - y| - E|X - X'| / 2.

    Exact for draws. Otherwise 2 ∫ (1[y < q(p)] - p) (q(p) - y) dp over the quantiles q, by the
    trapezoid rule in probit(p), which is good to about four digits.
    """
    truth = _matched(truth, distribution)
    if isinstance(distribution, tfp.distributions.Empirical):
        gaps = np.sort(np.asarray(distribution.samples, float), -1) - truth[..., None]
        middles = (np.arange(gaps.shape[-1]) + 0.5) / gaps.shape[-1]
        return float(2 * (((gaps > 0) - middles) * gaps).mean())
    total, weights = 0.0, special.softmax(-(_NODES**2) / 2)
    for block in np.array_split(np.arange(len(_NODES)), min(1 + 401 * truth.size // _BLOCK, 401)):
        chances = special.ndtr(_NODES[block])
        gaps = (_quantiles(distribution, chances) - truth).reshape(len(block), -1)
        total += 2 * weights[block] @ (((gaps > 0) - chances[:, None]) * gaps).mean(1)
    return float(total)


def _matched(truth: Any, distribution: Any) -> Array:
    """The truth, in the batch's shape."""
    if not isinstance(distribution, tfp.distributions.Distribution):
        raise TypeError(f"Expected a TFP distribution. Received: {type(distribution).__name__}")
    if distribution.event_shape.rank:
        raise ValueError("These scores are taken point by point: ask without `joint=True`.")
    shape = tuple(distribution.batch_shape)
    return paired(truth, np.zeros(shape))[0].reshape(shape)


def _ends(distribution: Any, levels: Any) -> tuple[Array, Array]:
    levels = np.asarray(levels, float)
    if not levels.size or not ((levels > 0) & (levels < 1)).all():
        raise ValueError(f"A level must be between 0 and 1. Received: {levels.tolist()}")
    return _quantiles(distribution, (1 - levels) / 2), _quantiles(distribution, (1 + levels) / 2)


def _quantiles(distribution: Any, chances: Array) -> Array:
    """`(len(chances), *batch)`."""
    if isinstance(distribution, tfp.distributions.Empirical):  # its own does not broadcast
        return np.quantile(np.asarray(distribution.samples, float), chances, axis=-1)
    column = chances.reshape(-1, *[1] * distribution.batch_shape.rank)
    return np.asarray(distribution.quantile(_cast(column, distribution)), float)


def _cast(values: Array, distribution: Any) -> Array:
    return values.astype(getattr(distribution.dtype, "as_numpy_dtype", distribution.dtype))
