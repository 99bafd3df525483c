"""An unknown parameter or field, and its map from an unconstrained, scaled value."""

import math
from typing import Any

import numpy as np
import tensorflow as tf
import tensorflow_probability as tfp
from tensorflow_probability.python.distributions.distribution import DiscreteDistributionMixin

from ..arrays import as_number
from ..distributions.links import EXPONENTIAL, LINEAR, LOGISTIC, Link, LinkBijector

tfd = tfp.distributions


class Unknown:
    """A quantity to infer, from `start`, within optional bounds and under an optional prior.

    `prior` is a scalar TFP distribution; its support also bounds the quantity.
    """

    def __init__(
        self,
        start: float,
        lower: float | None = None,
        upper: float | None = None,
        prior: Any = None,
    ) -> None:
        self.start = as_number(start, "`start`")
        self.prior = None if prior is None else in_float64(prior, "`prior`")
        low, high = (-math.inf, math.inf) if prior is None else _support(self.prior)
        if lower is not None and lower != -math.inf:
            low = max(low, as_number(lower, "`lower`"))
        if upper is not None and upper != math.inf:
            high = min(high, as_number(upper, "`upper`"))
        if not low < self.start < high:
            raise ValueError(
                f"`start` must lie strictly between the bounds {low:g} and {high:g} (which include "
                f"the prior's support). Received: {self.start:g}"
            )
        self.lower = low if math.isfinite(low) else None
        self.upper = high if math.isfinite(high) else None

    @property
    def bounded(self) -> bool:
        return self.lower is not None or self.upper is not None

    @property
    def bounds(self) -> tuple[float, float]:
        low = -math.inf if self.lower is None else self.lower
        return low, math.inf if self.upper is None else self.upper

    @property
    def link(self) -> Link:
        """The increasing map from the unconstrained value, which is 0 at the start."""
        if self.lower is not None and self.upper is not None:
            centre = math.log((self.start - self.lower) / (self.upper - self.start))
            return Link(LOGISTIC, self.lower, self.upper - self.lower, centre)
        for bound in (self.lower, self.upper):
            if bound is not None:
                return Link(EXPONENTIAL, bound, self.start - bound)
        return Link(LINEAR, self.start, abs(self.start) or 1.0)

    def log_prior(self, free: Any) -> Any:
        """The prior's log density for the unconstrained value."""
        assert self.prior is not None
        bijector = LinkBijector(self.link)
        return self.prior.log_prob(bijector(free)) + bijector.forward_log_det_jacobian(free, 0)


def in_float64(law: Any, what: str) -> Any:
    if not isinstance(law, tfd.Distribution):
        raise TypeError(f"{what} must be a TFP distribution. Received: {law!r}")
    if law.batch_shape != () or law.event_shape != () or not law.dtype.is_floating:
        raise ValueError(f"{what} must be the law of one real number. Received: {law}")
    if isinstance(law, DiscreteDistributionMixin):  # TFP gives most of these a float type
        raise ValueError(f"{what} must be continuous. Received: {type(law).__name__}")
    if law.dtype == tf.float64:
        return law
    numbers = {
        name: np.asarray(value, np.float64)
        for name, value in law.parameters.items()
        if isinstance(value, float | int | np.ndarray | np.number | tf.Tensor | tf.Variable)
        and not isinstance(value, bool)
    }
    converted = law.copy(**numbers)
    if converted.dtype != tf.float64:
        raise TypeError(f"Build the {type(law).__name__} from float64 parameters.")
    return converted


def _support(prior: Any) -> tuple[float, float]:
    with np.errstate(all="ignore"):
        ends = prior.experimental_default_event_space_bijector()(np.array([-np.inf, np.inf]))
    low, high = np.sort(np.asarray(ends))
    return float(low), float(high)
