"""An unknown parameter or field, and its map from an unconstrained, scaled value."""

import math

import numpy as np
import sympy as sp
import tensorflow as tf
from tensorflow_probability import distributions as tfd

from ..core.arrays import Array, Tensor, as_number
from ..distributions.bounds import Bounds
from ..distributions.config import in_float64, support
from ..expressions import evaluate, symbol


class Unknown:
    """A quantity to infer.

    Args:
        start: the first guess, strictly between the bounds.
        lower, upper: optional bounds.
        prior: a scalar TFP distribution; its support also bounds the quantity.

    Example:
        >>> pq.Unknown(0.5, lower=0).bounds
        (0.0, inf)
    """

    def __init__(
        self,
        start: float,
        lower: float | None = None,
        upper: float | None = None,
        prior: tfd.Distribution | None = None,
    ) -> None:
        self.start = as_number(start, "`start`")
        self.prior = None if prior is None else in_float64(prior, "`prior`")
        low, high = (-math.inf, math.inf) if prior is None else support(self.prior)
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

    def expression(self, free: sp.Expr) -> sp.Expr:
        """The value. It increases with the unconstrained one, and is the start where that is 0."""
        if self.lower is not None and self.upper is not None:
            centre = math.log((self.start - self.lower) / (self.upper - self.start))
            return self.lower + (self.upper - self.lower) * ((1 + sp.tanh((free + centre) / 2)) / 2)
        for bound, side in ((self.lower, 1), (self.upper, -1)):
            if bound is not None:
                return bound + (self.start - bound) * sp.exp(side * free)
        return self.start + (abs(self.start) or 1.0) * free

    def unconstrained(self, values: Array) -> tuple[Array, Array]:
        """For a bounded quantity: the inverse of `expression`, and the slopes of that there."""
        free, slopes = Bounds(*self.bounds).invert(np.append(values, self.start))
        return free[:-1] - free[-1], slopes[:-1]

    def log_prior(self, free: Tensor) -> Tensor:
        """The prior's log density for the unconstrained value."""
        assert self.prior is not None
        name = symbol("free")
        value, known = self.expression(name), {name: tf.convert_to_tensor(free, "float64")}
        bounds = Bounds(*self.bounds)
        slope = bounds.forward_log_det_jacobian(known[name] + bounds.inverse(self.start), 0)
        return self.prior.log_prob(evaluate(value, known)) + (
            slope if self.bounded else math.log(abs(self.start) or 1)
        )
