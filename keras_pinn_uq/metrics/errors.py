"""Sizes of the error. A NaN in either argument gives NaN, so a failed fit never scores well."""

import numpy as np
from numpy.typing import ArrayLike

from ..core.arrays import Array, as_numbers, rms


def paired(truth: ArrayLike, prediction: ArrayLike) -> tuple[Array, Array]:
    """Both in float64, by position. `(N,)` and `(N, 1)` mean the same; nothing is broadcast."""
    arrays = as_numbers(truth, "The truth"), as_numbers(prediction, "The prediction")
    first, second = (a[:, 0] if a.shape[1:] == (1,) else a for a in arrays)
    if first.shape != second.shape:
        raise ValueError(
            f"The truth has shape {arrays[0].shape}, but the prediction {arrays[1].shape}."
        )
    if not first.size:
        raise ValueError("There are no values to compare.")
    return first, second


def max_error(truth: ArrayLike, prediction: ArrayLike) -> float:
    """The largest absolute error.

    Args:
        truth, prediction: arrays of one shape.

    Returns:
        max |prediction - truth|.

    Example:
        >>> pq.metrics.max_error([1, 2], [1, 5])
        3.0
    """
    return float(np.abs(np.subtract(*paired(truth, prediction))).max())


def mse(truth: ArrayLike, prediction: ArrayLike) -> float:
    """The mean squared error.

    Args:
        truth, prediction: arrays of one shape.

    Returns:
        mean (prediction - truth)².

    Example:
        >>> pq.metrics.mse([1, 2], [1, 5])
        4.5
    """
    return float(np.square(np.subtract(*paired(truth, prediction))).mean())


def rmse(truth: ArrayLike, prediction: ArrayLike) -> float:
    """The root mean squared error.

    Args:
        truth, prediction: arrays of one shape.

    Returns:
        The square root of `mse`.

    Example:
        >>> pq.metrics.rmse([1, 2], [3, 4])
        2.0
    """
    return float(np.sqrt(mse(truth, prediction)))


def nrmse(truth: ArrayLike, prediction: ArrayLike) -> float:
    """The error against the truth's range, as in Yip, de Conto and Easwaran (2025).

    Args:
        truth, prediction: arrays of one shape.

    Returns:
        `rmse` / (max truth - min truth).

    Example:
        >>> pq.metrics.nrmse([0, 4], [1, 5])
        0.25
    """
    truth, prediction = paired(truth, prediction)
    if np.ptp(truth) == 0:
        raise ValueError("The truth is constant, so it has no range to divide by. Use rmse.")
    return rmse(truth, prediction) / float(np.ptp(truth))


def relative_l2(truth: ArrayLike, prediction: ArrayLike) -> float:
    """The error against the truth's norm.

    Args:
        truth, prediction: arrays of one shape.

    Returns:
        ‖prediction - truth‖ / ‖truth‖.

    Example:
        >>> pq.metrics.relative_l2([2, 2], [1, 3])
        0.5
    """
    truth, prediction = paired(truth, prediction)
    if not truth.any():
        raise ValueError("The truth is zero, so it has no norm to divide by. Use rmse.")
    return float(rms(prediction - truth) / rms(truth))


def mean_residual(truth: ArrayLike, prediction: ArrayLike) -> float:
    """The mean absolute residual of an equation.

    Args:
        truth: the true source f.
        prediction: the operator applied to the fit.

    Returns:
        mean |prediction - truth|.

    Example:
        >>> pq.metrics.mean_residual([1, 2], [1, 5])
        1.5
    """
    return float(np.abs(np.subtract(*paired(truth, prediction))).mean())
