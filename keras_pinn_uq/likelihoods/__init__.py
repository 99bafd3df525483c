"""How readings, or an equation's residuals, scatter."""

from .base import Likelihood
from .choice import likelihood_of
from .custom import Custom
from .evidential import Evidential
from .gaussian import Gaussian, SquaredError
from .student_t import StudentT

__all__ = [
    "Custom",
    "Evidential",
    "Gaussian",
    "Likelihood",
    "SquaredError",
    "StudentT",
    "likelihood_of",
]
