"""A normal law mapped into bounds, with the moments that `TransformedDistribution` lacks."""

from typing import Any

import numpy as np
import tensorflow as tf
import tensorflow_probability as tfp
from numpy.polynomial import hermite_e
from scipy import special

from ..arrays import Tensor
from .links import EXPONENTIAL, LINEAR, Link, LinkBijector

_NODES, _WEIGHTS = hermite_e.hermegauss(96)
_WEIGHTS = _WEIGHTS / _WEIGHTS.sum()
_TERMS = 64


class Linked(tfp.distributions.TransformedDistribution):
    """`link` applied to a normal or multivariate normal `distribution`.

    Moments between two bounds come from Gauss-Hermite quadrature, and covariances from Mehler's
    expansion. With one bound they are the log-normal's: a wide one has its mass past any nodes.
    """

    def __init__(self, distribution: Any, link: Link, name: str = "Linked") -> None:
        parameters = dict(locals())
        super().__init__(distribution, LinkBijector(link), parameters=parameters, name=name)
        self._link = Link(*(np.asarray(member, np.float64) for member in link))

    @classmethod
    def _parameter_properties(cls, dtype: Any, num_classes: Any = None) -> dict[str, Any]:
        return {"distribution": tfp.util.BatchedComponentProperties()}

    def _at_nodes(self) -> Tensor:
        centre, spread = self.distribution.mean(), self.distribution.stddev()
        return self.bijector.forward(centre + tf.tensordot(_NODES, spread, 0))

    def _tail(self) -> Tensor:
        """With one bound, the signed distance from it to the mean; otherwise zero."""
        scale, law = self._link.scale, self.distribution
        distance = scale * tf.exp(law.mean() * np.sign(scale) + law.variance() / 2)
        return self._if_one_bound(distance, tf.zeros_like(distance))

    def _if_one_bound(self, exact: Tensor, otherwise: Tensor) -> Tensor:
        return tf.where(self._link.kind == EXPONENTIAL, exact, otherwise)

    def _mean(self) -> Tensor:
        summed = tf.tensordot(_WEIGHTS, self._at_nodes(), 1)
        return self._if_one_bound(self._tail() + self._link.shift, summed)

    def _variance(self) -> Tensor:
        summed = tf.tensordot(_WEIGHTS, tf.square(self._at_nodes() - self._mean()), 1)
        exact = tf.square(self._tail()) * tf.math.expm1(self.distribution.variance())
        return self._if_one_bound(exact, summed)

    def _stddev(self) -> Tensor:
        return tf.sqrt(self._variance())

    def _covariance(self) -> Tensor:
        spread, inner = self.distribution.stddev(), self.distribution.covariance()
        correlation = inner / (spread[:, None] * spread)
        total = tf.zeros_like(correlation)
        for row in tf.unstack(self._hermite_coefficients())[::-1]:
            total = (total + row[:, None] * row) * correlation
        tail = self._tail()
        signs = tf.ones_like(tail) * np.sign(self._link.scale)
        exact = tail[:, None] * tail * tf.math.expm1(signs[:, None] * signs * inner)
        return tf.where((tail[:, None] != 0) & (tail != 0), exact, total)

    def _hermite_coefficients(self) -> Tensor:
        """`(_TERMS, N)`: each element in the orthonormal Hermite polynomials of degree 1 and up."""
        kind, _, scale, _ = self._link
        spread, degrees = self.distribution.stddev(), np.arange(1.0, _TERMS + 1)[:, None]
        norms = np.sqrt(special.factorial(degrees))
        basis = hermite_e.hermevander(_NODES, _TERMS).T[1:] / norms
        summed = tf.matmul(basis * _WEIGHTS, self._at_nodes() - self._mean())
        exact = self._tail() * (spread * np.sign(scale)) ** degrees / norms
        linear = spread * scale * (degrees == 1).astype(float)
        return tf.where(kind == LINEAR, linear, self._if_one_bound(exact, summed))
