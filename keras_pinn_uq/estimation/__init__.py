"""What the present weights are worth: numerical error, the readings' pull, and the posterior."""

from .assessment import Assessment
from .assessor import assess

__all__ = ["Assessment", "assess"]
