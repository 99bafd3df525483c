"""A normal law mapped into bounds, with the moments that `TransformedDistribution` lacks."""

import numpy as np
import tensorflow as tf
import tensorflow_probability as tfp
from numpy.polynomial import hermite_e
from scipy import special
from tensorflow_probability import distributions as tfd

from ..core.arrays import Tensor
from .bounds import Bounds

_NODES, _WEIGHTS = hermite_e.hermegauss(96)
_WEIGHTS = _WEIGHTS / _WEIGHTS.sum()
_TERMS = 64


class Bounded(tfd.TransformedDistribution):
    """A log-normal law past one finite bound, or a logit-normal one between two.

    Moments between two bounds come from Gauss-Hermite quadrature, and covariances from Mehler's
    expansion. With one bound they are the log-normal's: a wide one has its mass past any nodes.

    Args:
        distribution: the normal or multivariate normal law of the unconstrained value.
        low, high: the bounds, which may be infinite.

    Example:
        >>> normal = tfp.distributions.Normal(np.float64(0), np.float64(1))
        >>> float(pq.distributions.Bounded(normal, 2, 4).quantile(0.5))
        3.0
    """

    def __init__(
        self,
        distribution: tfd.Distribution,
        low: Tensor,
        high: Tensor,
        validate_args: bool = False,
        name: str = "Bounded",
    ) -> None:
        parameters = dict(locals())
        bounds = Bounds(low, high)
        super().__init__(
            distribution, bounds, validate_args=validate_args, parameters=parameters, name=name
        )

    @property
    def low(self) -> Tensor:
        return self.bijector.low

    @property
    def high(self) -> Tensor:
        return self.bijector.high

    @classmethod
    def _parameter_properties(cls, dtype: tf.DType, num_classes: None = None) -> dict[str, object]:
        end = tfp.util.ParameterProperties(event_ndims=lambda law: law.event_shape.rank)
        return {"distribution": tfp.util.BatchedComponentProperties(), "low": end, "high": end}

    def _log_prob(self, value: Tensor) -> Tensor:
        outside = (value <= self.low) | (value >= self.high)
        outside = tf.reduce_any(outside, -1) if self.event_shape.rank else outside
        return tf.where(outside, np.float64(-np.inf), super()._log_prob(value))

    def _prob(self, value: Tensor) -> Tensor:
        return tf.exp(self._log_prob(value))

    def _cdf(self, value: Tensor) -> Tensor:
        inside = tf.where(value >= self.high, np.float64(1), super()._cdf(value))
        return tf.where(value <= self.low, np.float64(0), inside)

    def _at_nodes(self) -> Tensor:
        centre, spread = self.distribution.mean(), self.distribution.stddev()
        # With one bound the nodes are not used, and must not overflow into the gradient.
        spread = self._if_one_bound(tf.zeros_like(spread), spread)
        return self.bijector.forward(centre + tf.tensordot(_NODES, spread, 0))

    def _tail(self) -> Tensor:
        """With one bound, the signed distance from it to the mean; otherwise zero."""
        side, law = self.bijector.side, self.distribution
        return side * tf.exp(side * law.mean() + side**2 * law.variance() / 2)

    def _if_one_bound(self, exact: Tensor, otherwise: Tensor) -> Tensor:
        return tf.where(self.bijector.side != 0, exact, otherwise)

    def _mean(self) -> Tensor:
        summed = tf.tensordot(_WEIGHTS, self._at_nodes(), 1)
        return self._if_one_bound(self._tail() + self.bijector.end, summed)

    def _variance(self) -> Tensor:
        summed = tf.tensordot(_WEIGHTS, tf.square(self._at_nodes() - self._mean()), 1)
        growth = tf.math.expm1(self.bijector.side**2 * self.distribution.variance())
        return self._if_one_bound(tf.square(self._tail()) * growth, summed)

    def _stddev(self) -> Tensor:
        return tf.sqrt(self._variance())

    def _covariance(self) -> Tensor:
        spread, inner = self.distribution.stddev(), self.distribution.covariance()
        correlation = inner / _outer(spread)
        total = tf.zeros_like(correlation)
        for row in tf.unstack(self._hermite_coefficients(), _TERMS)[::-1]:
            total = (total + _outer(row)) * correlation
        signs = _outer(self.bijector.side * tf.ones_like(spread))
        return tf.where(signs != 0, _outer(self._tail()) * tf.math.expm1(signs * inner), total)

    def _hermite_coefficients(self) -> Tensor:
        """`(_TERMS, N)`: each element in the orthonormal Hermite polynomials of degree 1 and up."""
        spread = self.distribution.stddev()
        degrees = np.arange(1.0, _TERMS + 1)
        norms = np.sqrt(special.factorial(degrees))
        basis = hermite_e.hermevander(_NODES, _TERMS).T[1:] / norms[:, None]
        summed = tf.tensordot(basis * _WEIGHTS, self._at_nodes() - self._mean(), 1)
        degrees, norms = (v.reshape(-1, *[1] * spread.shape.rank) for v in (degrees, norms))
        exact = self._tail() * (spread * self.bijector.side) ** degrees / norms
        linear = spread * (degrees == 1).astype(float)
        unbounded = tf.math.is_inf(self.low) & tf.math.is_inf(self.high)
        return tf.where(unbounded, linear, self._if_one_bound(exact, summed))


def _outer(vector: Tensor) -> Tensor:
    return vector[..., :, None] * vector[..., None, :]


@tfd.RegisterKL(Bounded, Bounded)
@tfd.RegisterKL(Bounded, tfd.LogNormal)
@tfd.RegisterKL(tfd.LogNormal, Bounded)
def _divergence(a: tfd.Distribution, b: tfd.Distribution, name: str | None = None) -> Tensor:
    """That of the unconstrained laws, since one map takes both into the bounds."""
    ends = [(law.low, law.high) if isinstance(law, Bounded) else (0.0, np.inf) for law in (a, b)]
    same = tf.reduce_all([tf.reduce_all(x == y) for x, y in zip(*ends, strict=True)])
    if tf.executing_eagerly() and not same:
        raise NotImplementedError("There is no closed form between laws with different bounds.")
    return tf.where(same, tfd.kl_divergence(a.distribution, b.distribution), np.nan)
