"""Sizes of the error. A NaN in either argument gives NaN, so a failed fit never scores well."""

from typing import Any

import numpy as np

from ..core.arrays import Array, as_numbers, rms


def paired(truth: Any, prediction: Any) -> tuple[Array, Array]:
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


def max_error(truth: Any, prediction: Any) -> float:
    """max |prediction - truth|."""
    return float(np.abs(np.subtract(*paired(truth, prediction))).max())


def mse(truth: Any, prediction: Any) -> float:
    """mean (prediction - truth)²."""
    return float(np.square(np.subtract(*paired(truth, prediction))).mean())


def rmse(truth: Any, prediction: Any) -> float:
    """The square root of `mse`."""
    return float(np.sqrt(mse(truth, prediction)))


def nrmse(truth: Any, prediction: Any) -> float:
    """`rmse` / (max truth - min truth), as in Yip, de Conto and Easwaran (2025)."""
    truth, prediction = paired(truth, prediction)
    if np.ptp(truth) == 0:
        raise ValueError("The truth is constant, so it has no range to divide by. Use rmse.")
    return rmse(truth, prediction) / float(np.ptp(truth))


def relative_l2(truth: Any, prediction: Any) -> float:
    """‖prediction - truth‖ / ‖truth‖."""
    truth, prediction = paired(truth, prediction)
    if not truth.any():
        raise ValueError("The truth is zero, so it has no norm to divide by. Use rmse.")
    return float(rms(prediction - truth) / rms(truth))


def mean_residual(truth: Any, prediction: Any) -> float:
    """mean |prediction - truth|, for the true source f and the operator applied to the fit."""
    return float(np.abs(np.subtract(*paired(truth, prediction))).mean())
