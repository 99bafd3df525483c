"""What the present weights are worth: numerical error, the readings' step, and the posterior."""

from .assessment import Assessment
from .assessor import assess
from .discretization import Discretization

__all__ = ["Assessment", "Discretization", "assess"]
