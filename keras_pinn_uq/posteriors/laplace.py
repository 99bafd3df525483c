"""The model's own posterior."""

from collections.abc import Sequence

import tensorflow as tf
from tensorflow_probability import distributions as tfd

from ..core.graphs import untraced
from ..estimation.laplace import LaplaceApproximation
from .base import Posterior
from .queries import Query


class Laplace(Posterior):
    """The Gauss-Newton (Laplace) approximation about the fit, with the numerical error added.

    It is what `model.distribution` uses, and what is saved and exported.

    Args:
        model: a fitted `PINN`.

    Example:
        >>> low, high = pq.posteriors.Laplace(model).interval("k")
        >>> bool(low < 2 < high)
        True
    """

    traceable = True

    @property
    def approximation(self) -> LaplaceApproximation:
        """A graph holds it as constants, so the graph must not outlive the weights."""
        found = untraced(lambda: self.result.laplace)
        if not tf.executing_eagerly():
            message = "The model has changed since this query was traced. Trace it again."
            state = self.result.iterate.state
            same = tf.raw_ops.Equal(
                x=state.layout.gather(), y=state.vector.numpy(), incompatible_shape_error=False
            )
            tf.debugging.assert_equal(tf.reduce_all(same), True, message)
        return found

    def describe(self, queries: Sequence[Query], shape: tuple[int, ...] | None) -> tfd.Distribution:
        return self.queries.describe(queries, shape, self.approximation)
