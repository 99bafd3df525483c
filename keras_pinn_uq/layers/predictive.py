"""A network's raw output as a mean and a band."""

from typing import Any

import keras
import tensorflow as tf

from ..core.arrays import Config, Tensor, check_level
from ..losses import DistributionLoss, check_loss

_OUTPUTS = "mean", "stddev", "lower", "upper"


@keras.saving.register_keras_serializable("keras_pinn_uq")
class Predictive(keras.Layer):
    """Turns the output that a loss scores into the law of a new target, as named tensors.

    Args:
        loss: one of `pq.losses`, which says what the columns mean.
        level: the probability between `lower` and `upper`.

    Returns:
        When called, a dict of `mean`, `stddev`, `lower` and `upper`, each `(..., targets)`.

    Example:
        >>> band = pq.layers.Predictive(pq.losses.GaussianNLL())
        >>> band(np.array([[1.0, 0.5]]))["upper"].numpy().round(2)
        array([[1.98]])
    """

    def __init__(self, loss: DistributionLoss, level: float = 0.95, **kwargs: Any) -> None:
        kwargs.setdefault("dtype", "float64")
        super().__init__(**kwargs)
        self.loss, self.level = check_loss(loss), check_level(level)

    def call(self, inputs: Tensor) -> dict[str, Tensor]:
        law = self.loss.distribution(inputs)
        chances = (tf.constant(0.5 + side * self.level / 2, law.dtype) for side in (-1, 1))
        values = law.mean(), law.stddev(), *map(law.quantile, chances)
        return dict(zip(_OUTPUTS, values, strict=True))

    def get_config(self) -> Config:
        loss = keras.saving.serialize_keras_object(self.loss)
        return super().get_config() | {"loss": loss, "level": self.level}

    @classmethod
    def from_config(cls, config: Config) -> Predictive:
        return cls(**config | {"loss": keras.saving.deserialize_keras_object(config["loss"])})
