"""TFP distributions that TFP lacks."""

from .linked import Linked
from .normal_inverse_gamma import NormalInverseGamma

__all__ = ["Linked", "NormalInverseGamma"]
