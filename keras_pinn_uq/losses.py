"""Negative log-likelihoods as Keras losses. They work in any Keras model."""

from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf
import tensorflow_probability as tfp

from .arrays import Tensor, as_number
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
    """
    _check_regularizer(regularizer)
    output = tf.convert_to_tensor(output, dtype_hint=tf.float64)
    # In float32 the Student-t's gradient in its degrees of freedom is wrong above about 100.
    evidence = NormalInverseGamma.from_output(tf.cast(output, tf.float64))
    law = evidence.predictive()
    targets = _paired(y_true, evidence.gamma.shape, tf.shape(evidence.gamma), tf.float64)
    error = targets - evidence.gamma
    size = tf.abs(error) if regularizer == "amini" else tf.square(error / law.scale)
    penalty = size * (2 * evidence.nu + evidence.alpha)
    return tf.cast(-law.log_prob(targets), output.dtype), tf.cast(penalty, output.dtype)


class _Float64Loss(keras.losses.Loss):
    """Keras would round predictions and targets to float32 before `call` sees them."""

    def __init__(self, dtype: Any = None, **kwargs: Any) -> None:
        super().__init__(dtype=dtype or "float64", **kwargs)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"dtype": self.dtype}


@keras.saving.register_keras_serializable("keras_pinn_uq")
class EvidentialRegression(_Float64Loss):
    """NLL + coefficient * regulariser, for a model that ends in `layers.NormalInverseGamma`.

    `evidential_terms` gives both formulas. Several targets are averaged.
    """

    def __init__(
        self, coefficient: float = 0.01, regularizer: str = "amini", **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        _check_regularizer(regularizer)
        self.coefficient, self.regularizer = as_number(coefficient, "`coefficient`"), regularizer
        if self.coefficient < 0:
            raise ValueError(f"`coefficient` must not be negative. Received: {coefficient}")

    def call(self, y_true: Tensor, y_pred: Tensor) -> Tensor:
        nll, penalty = evidential_terms(y_true, y_pred, self.regularizer)
        return tf.reduce_mean(nll + self.coefficient * penalty, -1)

    def get_config(self) -> dict[str, Any]:
        own = {"coefficient": self.coefficient, "regularizer": self.regularizer}
        return super().get_config() | own


@keras.saving.register_keras_serializable("keras_pinn_uq")
class GaussianNLL(_Float64Loss):
    """log(2 pi sigma²) / 2 + (y - mu)² / (2 sigma²), averaged over the targets.

    Predictions hold the means, then the scales, along the last axis. The scales must be
    positive, as those of a `layers.SigmaNetwork` are.
    """

    def call(self, y_true: Tensor, y_pred: Tensor) -> Tensor:
        if y_pred.shape.rank == 0 or (y_pred.shape[-1] or 0) % 2:
            raise ValueError(
                "Expected predictions of shape (..., 2 * units): the means, then the scales. "
                f"Received shape: {y_pred.shape}"
            )
        mean, scale = tf.split(y_pred, 2, axis=-1)
        targets = _paired(y_true, mean.shape, tf.shape(mean), mean.dtype)
        return -tf.reduce_mean(tfp.distributions.Normal(mean, scale).log_prob(targets), -1)


@keras.saving.register_keras_serializable("keras_pinn_uq")
class NegativeLogLikelihood(_Float64Loss):
    """-make_distribution(predictions).log_prob(targets), for any TFP distribution.

    The function receives float64 predictions unless `dtype` says otherwise. To save the model,
    register the function with `keras.saving.register_keras_serializable`.
    """

    def __init__(self, make_distribution: Callable[[Tensor], Any], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if not callable(make_distribution):
            raise TypeError(
                "Expected a function from predictions to a TFP distribution. "
                f"Received: {make_distribution!r}"
            )
        self.make_distribution = make_distribution

    def call(self, y_true: Tensor, y_pred: Tensor) -> Tensor:
        law = self.make_distribution(y_pred)
        shape = tf.concat([law.batch_shape_tensor(), law.event_shape_tensor()], 0)
        targets = _paired(y_true, law.batch_shape.concatenate(law.event_shape), shape, law.dtype)
        nll = -tf.cast(law.log_prob(targets), self.dtype)
        # An axis of the predictions that is still here lists targets, not samples.
        per_target = nll.shape.rank >= max(y_pred.shape.rank, 2)
        return tf.reduce_mean(nll, -1) if per_target else nll

    def get_config(self) -> dict[str, Any]:
        function = keras.saving.serialize_keras_object(self.make_distribution)
        return super().get_config() | {"make_distribution": function}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> NegativeLogLikelihood:
        function = keras.saving.deserialize_keras_object(config["make_distribution"])
        return cls(**config | {"make_distribution": function})


def _check_regularizer(regularizer: str) -> None:
    if regularizer not in REGULARIZERS:
        raise ValueError(f"`regularizer` must be one of {REGULARIZERS}. Received: {regularizer!r}")


def _paired(y_true: Tensor, static: Any, shape: Tensor, dtype: Any) -> Tensor:
    """Targets in the predictions' shape. Broadcasting `(N,)` with `(N, 1)` would pair them all."""
    targets = tf.cast(tf.convert_to_tensor(y_true, dtype_hint=dtype), dtype)
    received = targets.shape
    if received.rank == static.rank - 1 and static[-1] == 1:
        targets = targets[..., None]
    elif received.rank == static.rank + 1 and received[-1] == 1:
        targets = targets[..., 0]
    if not targets.shape.is_compatible_with(static):
        raise ValueError(f"Expected targets of shape {static}. Received shape: {received}")
    return tf.reshape(targets, shape)  # fails if sizes that were unknown when tracing differ
