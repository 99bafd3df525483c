"""What one solve gives."""

import enum
from dataclasses import dataclass, field
from typing import NamedTuple

from ..core.arrays import Array
from ..core.spline import Spline

MOST_WINDOWS = 100_000
MOST_WEIGHTS = 10_000_000  # in all windows
MOST_CELLS = 20_000  # on a lone axis
MOST_BAND = 25_000_000  # entries of one factor


class Cause(enum.Enum):
    NO_SOLUTION = enum.auto()  # Newton's method fails
    BLOW_UP = enum.auto()
    CHAOS = enum.auto()
    ILL_POSED = enum.auto()
    TOO_LARGE = enum.auto()
    NO_INFLOW = enum.auto()  # an end lacks a condition that the other has to spare
    NO_START = enum.auto()  # the initial conditions leave something open


class Stopped(Exception):
    """A march cannot go on. Its argument is the `Cause`."""


class Failure(NamedTuple):
    cause: Cause
    time: float = 0  # that was reached, if the solve marched


@dataclass
class Solution:
    """The spline's columns are the solution, and then the directions that are counted here."""

    spline: Spline
    outer: Array  # the inferred fields' weights, then the unconstrained parameters
    tangents: int = 0  # the solution's derivatives in `outer`
    free: int = 0  # changes that the equations allow
    rounding: int = 0  # 1 for a draw of the effect of rounding
    defects: dict[int, float] = field(default_factory=dict)  # by term, at the collocation points
    conditions: Array | None = None  # rows of [misfit, its slopes in `outer`] that no weight cuts
    conflict: float = 0  # the least scaled change of a condition that would let all terms hold
    failure: Failure | None = None
    limited: bool = False  # whether refinement stopped at MOST_BAND
