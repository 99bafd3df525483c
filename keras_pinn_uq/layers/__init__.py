"""Keras layers. They work in any Keras model."""

from .evidential import NormalInverseGamma
from .mlp import MLP
from .predictive import Predictive
from .sigma import SigmaNetwork
from .spectral import Spectral
from .splines import Splines

__all__ = ["MLP", "NormalInverseGamma", "Predictive", "SigmaNetwork", "Spectral", "Splines"]
