"""TFP distributions as JSON. They have no `get_config`, so only listed kinds can be saved."""

from typing import Any

import numpy as np
import tensorflow_probability as tfp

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


def law_to_config(law: Any) -> list[Any]:
    kind = type(law).__name__
    if kind not in KINDS or type(law) is not getattr(tfp.distributions, kind):
        raise ValueError(f"a {kind} distribution cannot be saved. Use one of: {', '.join(KINDS)}.")
    return [kind, *(float(np.asarray(_parameter(law, name))) for name in KINDS[kind])]


def law_from_config(config: list[Any]) -> Any:
    kind, *values = config
    if kind not in KINDS:
        raise ValueError(f"unknown distribution {kind!r}; is the file from a newer release?")
    parameters = dict(zip(KINDS[kind], map(np.float64, values), strict=True))
    return getattr(tfp.distributions, kind)(**parameters)


def _parameter(law: Any, name: str) -> Any:
    value = getattr(law, name)
    return np.exp(law.log_rate) if value is None else value  # a Gamma may hold its log rate
