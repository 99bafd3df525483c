"""Scores of a TFP distribution, whose batch has the truth's shape, averaged over that batch.

A NaN in the truth or the distribution gives NaN, so a failed fit never scores well.
"""

import numpy as np
from numpy.typing import ArrayLike
from scipy import special
from tensorflow_probability import distributions as tfd

from ..core.arrays import Array, as_numbers
from .errors import paired

LEVELS = np.arange(1, 100) / 100
_NODES = np.linspace(-5, 5, 401)  # further out, a probability rounds to 1 in float32
_BLOCK = 2**22  # quantiles at a time, to bound the memory


def coverage(truth: ArrayLike, distribution: tfd.Distribution, level: float = 0.95) -> float:
    """How often the central interval holds the truth.

    Args:
        truth: the true values.
        distribution: a TFP distribution whose batch has their shape.
        level: the central interval's probability.

    Returns:
        The share of true values inside it.

    Example:
        >>> law = tfp.distributions.Normal(np.zeros(2), 1)
        >>> pq.metrics.coverage([0, 3], law)
        0.5
    """
    return float(calibration_curve(truth, distribution, [level])[1][0])


def calibration_curve(
    truth: ArrayLike, distribution: tfd.Distribution, levels: ArrayLike = LEVELS
) -> tuple[Array, Array]:
    """Coverage against the interval's level.

    Args:
        truth: the true values.
        distribution: a TFP distribution whose batch has their shape.
        levels: probabilities of central intervals; by default 0.01 to 0.99.

    Returns:
        The `levels`, and the `coverage` at each.

    Example:
        >>> law = tfp.distributions.Normal(np.zeros(2), 1)
        >>> pq.metrics.calibration_curve([0, 1], law, [0.5, 0.9])[1].tolist()
        [0.5, 1.0]
    """
    truth, levels = _matched(truth, distribution), np.ravel(as_numbers(levels, "The levels"))
    low, high = _ends(distribution, levels)
    inside = np.where(np.isnan(truth - low + high), np.nan, (low <= truth) & (truth <= high))
    return levels, inside.reshape(len(levels), -1).mean(1)


def calibration_error(
    truth: ArrayLike, distribution: tfd.Distribution, levels: ArrayLike = LEVELS
) -> float:
    """How far coverage is from the interval's level.

    Args:
        truth: the true values.
        distribution: a TFP distribution whose batch has their shape.
        levels: probabilities of central intervals; by default 0.01 to 0.99.

    Returns:
        mean |coverage - level| over `levels`: 0 is perfect, and 0.5 the worst by default.

    Example:
        >>> law = tfp.distributions.Normal(np.zeros(2), 1)
        >>> round(pq.metrics.calibration_error([9, 9], law), 2)
        0.5
    """
    return float(np.abs(np.subtract(*calibration_curve(truth, distribution, levels))).mean())


def sharpness(truth: ArrayLike, distribution: tfd.Distribution, level: float = 0.95) -> float:
    """How narrow the intervals are. The truth is only checked for its shape.

    Args:
        truth: the true values.
        distribution: a TFP distribution whose batch has their shape.
        level: the central interval's probability.

    Returns:
        The mean width of the central interval.

    Example:
        >>> law = tfp.distributions.Normal(np.zeros(2), 1)
        >>> round(pq.metrics.sharpness([0, 0], law), 2)
        3.92
    """
    _matched(truth, distribution)
    low, high = _ends(distribution, [level])
    return float((high - low).mean())


def interval_score(truth: ArrayLike, distribution: tfd.Distribution, level: float = 0.95) -> float:
    """Winkler's score, which rewards narrow intervals that hold.

    Args:
        truth: the true values.
        distribution: a TFP distribution whose batch has their shape.
        level: the central interval's probability.

    Returns:
        The mean of the width plus 2 / (1 - level) times the distance by which the interval misses.

    Example:
        >>> law = tfp.distributions.Normal(np.zeros(2), 1)
        >>> round(pq.metrics.interval_score([0, 3], law), 1)
        24.7
    """
    truth, (low, high) = _matched(truth, distribution), _ends(distribution, [level])
    miss = np.maximum(low - truth, 0) + np.maximum(truth - high, 0)
    return float((high - low + 2 * miss / (1 - level)).mean())


def nll(truth: ArrayLike, distribution: tfd.Distribution) -> float:
    """The negative log-likelihood. Draws have no density, so get normal kernels, by Scott's rule.

    Args:
        truth: the true values.
        distribution: a TFP distribution whose batch has their shape.

    Returns:
        The mean of -log density at the truth.

    Example:
        >>> law = tfp.distributions.Normal(np.zeros(2), 1)
        >>> round(pq.metrics.nll([0, 0], law), 3)
        0.919
    """
    truth = _matched(truth, distribution)
    if isinstance(distribution, tfd.Empirical):
        draws = np.asarray(distribution.samples, float)
        count = draws.shape[-1]
        width = draws.std(-1, keepdims=True) * count**-0.2
        if (width == 0).any():
            raise ValueError("Draws that are all equal have no density. Use crps.")
        logs = -(((truth[..., None] - draws) / width) ** 2) / 2 - np.log(width * count)
        return float(np.log(2 * np.pi) / 2 - special.logsumexp(logs, -1).mean())
    return -float(np.mean(distribution.log_prob(_cast(truth, distribution))))


def crps(truth: ArrayLike, distribution: tfd.Distribution) -> float:
    """The continuous ranked probability score, in the truth's units: E|X - y| - E|X - X'| / 2.

    Exact for draws. Otherwise 2 ∫ (1[y < q(p)] - p) (q(p) - y) dp over the quantiles q, by the
    trapezoid rule in probit(p), which is good to about four digits.

    Args:
        truth: the true values.
        distribution: a TFP distribution whose batch has their shape.

    Returns:
        The mean score; lower is better.

    Example:
        >>> law = tfp.distributions.Normal(np.zeros(2), 1)
        >>> round(pq.metrics.crps([0, 0], law), 2)
        0.23
    """
    truth = _matched(truth, distribution)
    if isinstance(distribution, tfd.Empirical):
        gaps = np.sort(np.asarray(distribution.samples, float), -1) - truth[..., None]
        middles = (np.arange(gaps.shape[-1]) + 0.5) / gaps.shape[-1]
        return float(2 * (((gaps > 0) - middles) * gaps).mean())
    total, weights = 0.0, special.softmax(-(_NODES**2) / 2)
    for block in np.array_split(np.arange(len(_NODES)), min(1 + 401 * truth.size // _BLOCK, 401)):
        chances = special.ndtr(_NODES[block])
        gaps = (_quantiles(distribution, chances) - truth).reshape(len(block), -1)
        total += 2 * weights[block] @ (((gaps > 0) - chances[:, None]) * gaps).mean(1)
    return float(total)


def _matched(truth: ArrayLike, distribution: tfd.Distribution) -> Array:
    """The truth, in the batch's shape."""
    if not isinstance(distribution, tfd.Distribution):
        raise TypeError(f"Expected a TFP distribution. Received: {type(distribution).__name__}")
    if distribution.event_shape.rank:
        raise ValueError("These scores are taken point by point: ask without `joint=True`.")
    shape = tuple(distribution.batch_shape)
    return paired(truth, np.zeros(shape))[0].reshape(shape)


def _ends(distribution: tfd.Distribution, levels: ArrayLike) -> tuple[Array, Array]:
    levels = np.asarray(levels, float)
    if not levels.size or not ((levels > 0) & (levels < 1)).all():
        raise ValueError(f"A level must be between 0 and 1. Received: {levels.tolist()}")
    return _quantiles(distribution, (1 - levels) / 2), _quantiles(distribution, (1 + levels) / 2)


def _quantiles(distribution: tfd.Distribution, chances: Array) -> Array:
    """`(len(chances), *batch)`."""
    if isinstance(distribution, tfd.Empirical):  # its own does not broadcast
        return np.quantile(np.asarray(distribution.samples, float), chances, axis=-1)
    column = chances.reshape(-1, *[1] * distribution.batch_shape.rank)
    return np.asarray(distribution.quantile(_cast(column, distribution)), float)


def _cast(values: Array, distribution: tfd.Distribution) -> Array:
    return values.astype(getattr(distribution.dtype, "as_numpy_dtype", distribution.dtype))
