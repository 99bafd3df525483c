"""Keras metrics, and scores as functions of `(truth, prediction)` or `(truth, distribution)`."""

from .divergence import jensen_shannon
from .errors import max_error, mean_residual, mse, nrmse, relative_l2, rmse
from .scores import (
    calibration_curve,
    calibration_error,
    coverage,
    crps,
    interval_score,
    nll,
    sharpness,
)
from .streaming import CRPS, NLL, RMSE, Coverage

__all__ = [
    "CRPS",
    "NLL",
    "RMSE",
    "Coverage",
    "calibration_curve",
    "calibration_error",
    "coverage",
    "crps",
    "interval_score",
    "jensen_shannon",
    "max_error",
    "mean_residual",
    "mse",
    "nll",
    "nrmse",
    "relative_l2",
    "rmse",
    "sharpness",
]
