"""Fitting the nu, alpha and beta of a network's evidential head to what the solution leaves."""

from collections.abc import Callable

import numpy as np
import tensorflow as tf
from scipy import optimize, special

from ..core.arrays import Array
from .noise import Noise

NU_RANGE = 1e-3, 1e3  # past these, one of the two variances is nothing beside the other
LARGEST_VARIANCE = 0.1  # in the head's unit: softplus acts as exp for a small beta only
PRIOR_WIDTH = 3.0  # of the variation in log nu and log beta


def fit_head(noise: Noise, points: Array, errors: Array, epistemic: Array) -> tuple[Array, float]:
    """The head's weights for this field, with the bias last; and the unit of its beta.

    The hidden layers and gamma stay as they are. Alpha and beta maximise the likelihood of the
    errors. No likelihood identifies nu, so it is fitted to aleatoric / `epistemic` variance.
    """
    layer = noise.head_layer
    weights = np.vstack([layer.kernel.numpy(), layer.bias.numpy()])[:, noise.head_columns]
    probes = np.eye(len(weights))[:-1, :, None] * np.eye(4)[0]  # each makes gamma one hidden unit
    hidden = np.stack([noise.head(tf.constant(points), p)[:, 0] for p in probes], 1)
    centre, size = hidden.mean(0), np.linalg.norm(hidden.std(0)) + 1e-12
    features = np.c_[(hidden - centre) / size, np.ones(len(hidden))]

    squares = errors**2 + 1e-12 * np.mean(errors**2) + 1e-300
    unit = max(float(squares.mean()) / LARGEST_VARIANCE, 1)
    alpha, beta_row = _fit_noise(features, squares / unit)
    aleatoric = unit * np.logaddexp(0, features @ beta_row) / (alpha - 1)
    nu_row = _fit_ratio(features, np.clip(aleatoric / (epistemic + 1e-300), *NU_RANGE))
    rows = np.stack([nu_row, np.eye(len(weights))[-1] * _softplus_inverse(alpha - 1), beta_row], 1)
    kernel = rows[:-1] / size
    return np.c_[weights[:, 0], np.vstack([kernel, rows[-1] - centre @ kernel])], unit


def _fit_noise(features: Array, squares: Array) -> tuple[float, Array]:
    """Student's t errors: one alpha, under a wide log-normal prior, and the logits of beta."""
    typical = float(np.median(squares) * 8)

    def cost(beta: Array, extra: Array) -> tuple[float, Array, Array]:
        excess, ratio = 3 * np.exp(extra[0]), squares / (2 * beta)
        alpha = 1 + excess
        nll = special.gammaln(alpha) - special.gammaln(alpha + 0.5) + np.log(beta) / 2
        nll += (alpha + 0.5) * np.log1p(ratio)
        by_alpha = special.digamma(alpha) - special.digamma(alpha + 0.5) + np.log1p(ratio)
        by_log_beta = 0.5 - (alpha + 0.5) * ratio / (1 + ratio)
        return nll.sum() + extra[0] ** 2 / 2, by_log_beta, extra + excess * by_alpha.sum()

    row, extra = _fit_softplus(features, typical, cost, 1)
    return 1 + 3 * float(np.exp(extra[0])), row


def _fit_ratio(features: Array, targets: Array) -> Array:
    def cost(nu: Array, extra: Array) -> tuple[float, Array, Array]:
        gaps = np.log(nu / targets)
        return float(gaps @ gaps / 2), gaps, extra

    return _fit_softplus(features, float(np.exp(np.log(targets).mean())), cost, 0)[0]


def _fit_softplus(
    features: Array,
    typical: float,
    cost: Callable[[Array, Array], tuple[float, Array, Array]],
    extras: int,
) -> tuple[Array, Array]:
    """Minimise cost(softplus(features @ row), extra), which also gives its slopes in the log."""
    start = _softplus_inverse(typical)
    gain, count = typical / special.expit(start), features.shape[1]
    precision = np.r_[np.full(count - 1, PRIOR_WIDTH**-2), 0]

    def total(free: Array) -> tuple[float, Array]:
        row, logits = free[:count], np.maximum(start + gain * features @ free[:count], -600)
        values = np.logaddexp(0, logits)
        found, by_log, by_extra = cost(values, free[count:])
        by_row = gain * features.T @ (by_log * special.expit(logits) / values) + precision * row
        return found + precision @ row**2 / 2, np.r_[by_row, by_extra]

    limits = [(None, None)] * count + [(-10, 10)] * extras
    with np.errstate(all="ignore"):
        best = optimize.minimize(total, np.zeros(count + extras), jac=True, bounds=limits).x
    return gain * best[:count] + start * np.eye(count)[-1], best[count:]


def _softplus_inverse(value: float) -> float:
    return float(value + np.log(-np.expm1(-value)))
