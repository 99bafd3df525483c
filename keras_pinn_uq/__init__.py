"""Physics-informed neural networks that say how wrong they may be."""

from . import distributions, layers, likelihoods, optimizers
from .domains import Axis, Box
from .exceptions import ConvergenceWarning, ExtrapolationWarning
from .model import PINN
from .problem import Equation, Observed, Problem, Residual, Unknown

__version__ = "0.1.0"

__all__ = [
    "PINN",
    "Axis",
    "Box",
    "ConvergenceWarning",
    "Equation",
    "ExtrapolationWarning",
    "Observed",
    "Problem",
    "Residual",
    "Unknown",
    "distributions",
    "layers",
    "likelihoods",
    "optimizers",
]
