"""TFP distributions that TFP lacks."""

from .bounded import Bounded
from .normal_inverse_gamma import NormalInverseGamma

__all__ = ["Bounded", "NormalInverseGamma"]
