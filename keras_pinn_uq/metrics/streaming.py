"""Keras metrics of the law that a loss reads from a network's output."""

import keras
import numpy as np
import tensorflow as tf
from scipy import special
from tensorflow_probability import distributions as tfd

from ..core.arrays import Config, Tensor, check_level
from ..core.private import DiscreteDistributionMixin, lower_is_better
from ..losses import DistributionLoss, check_loss, targets_for

_NODES = np.linspace(-5, 5, 101)  # in probit(p), of a quadrature over the quantiles


class _LawMetric(keras.metrics.Mean):
    def __init__(self, loss: DistributionLoss, name: str, dtype: str | None) -> None:
        super().__init__(name=name, dtype=dtype or "float64")
        self.loss = check_loss(loss)

    def score(self, law: tfd.Distribution, targets: Tensor) -> Tensor:
        raise NotImplementedError

    def update_state(
        self, y_true: Tensor, y_pred: Tensor, sample_weight: Tensor | None = None
    ) -> None:
        law = self.loss.distribution(y_pred)
        try:
            scores = tf.cast(self.score(law, targets_for(law, y_true)), self.dtype)
        except NotImplementedError as error:
            raise ValueError(f"The metric '{self.name}' does not suit this law: {error}") from None
        per_target = scores.shape.rank >= max(len(y_pred.shape), 2)
        super().update_state(tf.reduce_mean(scores, -1) if per_target else scores, sample_weight)

    def get_config(self) -> Config:
        return super().get_config() | {"loss": keras.saving.serialize_keras_object(self.loss)}

    @classmethod
    def from_config(cls, config: Config) -> _LawMetric:
        return cls(**config | {"loss": keras.saving.deserialize_keras_object(config["loss"])})


@keras.saving.register_keras_serializable("keras_pinn_uq")
class RMSE(_LawMetric):
    """The root mean squared error of the mean. Keras's own would score every column as a mean.

    Args:
        loss: one of `pq.losses`, which says what the columns mean.

    Example:
        >>> float(pq.metrics.RMSE(pq.losses.GaussianNLL())([1.0], np.array([[3.0, 9.0]])))
        2.0
    """

    def __init__(
        self, loss: DistributionLoss, name: str = "rmse", dtype: str | None = None
    ) -> None:
        super().__init__(loss, name, dtype)
        lower_is_better(self)

    def score(self, law: tfd.Distribution, targets: Tensor) -> Tensor:
        return tf.square(targets - law.mean())

    def result(self) -> Tensor:
        return tf.sqrt(super().result())


@keras.saving.register_keras_serializable("keras_pinn_uq")
class NLL(_LawMetric):
    """Minus the log density of the targets: the loss without its regulariser.

    Args:
        loss: one of `pq.losses`, which says what the columns mean.

    Example:
        >>> round(float(pq.metrics.NLL(pq.losses.GaussianNLL())([0.0], np.array([[0.0, 1]]))), 3)
        0.919
    """

    def __init__(self, loss: DistributionLoss, name: str = "nll", dtype: str | None = None) -> None:
        super().__init__(loss, name, dtype)
        lower_is_better(self)

    def score(self, law: tfd.Distribution, targets: Tensor) -> Tensor:
        return -law.log_prob(targets)


@keras.saving.register_keras_serializable("keras_pinn_uq")
class CRPS(_LawMetric):
    """The continuous ranked probability score, E|X - y| - E|X - X'| / 2, in the targets' units.

    It is exact for normal and Student's t laws (Jordan, Krüger and Lerch, 2019), and otherwise a
    quadrature over the quantiles.

    Args:
        loss: one of `pq.losses`, which says what the columns mean.

    Example:
        >>> round(float(pq.metrics.CRPS(pq.losses.GaussianNLL())([0.0], np.array([[0.0, 1]]))), 3)
        0.234
    """

    def __init__(
        self, loss: DistributionLoss, name: str = "crps", dtype: str | None = None
    ) -> None:
        super().__init__(loss, name, dtype)
        lower_is_better(self)

    def score(self, law: tfd.Distribution, targets: Tensor) -> Tensor:
        if not isinstance(law, tfd.Normal | tfd.StudentT):
            shape = -1, *[1] * targets.shape.rank
            chances = tf.constant(special.ndtr(_NODES).reshape(shape), law.dtype)
            gaps = law.quantile(chances) - targets
            losses = (tf.cast(gaps > 0, law.dtype) - chances) * gaps
            return tf.reduce_sum(2 * losses * special.softmax(-(_NODES**2) / 2).reshape(shape), 0)
        error = targets - law.loc
        common = error * (2 * _cdf(law, targets) - 1)
        density = 2 * law.scale**2 * law.prob(targets)
        if isinstance(law, tfd.Normal):
            return common + density - law.scale / np.sqrt(np.pi)
        df = tf.convert_to_tensor(law.df)
        ratio = tf.exp(_log_beta_half(df - 0.5) - 2 * _log_beta_half(df / 2))
        spread = density * (df + (error / law.scale) ** 2) - 2 * law.scale * tf.sqrt(df) * ratio
        return common + spread / (df - 1)


@keras.saving.register_keras_serializable("keras_pinn_uq")
class Coverage(_LawMetric):
    """The share of targets inside the central interval.

    Args:
        loss: one of `pq.losses`, which says what the columns mean.
        level: the interval's probability, which the share should be near.

    Example:
        >>> coverage = pq.metrics.Coverage(pq.losses.GaussianNLL(), level=0.9)
        >>> float(coverage([1.6, 1.7], np.array([[0.0, 1], [0, 1]])))
        0.5
    """

    def __init__(
        self,
        loss: DistributionLoss,
        level: float = 0.95,
        name: str = "coverage",
        dtype: str | None = None,
    ) -> None:
        super().__init__(loss, name, dtype)
        self.level = check_level(level)

    def score(self, law: tfd.Distribution, targets: Tensor) -> Tensor:
        up_to = _cdf(law, targets)
        below = up_to - law.prob(targets) if isinstance(law, DiscreteDistributionMixin) else up_to
        inside = (up_to >= (1 - self.level) / 2) & (below <= (1 + self.level) / 2)
        return tf.cast(inside, law.dtype) + 0 * up_to  # a NaN never scores

    def get_config(self) -> Config:
        return super().get_config() | {"level": self.level}


def _cdf(law: tfd.Distribution, values: Tensor) -> Tensor:
    """TFP's own, for Student's t, takes seconds to trace and compile."""
    if not isinstance(law, tfd.StudentT):
        return law.cdf(values)
    z = (values - law.loc) / law.scale
    df = law.df + tf.zeros_like(z)
    tail = tf.math.betainc(df / 2, tf.ones_like(z) / 2, df / (df + z * z)) / 2
    return tf.where(z < 0, tail, 1 - tail)


def _log_beta_half(a: Tensor) -> Tensor:
    return tf.math.lgamma(a) + special.gammaln(0.5) - tf.math.lgamma(a + 0.5)
