"""The three kinds of term. They hold what the user gave; `Problem` checks it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ..domains import Region


@dataclass(eq=False)
class Equation:
    """`lhs = rhs` on the region `on`, by default the whole domain. Readings never bend it."""

    lhs: Any
    rhs: Any = 0
    on: Region | None = None
    likelihood: Any = None


@dataclass(eq=False)
class Residual:
    """An equation as a function `(at, fields, tape)` that returns its residual, shape `(N,)`.

    `at` and `fields` map names to `(N,)` tensors in physical units; `fields` includes the unknown
    parameters. `tape` is a persistent `GradientTape` that is recording.
    """

    function: Callable[..., Any]
    on: Region | None = None
    likelihood: Any = None


@dataclass(eq=False)
class Observed:
    """Noisy readings `values` of `expression` at the points `at`.

    `series` labels each reading's sensor and `along` is the coordinate that orders a sensor's
    readings. By default, readings that differ only in the last coordinate form a series.
    """

    expression: Any
    values: Any
    at: Any
    likelihood: Any = None
    series: Any = None
    along: Any = None
