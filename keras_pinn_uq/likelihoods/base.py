"""What every likelihood offers."""

import keras
import numpy as np
from numpy.typing import ArrayLike
from tensorflow_probability import bijectors as tfb
from tensorflow_probability import distributions as tfd

from ..core.arrays import Config, Tensor, as_numbers, refuse_variables
from ..layers.sigma import SigmaNetwork

type Scale = ArrayLike | SigmaNetwork | None


class Likelihood:
    """A reading is the truth plus scale * noise, where the noise follows `standard(tail)`.

    The scale is `known_scale`, or is learned: as one number, or as the function `network`.

    Example:
        >>> isinstance(pq.likelihoods.StudentT(), pq.likelihoods.Likelihood)
        True
    """

    known_scale: ArrayLike | None = None
    network: SigmaNetwork | None = None
    independent: bool = False  # whether neighbouring readings are known to be uncorrelated
    tails: tuple[float, ...] = ()  # the candidates for `tail`; none, for normal noise
    objective: str | None = None  # a published objective, minimised as it stands

    def _set_scale(self, scale: Scale) -> None:
        self.network = scale if isinstance(scale, SigmaNetwork) else None
        self.known_scale = None if self.network is not None else scale
        refuse_variables(self.known_scale, "`scale`")

    def standard(self, tail: float) -> tfd.Distribution:
        return tfd.Normal(np.float64(0), np.float64(1))

    def predictive(self, mean: Tensor, scale: Tensor, tail: float) -> tfd.Distribution:
        scaled = tfd.TransformedDistribution(self.standard(tail), tfb.Scale(scale + 0 * mean))
        return tfd.TransformedDistribution(scaled, tfb.Shift(mean))

    def loss(self, misfit: Tensor, law: Tensor) -> Tensor:
        """The published objective, given the learned parameters of the law at each point."""
        raise NotImplementedError

    def get_config(self) -> Config:
        known = self.known_scale
        scale = None if known is None else as_numbers(known, "`scale`").tolist()
        if self.network is not None:
            scale = keras.saving.serialize_keras_object(self.network)
        return {"scale": scale, "independent": self.independent}

    @classmethod
    def from_config(cls, config: Config) -> Likelihood:
        if isinstance(config.get("scale"), dict):
            network = keras.saving.deserialize_keras_object(config["scale"])
            if shapes := config["scale"].get("build_config"):  # Keras would defer it until too late
                network.build_from_config(shapes)
            config = config | {"scale": network}
        return cls(**config)


def check_objective(objective: str | None, *allowed: str) -> str | None:
    if objective is not None and objective not in allowed:
        raise ValueError(f"`objective` must be None or one of {allowed}. Received: {objective!r}")
    return objective
