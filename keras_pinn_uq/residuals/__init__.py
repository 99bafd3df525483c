"""From weights to residuals and their Jacobians. Everything else evaluates terms through here."""

from .batch import Batch, Rows
from .evaluator import Evaluator
from .state import State
from .trial import Trial

__all__ = ["Batch", "Evaluator", "Rows", "State", "Trial"]
