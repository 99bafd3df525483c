"""Solving the equations on splines: adaptive meshes, windows of time, and banded Newton steps."""

from .setting import Setting
from .solution import Cause, Failure, Solution
from .solve import solve, solve_finer

__all__ = ["Cause", "Failure", "Setting", "Solution", "solve", "solve_finer"]
