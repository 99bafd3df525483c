"""Keras layers. They work in any Keras model."""

from .evidential import NormalInverseGamma
from .mlp import MLP
from .sigma import SigmaNetwork
from .spectral import Spectral

__all__ = ["MLP", "NormalInverseGamma", "SigmaNetwork", "Spectral"]
