"""Keras layers. They work in any Keras model."""

from .mlp import MLP
from .spectral import Spectral

__all__ = ["MLP", "Spectral"]
