"""The law that an evidential layer puts on a normal's mean and variance."""

import keras
import numpy as np
import tensorflow as tf
import tensorflow_probability as tfp
from numpy.typing import ArrayLike
from scipy import special
from tensorflow_probability import distributions as tfd

from ..core.arrays import Tensor, as_tensor
from ..core.private import AutoCompositeTensorDistribution

# A double-exponential rule on (0, 1), which allows for singular ends.
_STEPS = np.linspace(-3, 3, 97)
_NODES = special.expit(np.pi * np.sinh(_STEPS))
_WEIGHTS = _NODES * (1 - _NODES) * np.cosh(_STEPS)
_WEIGHTS = _WEIGHTS / _WEIGHTS.sum()


class NormalInverseGamma(AutoCompositeTensorDistribution):
    """variance ~ InverseGamma(alpha, beta), and mean ~ Normal(gamma, variance / nu).

    An event is the pair `[mean, variance]`, on the last axis, so `sample`, `mean` and `stddev`
    have shape `(..., 2)`. The law of a new target, with its `quantile` and `cdf`, is
    `predictive()`. Moments that do not exist are infinite. (Amini et al., 2020, section 3.)

    Args:
        gamma: the location of the mean.
        nu, alpha, beta: positive; all four broadcast together.
        validate_args, allow_nan_stats, name: as for any TFP distribution.

    Example:
        >>> law = pq.distributions.NormalInverseGamma(gamma=0, nu=2, alpha=3, beta=1)
        >>> float(law.aleatoric_variance()), float(law.epistemic_variance())
        (0.5, 0.25)
    """

    def __init__(
        self,
        gamma: ArrayLike | Tensor,
        nu: ArrayLike | Tensor,
        alpha: ArrayLike | Tensor,
        beta: ArrayLike | Tensor,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "NormalInverseGamma",
    ) -> None:
        parameters = dict(locals())
        given = gamma, nu, alpha, beta
        types = (tf.as_dtype(value.dtype) for value in given if hasattr(value, "dtype"))
        dtype = max((t for t in types if t.is_floating), key=lambda t: t.size, default=tf.float64)
        self._gamma, self._nu, self._alpha, self._beta = (_defer(v, dtype) for v in given)
        super().__init__(
            dtype, tfd.FULLY_REPARAMETERIZED, validate_args, allow_nan_stats, parameters, name=name
        )

    @classmethod
    def from_output(cls, output: Tensor) -> NormalInverseGamma:
        """From a `layers.NormalInverseGamma`'s `(..., 4 * units)`: batch shape `(..., units)`."""
        output = tf.convert_to_tensor(output, dtype_hint=tf.float64)
        if output.shape.rank == 0 or (output.shape[-1] or 0) % 4:
            raise ValueError(
                "Expected the output of a NormalInverseGamma layer, of shape (..., 4 * units). "
                f"Received shape: {output.shape}"
            )
        return cls(*tf.split(output, 4, axis=-1))

    @property
    def gamma(self) -> Tensor:
        return self._gamma

    @property
    def nu(self) -> Tensor:
        return self._nu

    @property
    def alpha(self) -> Tensor:
        return self._alpha

    @property
    def beta(self) -> Tensor:
        return self._beta

    def predictive(self) -> tfd.StudentT:
        """A new target: Student-t(2 alpha) at gamma, with scale² = beta (1 + nu) / (nu alpha)."""
        gamma, nu, alpha, beta = self._broadcast()
        return tfd.StudentT(2 * alpha, gamma, tf.sqrt(beta / alpha * (1 + 1 / nu)))

    def aleatoric_variance(self) -> Tensor:
        """E[variance] = beta / (alpha - 1)."""
        _, _, alpha, beta = self._broadcast()
        return beta / tf.maximum(alpha - 1, 0)

    def epistemic_variance(self) -> Tensor:
        """Var[mean] = beta / (nu (alpha - 1))."""
        return self.aleatoric_variance() / self.nu

    def _broadcast(self) -> list[Tensor]:
        shape = self.batch_shape_tensor()
        return [tf.broadcast_to(v, shape) for v in (self.gamma, self.nu, self.alpha, self.beta)]

    @classmethod
    def _parameter_properties(cls, dtype: tf.DType, num_classes: None = None) -> dict[str, object]:
        properties = tfp.util.ParameterProperties
        positive = properties(default_constraining_bijector_fn=tfp.bijectors.Softplus)
        return {"gamma": properties(), "nu": positive, "alpha": positive, "beta": positive}

    def _parameter_control_dependencies(self, is_init: bool) -> list[tf.Operation]:
        names = ("nu", "alpha", "beta") if self.validate_args else ()
        return [
            tf.debugging.assert_positive(getattr(self, name), f"`{name}` must be positive.")
            for name in names
        ]

    def _event_shape(self) -> tf.TensorShape:
        return tf.TensorShape([2])

    def _event_shape_tensor(self) -> Tensor:
        return tf.constant([2])

    def _default_event_space_bijector(self) -> tfp.bijectors.Bijector:
        return tfp.bijectors.Blockwise([tfp.bijectors.Identity(), tfp.bijectors.Softplus()])

    def _sample_n(self, n: Tensor, seed: Tensor | int | None = None) -> Tensor:
        gamma, nu, alpha, beta = self._broadcast()
        first, second = tfp.random.split_seed(seed, salt="NormalInverseGamma")
        variance = tfd.InverseGamma(alpha, beta).sample(n, seed=first)
        mean = tfd.Normal(gamma, tf.sqrt(variance / nu)).sample(seed=second)
        return tf.stack([mean, variance], -1)

    def _log_prob(self, value: Tensor) -> Tensor:
        gamma, nu, alpha, beta = self._broadcast()
        mean, variance = tf.unstack(value, 2, axis=-1)
        safe = tf.where(variance <= 0, tf.ones_like(variance), variance)
        of_mean = tfd.Normal(gamma, tf.sqrt(safe / nu)).log_prob(mean)
        density = of_mean + tfd.InverseGamma(alpha, beta).log_prob(safe)
        return tf.where(variance <= 0, tf.constant(-np.inf, self.dtype), density)

    def _marginals(self) -> tuple[tfd.StudentT, tfd.InverseGamma]:
        scale = tf.sqrt(self.beta / (self.nu * self.alpha))
        mean = tfd.StudentT(2 * self.alpha, self.gamma, scale)
        return mean, tfd.InverseGamma(self.alpha + 0 * mean.mean(), self.beta)

    def _quantile(self, value: Tensor) -> Tensor:
        """Of the mean and of the variance, each by itself."""
        return tf.stack([law.quantile(value) for law in self._marginals()], -1)

    def _cdf(self, value: Tensor) -> Tensor:
        """The chance that the mean and the variance are both at most `value`'s."""
        gamma, nu, alpha, beta = (tf.cast(v, "float64")[..., None] for v in self._broadcast())
        mean, variance = tf.split(tf.cast(value, "float64"), 2, -1)
        below = tf.math.igammac(alpha, beta / tf.maximum(variance, 1e-100))
        precisions = tfp.math.igammacinv(alpha, tf.maximum(below * _NODES, 1e-100)) / beta
        given = tf.math.erfc((gamma - mean) * tf.sqrt(nu * precisions / 2)) / 2
        return tf.cast(tf.reduce_sum(below * given * _WEIGHTS, -1), self.dtype)

    def _entropy(self) -> Tensor:
        _, nu, alpha, beta = self._broadcast()
        log_variance = tf.math.log(beta) - tf.math.digamma(alpha)
        of_mean = (tf.math.log(2 * np.pi * np.e / nu) + log_variance) / 2
        return of_mean + tfd.InverseGamma(alpha, beta).entropy()

    def _mean(self) -> Tensor:
        return tf.stack([self._broadcast()[0], self.aleatoric_variance()], -1)

    def _variance(self) -> Tensor:
        of_variance = tf.square(self.aleatoric_variance()) / tf.maximum(self.alpha - 2, 0)
        return tf.stack([self.epistemic_variance(), of_variance], -1)


@tfd.RegisterKL(NormalInverseGamma, NormalInverseGamma)
def _divergence(a: NormalInverseGamma, b: NormalInverseGamma, name: str | None = None) -> Tensor:
    """That of the precisions' gamma laws, plus the mean of that of the normal laws given them."""
    ratio, gap = b.nu / a.nu, a.gamma - b.gamma
    of_mean = (ratio - tf.math.log(ratio) - 1 + b.nu * gap * gap * a.alpha / a.beta) / 2
    return of_mean + tfd.kl_divergence(tfd.Gamma(a.alpha, a.beta), tfd.Gamma(b.alpha, b.beta))


def _defer(value: ArrayLike | Tensor, dtype: tf.DType) -> Tensor:
    """A tensor of `dtype`; a variable of that type stays one, so that gradients reach it."""
    value = value.value if isinstance(value, keras.Variable) else value
    if isinstance(value, tf.Variable | tfp.util.DeferredTensor) and value.dtype == dtype:
        return value
    return as_tensor(value, dtype)
