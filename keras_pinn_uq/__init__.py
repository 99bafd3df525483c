"""Physics-informed neural networks that say how wrong they may be."""

from . import (
    callbacks,
    derivatives,
    distributions,
    layers,
    likelihoods,
    losses,
    metrics,
    optimizers,
    plots,
    posteriors,
)
from .domains import Axis, Box, Disc, PointCloud, Polygon
from .exceptions import ConvergenceWarning, ExtrapolationWarning
from .models.physics import PhysicsModel
from .models.pinn import PINN
from .problem import Equation, Observed, Problem, Residual, Table, Unknown, normal_derivative

__version__ = "0.1.0"

__all__ = [
    "PINN",
    "Axis",
    "Box",
    "ConvergenceWarning",
    "Disc",
    "Equation",
    "ExtrapolationWarning",
    "Observed",
    "PhysicsModel",
    "PointCloud",
    "Polygon",
    "Problem",
    "Residual",
    "Table",
    "Unknown",
    "callbacks",
    "derivatives",
    "distributions",
    "layers",
    "likelihoods",
    "losses",
    "metrics",
    "normal_derivative",
    "optimizers",
    "plots",
    "posteriors",
]
