"""Alternatives to the model's own Gauss-Newton posterior."""

from .conformal import Conformal
from .ensemble import Ensemble
from .hmc import HMC

__all__ = ["HMC", "Conformal", "Ensemble"]
