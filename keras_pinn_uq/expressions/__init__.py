"""SymPy expressions: their canonical form and their evaluation in TensorFlow."""

from .atoms import applied, atoms_of, name_of, symbol
from .lowering import lower
from .operations import evaluate

__all__ = ["applied", "atoms_of", "evaluate", "lower", "name_of", "symbol"]
