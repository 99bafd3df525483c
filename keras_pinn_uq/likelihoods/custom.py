"""Noise that follows any TFP distribution."""

from typing import Any

import keras
import numpy as np

from ..distributions.config import law_from_config, law_to_config
from ..problem.unknown import in_float64
from .base import Likelihood


@keras.saving.register_keras_serializable("keras_pinn_uq")
class Custom(Likelihood):
    """A reading minus the truth follows `distribution`, times `scale` (as for `Gaussian`).

    The distribution must have one peak and cover the whole real line. Giving it directly as a
    term's `likelihood` is short for `Custom(distribution)`.
    """

    tails = (0.0,)

    def __init__(self, distribution: Any, scale: Any = 1.0, independent: bool = False) -> None:
        self.distribution = in_float64(distribution, "The noise distribution")
        ends = self.distribution.experimental_default_event_space_bijector()(
            np.array([-np.inf, np.inf])
        )
        if np.isfinite(ends).any():
            raise ValueError(
                f"The noise distribution must cover the real line. Received: {distribution}"
            )
        self._set_scale(scale)
        self.independent = bool(independent)

    def standard(self, tail: float) -> Any:
        return self.distribution

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"distribution": law_to_config(self.distribution)}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Likelihood:
        return super().from_config(
            config | {"distribution": law_from_config(config["distribution"])}
        )
