"""What the user states: terms, unknowns and readings, checked before any training."""

from .given import Table, normal_derivative
from .problem import Problem
from .terms import Equation, Observed, Residual
from .unknown import Unknown

__all__ = ["Equation", "Observed", "Problem", "Residual", "Table", "Unknown", "normal_derivative"]
