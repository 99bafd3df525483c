"""Users' TFP distributions, checked and as JSON. With no `get_config`, only listed kinds save."""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf
from tensorflow_probability import distributions as tfd

from ..core.arrays import Tensor, refuse_variables
from ..core.private import DiscreteDistributionMixin

KINDS = {
    "Beta": ("concentration1", "concentration0"),
    "Cauchy": ("loc", "scale"),
    "Chi2": ("df",),
    "Exponential": ("rate",),
    "Gamma": ("concentration", "rate"),
    "GeneralizedNormal": ("loc", "scale", "power"),
    "Gumbel": ("loc", "scale"),
    "HalfCauchy": ("loc", "scale"),
    "HalfNormal": ("scale",),
    "InverseGamma": ("concentration", "scale"),
    "Laplace": ("loc", "scale"),
    "LogNormal": ("loc", "scale"),
    "Logistic": ("loc", "scale"),
    "LogitNormal": ("loc", "scale"),
    "Normal": ("loc", "scale"),
    "StudentT": ("df", "loc", "scale"),
    "Triangular": ("low", "high", "peak"),
    "TruncatedNormal": ("loc", "scale", "low", "high"),
    "Uniform": ("low", "high"),
    "Weibull": ("concentration", "scale"),
}


def in_float64(law: tfd.Distribution, what: str) -> tfd.Distribution:
    if not isinstance(law, tfd.Distribution):
        raise TypeError(f"{what} must be a TFP distribution. Received: {law!r}")
    if law.batch_shape != () or law.event_shape != () or not law.dtype.is_floating:
        raise ValueError(f"{what} must be the law of one real number. Received: {law}")
    if isinstance(law, DiscreteDistributionMixin):  # TFP gives most of these a float type
        raise ValueError(f"{what} must be continuous. Received: {type(law).__name__}")
    refuse_variables([law, law.parameters], what)
    if law.dtype == tf.float64:
        return law
    numbers = {
        name: np.asarray(value, np.float64)
        for name, value in law.parameters.items()
        if isinstance(value, float | int | np.ndarray | np.number | tf.Tensor)
        and not isinstance(value, bool)
    }
    converted = law.copy(**numbers)
    if converted.dtype != tf.float64:
        raise TypeError(f"Build the {type(law).__name__} from float64 parameters.")
    return converted


def support(law: tfd.Distribution) -> tuple[float, float]:
    with np.errstate(all="ignore"):
        ends = law.experimental_default_event_space_bijector()(np.array([-np.inf, np.inf]))
    low, high = np.sort(np.asarray(ends))
    return float(low), float(high)


def law_to_config(law: tfd.Distribution) -> list[str | float]:
    kind = type(law).__name__
    if kind not in KINDS or type(law) is not getattr(tfd, kind):
        raise ValueError(f"a {kind} distribution cannot be saved. Use one of: {', '.join(KINDS)}.")
    return [kind, *(float(np.asarray(_parameter(law, name))) for name in KINDS[kind])]


def law_from_config(config: Sequence[str | float]) -> tfd.Distribution:
    kind, *values = config
    if kind not in KINDS:
        raise ValueError(f"unknown distribution {kind!r}; is the file from a newer release?")
    parameters = dict(zip(KINDS[kind], map(np.float64, values), strict=True))
    return getattr(tfd, kind)(**parameters)


def _parameter(law: tfd.Distribution, name: str) -> Tensor:
    value = getattr(law, name)
    return np.exp(law.log_rate) if value is None else value  # a Gamma may hold its log rate
