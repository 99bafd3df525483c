"""A normal law mapped into bounds, with the moments that `TransformedDistribution` lacks."""

from typing import Any

import numpy as np
import tensorflow as tf
import tensorflow_probability as tfp
from numpy.polynomial import hermite_e
from scipy import special

from ..arrays import Tensor
from .links import Link, LinkBijector

_NODES, _WEIGHTS = hermite_e.hermegauss(96)
_WEIGHTS = _WEIGHTS / _WEIGHTS.sum()
_TERMS = 64


class Linked(tfp.distributions.TransformedDistribution):
    """`link` applied to a normal or multivariate normal `distribution`.

    Moments come from Gauss-Hermite quadrature, and covariances from Mehler's expansion.
    """

    def __init__(self, distribution: Any, link: Link, name: str = "Linked") -> None:
        parameters = dict(locals())
        super().__init__(distribution, LinkBijector(link), parameters=parameters, name=name)

    @classmethod
    def _parameter_properties(cls, dtype: Any, num_classes: Any = None) -> dict[str, Any]:
        return {"distribution": tfp.util.BatchedComponentProperties()}

    def _at_nodes(self) -> Tensor:
        centre, spread = self.distribution.mean(), self.distribution.stddev()
        return self.bijector.forward(centre + tf.tensordot(_NODES, spread, 0))

    def _mean(self) -> Tensor:
        return tf.tensordot(_WEIGHTS, self._at_nodes(), 1)

    def _variance(self) -> Tensor:
        return tf.tensordot(_WEIGHTS, tf.square(self._at_nodes() - self._mean()), 1)

    def _stddev(self) -> Tensor:
        return tf.sqrt(self._variance())

    def _covariance(self) -> Tensor:
        spread = self.distribution.stddev()
        correlation = self.distribution.covariance() / (spread[:, None] * spread)
        basis = hermite_e.hermevander(_NODES, _TERMS) / np.sqrt(
            special.factorial(range(_TERMS + 1))
        )
        coefficients = tf.matmul(basis.T * _WEIGHTS, self._at_nodes() - self._mean())
        total = tf.zeros_like(correlation)
        for row in tf.unstack(coefficients)[:0:-1]:
            total = (total + row[:, None] * row) * correlation
        return total
