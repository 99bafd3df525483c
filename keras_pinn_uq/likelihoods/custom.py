"""Noise that follows any TFP distribution."""

import keras
import numpy as np

from ..core.arrays import Config
from ..distributions.config import in_float64, law_from_config, law_to_config, support
from .base import Likelihood, Scale, tfd


@keras.saving.register_keras_serializable("keras_pinn_uq")
class Custom(Likelihood):
    """A reading minus the truth follows `distribution`, times `scale`.

    Giving a distribution directly as a term's `likelihood` is short for `Custom(distribution)`.

    Args:
        distribution: a scalar TFP distribution with one peak, which covers the whole real line.
        scale, independent: as for `Gaussian`.

    Example:
        >>> noise = pq.likelihoods.Custom(tfp.distributions.Laplace(0.0, 1.0), scale=None)
    """

    tails = (0.0,)

    def __init__(
        self, distribution: tfd.Distribution, scale: Scale = 1.0, independent: bool = False
    ) -> None:
        self.distribution = in_float64(distribution, "The noise distribution")
        if np.isfinite(support(self.distribution)).any():
            raise ValueError(
                f"The noise distribution must cover the real line. Received: {distribution}"
            )
        self._set_scale(scale)
        self.independent = bool(independent)

    def standard(self, tail: float) -> tfd.Distribution:
        return self.distribution

    def get_config(self) -> Config:
        return super().get_config() | {"distribution": law_to_config(self.distribution)}

    @classmethod
    def from_config(cls, config: Config) -> Likelihood:
        law = law_from_config(config["distribution"])
        return super().from_config(config | {"distribution": law})
