"""Normal noise."""

from typing import Any

from ..problem.problem import Term
from .base import Likelihood


class Gaussian(Likelihood):
    """Normal noise of standard deviation `scale`: a number, one per reading, or None to learn it.

    Unless `independent`, correlation between a sensor's neighbouring readings is looked for.
    """

    def __init__(self, scale: Any = None, independent: bool = False) -> None:
        self.known_scale, self.independent = scale, bool(independent)


def likelihood_of(term: Term) -> Likelihood:
    likelihood = Gaussian() if term.likelihood is None else term.likelihood
    if not isinstance(likelihood, Likelihood):
        raise TypeError(
            f"Term '{term.name}': expected a likelihood such as likelihoods.Gaussian(). "
            f"Received: {likelihood!r}"
        )
    return likelihood
