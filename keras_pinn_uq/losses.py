"""Negative log-likelihoods as Keras losses. They work in any Keras model."""

import math
from collections.abc import Callable
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from tensorflow_probability import distributions as tfd

from .core.arrays import (
    Coefficient,
    Config,
    Tensor,
    as_coefficient,
    as_tensor,
    coefficient_as,
    value_of,
)
from .distributions import NormalInverseGamma

REGULARIZERS = ("amini", "meinert")


def evidential_terms(
    y_true: Tensor, output: Tensor, regularizer: str = "amini"
) -> tuple[Tensor, Tensor]:
    """The NLL and the regulariser of each target, both `(..., units)` and of `output`'s type.

    With r = y - gamma and Omega = 2 beta (1 + nu), minus the Student-t's log density is

        log(pi / nu) / 2 - alpha log Omega + (alpha + 1/2) log(r² nu + Omega)
        + log Gamma(alpha) - log Gamma(alpha + 1/2).

    The regulariser is |r| (2 nu + alpha) for "amini" (Amini et al., 2020), and
    (r / w)² (2 nu + alpha), with w the Student-t's scale, for "meinert" (Meinert et al., 2023).

    Args:
        y_true: the targets.
        output: that of a `layers.NormalInverseGamma`, `(..., 4 * units)`.
        regularizer: "amini" or "meinert".

    Returns:
        The pair `(nll, regulariser)`.

    Example:
        >>> nll, penalty = pq.losses.evidential_terms([1.0], np.array([[0.0, 1, 2, 1]]))
        >>> penalty.numpy()
        array([[4.]])
    """
    _check_regularizer(regularizer)
    output = tf.convert_to_tensor(output, dtype_hint=tf.float64)
    # In float32, the gradient in alpha is lost to cancellation above about 100.
    evidence = NormalInverseGamma.from_output(tf.cast(output, tf.float64))
    gamma, nu, alpha, beta = evidence.gamma, evidence.nu, evidence.alpha, evidence.beta
    error = _paired(y_true, gamma.shape, tf.shape(gamma), tf.float64) - gamma
    width = 2 * beta * (1 + 1 / nu)  # Omega / nu
    nll = (alpha + 0.5) * tf.math.log1p(tf.square(error) / width) + tf.math.log(np.pi * width) / 2
    nll += _log_gamma_ratio(alpha)
    size = tf.abs(error) if regularizer == "amini" else 2 * alpha * tf.square(error) / width
    return tf.cast(nll, output.dtype), tf.cast(size * (2 * nu + alpha), output.dtype)


def _log_gamma_ratio(alpha: Tensor) -> Tensor:
    """log Gamma(alpha) - log Gamma(alpha + 1/2), to 1e-13, at a fraction of `lgamma`'s cost.

    The recurrence takes alpha up by 12, to where the asymptotic series holds.
    """
    ratio = math.prod((1 + 0.5 / (alpha + k) for k in range(1, 12)), start=1 + 0.5 / alpha)
    inverse, series = 1 / (alpha + 12), 0.0
    for coefficient in (31 / 18432, -17 / 14336, 1 / 640, -1 / 192, 1 / 8):
        series = series * inverse * inverse + coefficient
    return tf.math.log(ratio * tf.sqrt(inverse)) + series * inverse


class DistributionLoss(keras.losses.Loss):
    """The base of losses that read a network's output as a law.

    Args:
        dtype: the type that it computes in; float64 by default.
        **kwargs: those of a Keras loss.

    Example:
        >>> pq.losses.GaussianNLL().distribution(np.array([[1.0, 0.5]])).stddev().numpy()
        array([[0.5]])
    """

    columns_per_target: int | None = None  # if the output is blocks of equal width, means first

    def __init__(self, dtype: str | None = None, **kwargs: Any) -> None:
        super().__init__(dtype=dtype or "float64", **kwargs)

    def distribution(self, output: Tensor) -> tfd.Distribution:
        """The law of a new target, for a network's `output`."""
        return self._distribution(as_tensor(output, self.dtype))

    def _distribution(self, output: Tensor) -> tfd.Distribution:
        raise NotImplementedError

    def get_config(self) -> Config:
        return super().get_config() | {"dtype": self.dtype}


@keras.saving.register_keras_serializable("keras_pinn_uq")
class EvidentialRegression(DistributionLoss):
    """NLL + coefficient * regulariser, for a model that ends in `layers.NormalInverseGamma`.

    `evidential_terms` gives both formulas. Several targets are averaged.

    Args:
        coefficient: a number, or a `keras.Variable` that a callback may change.
        regularizer: "amini" or "meinert".

    Example:
        >>> loss = pq.losses.EvidentialRegression()
        >>> loss.distribution(np.array([[0.0, 1, 2, 1]])).df.numpy()
        array([[4.]])
    """

    columns_per_target = 4

    def __init__(
        self, coefficient: Coefficient = 0.01, regularizer: str = "amini", **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        _check_regularizer(regularizer)
        self.coefficient = as_coefficient(coefficient, "`coefficient`")
        self.regularizer = regularizer

    def _distribution(self, output: Tensor) -> tfd.StudentT:
        return NormalInverseGamma.from_output(output).predictive()

    def call(self, y_true: Tensor, y_pred: Tensor) -> Tensor:
        nll, penalty = evidential_terms(y_true, y_pred, self.regularizer)
        return tf.reduce_mean(nll + coefficient_as(self.coefficient, nll.dtype) * penalty, -1)

    def get_config(self) -> Config:
        own = {"coefficient": value_of(self.coefficient), "regularizer": self.regularizer}
        return super().get_config() | own


@keras.saving.register_keras_serializable("keras_pinn_uq")
class GaussianNLL(DistributionLoss):
    """log(2 pi sigma²) / 2 + (y - mu)² / (2 sigma²), averaged over the targets.

    Predictions hold the means, then the scales, along the last axis. The scales must be
    positive, as those of a `layers.SigmaNetwork` are.

    Args:
        **kwargs: those of a Keras loss.

    Example:
        >>> round(float(pq.losses.GaussianNLL()([0.0], np.array([[0.0, 1.0]]))), 3)
        0.919
    """

    columns_per_target = 2

    def _distribution(self, output: Tensor) -> tfd.Normal:
        if output.shape.rank == 0 or (output.shape[-1] or 0) % 2:
            raise ValueError(
                "Expected predictions of shape (..., 2 * units): the means, then the scales. "
                f"Received shape: {output.shape}"
            )
        return tfd.Normal(*tf.split(output, 2, axis=-1))

    def call(self, y_true: Tensor, y_pred: Tensor) -> Tensor:
        law = self.distribution(y_pred)
        return -tf.reduce_mean(law.log_prob(targets_for(law, y_true)), -1)


@keras.saving.register_keras_serializable("keras_pinn_uq")
class NegativeLogLikelihood(DistributionLoss):
    """-make_distribution(predictions).log_prob(targets), for any TFP distribution.

    Args:
        make_distribution: it receives float64 predictions unless `dtype` says otherwise. To save
            the model, register it with `keras.saving.register_keras_serializable`.

    Example:
        >>> loss = pq.losses.NegativeLogLikelihood(tfp.distributions.Poisson)
        >>> float(loss([0.0], np.array([[2.0]])))
        2.0
    """

    def __init__(
        self, make_distribution: Callable[[Tensor], tfd.Distribution], **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        if not callable(make_distribution):
            raise TypeError(
                "Expected a function from predictions to a TFP distribution. "
                f"Received: {make_distribution!r}"
            )
        self.make_distribution = make_distribution

    def _distribution(self, output: Tensor) -> tfd.Distribution:
        return self.make_distribution(output)

    def call(self, y_true: Tensor, y_pred: Tensor) -> Tensor:
        law = self.distribution(y_pred)
        nll = -tf.cast(law.log_prob(targets_for(law, y_true)), self.dtype)
        # An axis of the predictions that is still here lists targets, not samples.
        per_target = nll.shape.rank >= max(y_pred.shape.rank, 2)
        return tf.reduce_mean(nll, -1) if per_target else nll

    def get_config(self) -> Config:
        function = keras.saving.serialize_keras_object(self.make_distribution)
        return super().get_config() | {"make_distribution": function}

    @classmethod
    def from_config(cls, config: Config) -> NegativeLogLikelihood:
        function = keras.saving.deserialize_keras_object(config["make_distribution"])
        return cls(**config | {"make_distribution": function})


def check_loss(loss: object) -> DistributionLoss:
    if not isinstance(loss, DistributionLoss):
        raise TypeError(f"expected one of pq.losses, which give a distribution. Received: {loss!r}")
    return loss


def targets_for(law: tfd.Distribution, y_true: Tensor) -> Tensor:
    shape = tf.concat([law.batch_shape_tensor(), law.event_shape_tensor()], 0)
    return _paired(y_true, law.batch_shape.concatenate(law.event_shape), shape, law.dtype)


def _check_regularizer(regularizer: str) -> None:
    if regularizer not in REGULARIZERS:
        raise ValueError(f"`regularizer` must be one of {REGULARIZERS}. Received: {regularizer!r}")


def _paired(y_true: Tensor, static: tf.TensorShape, shape: Tensor, dtype: tf.DType) -> Tensor:
    """Targets in the predictions' shape. Broadcasting `(N,)` with `(N, 1)` would pair them all."""
    targets = as_tensor(y_true, dtype)
    received = targets.shape
    if received.rank == static.rank - 1 and static[-1] == 1:
        targets = targets[..., None]
    elif received.rank == static.rank + 1 and received[-1] == 1:
        targets = targets[..., 0]
    if not targets.shape.is_compatible_with(static):
        raise ValueError(f"Expected targets of shape {static}. Received shape: {received}")
    return tf.reshape(targets, shape)  # fails if sizes that were unknown when tracing differ
