"""SymPy expressions: their canonical form and their evaluation in TensorFlow."""

from .lowering import applied, atoms_of, lower, name_of, symbol
from .operations import evaluate

__all__ = ["applied", "atoms_of", "evaluate", "lower", "name_of", "symbol"]
