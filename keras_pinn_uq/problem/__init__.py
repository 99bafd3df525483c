"""What the user states: terms, unknowns and readings, checked before any training."""

from .problem import Problem
from .terms import Equation, Observed, Residual
from .unknown import Unknown

__all__ = ["Equation", "Observed", "Problem", "Residual", "Unknown"]
