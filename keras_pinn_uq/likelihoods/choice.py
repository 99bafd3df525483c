"""From what the user wrote to a likelihood."""

from typing import Any

from .base import Likelihood, tfd
from .custom import Custom
from .gaussian import Gaussian


def likelihood_of(given: Any) -> Likelihood:
    if isinstance(given, tfd.Distribution):
        return Custom(given)
    if given is not None and not isinstance(given, Likelihood):
        raise TypeError(
            "expected a likelihood such as likelihoods.Gaussian(), or a TFP distribution of the "
            f"noise. Received: {given!r}"
        )
    return given or Gaussian()
