"""Scores of a prediction against the truth: NumPy functions of `(truth, prediction)`."""

from .divergence import jensen_shannon
from .errors import max_error, mean_residual, mse, nrmse, relative_l2, rmse

__all__ = ["jensen_shannon", "max_error", "mean_residual", "mse", "nrmse", "relative_l2", "rmse"]
