"""How readings scatter about the truth."""

from .base import Likelihood
from .gaussian import Gaussian, likelihood_of

__all__ = ["Gaussian", "Likelihood", "likelihood_of"]
