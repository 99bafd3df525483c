"""What the present weights are worth: numerical error, the readings' pull, and the posterior."""

from .assessment import Assessment, Assessor

__all__ = ["Assessment", "Assessor"]
