"""From a fit to distributions: the model's own way, and others, behind one protocol."""

from .base import Posterior
from .conformal import Conformal
from .ensemble import Ensemble
from .hmc import HMC
from .laplace import Laplace

__all__ = ["HMC", "Conformal", "Ensemble", "Laplace", "Posterior"]
