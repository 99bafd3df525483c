"""Noise with outliers."""

import keras
import numpy as np

from ..core.arrays import Config, Tensor, as_number, refuse_variables
from .base import Likelihood, Scale, tfd

FREEDOMS = (2.2, 3.0, 4.0, 6.0, 10.0, 30.0)  # all above 2, so that a variance exists


@keras.saving.register_keras_serializable("keras_pinn_uq")
class StudentT(Likelihood):
    """Student's t noise, under which an outlier has next to no pull.

    Args:
        df: the degrees of freedom; learned by default.
        scale, independent: as for `Gaussian`.

    Example:
        >>> robust = pq.likelihoods.StudentT(df=4)
    """

    def __init__(
        self, df: float | None = None, scale: Scale = None, independent: bool = False
    ) -> None:
        refuse_variables(df, "`df`")
        self.df = None if df is None else as_number(df, "`df`")
        if self.df is not None and self.df <= 0:
            raise ValueError(f"`df` must be positive. Received: {df}")
        self.tails = FREEDOMS if self.df is None else (self.df,)
        self._set_scale(scale)
        self.independent = bool(independent)

    def standard(self, tail: float) -> tfd.Distribution:
        return self.predictive(np.float64(0), np.float64(1), tail)

    def predictive(self, mean: Tensor, scale: Tensor, tail: float) -> tfd.Distribution:
        return tfd.StudentT(np.float64(tail), mean, scale)

    def get_config(self) -> Config:
        return super().get_config() | {"df": self.df}
