"""The three kinds of term. They hold what the user gave; `Problem` checks it."""

from collections.abc import Callable
from dataclasses import dataclass

import sympy as sp
from numpy.typing import ArrayLike
from tensorflow_probability import distributions as tfd

from ..core.arrays import Name, Points, Tensor
from ..domains import Region
from ..likelihoods import Likelihood
from .readings import Readings

type Noise = Likelihood | tfd.Distribution | None


@dataclass(eq=False)
class Equation:
    """`lhs = rhs` on a region. Readings never bend it.

    Args:
        lhs, rhs: SymPy expressions or numbers.
        on: the region where it holds; by default the whole domain.
        likelihood: one of `pq.likelihoods`, for its residuals.

    Example:
        >>> x = sp.Symbol("x")
        >>> u = sp.Function("u")(x)
        >>> inside = pq.Equation(u.diff(x, 2), -1)
        >>> left = pq.Equation(u, 0, on=pq.Box({x: (0, 1)}).at(x, 0))
    """

    lhs: sp.Expr
    rhs: sp.Expr | float = 0
    on: Region | None = None
    likelihood: Noise = None


@dataclass(eq=False)
class Residual:
    """An equation as a function that returns its residual.

    Args:
        function: takes `(at, fields, tape)` and returns shape `(N,)`. `at` and `fields` map names
            to `(N,)` tensors in physical units; `fields` includes the unknown parameters. `tape` is
            a persistent `GradientTape` that is recording.
        on, likelihood: as for `Equation`.

    Example:
        >>> def decay(at, fields, tape):
        ...     return tape.gradient(fields["u"], at["t"]) + fields["u"]
        >>> term = pq.Residual(decay)
    """

    function: Callable[..., Tensor]
    on: Region | None = None
    likelihood: Noise = None


@dataclass(eq=False)
class Observed:
    """Noisy readings of an expression.

    Args:
        expression: what was measured.
        values: the readings; empty cells are left out.
        at: their points, as an `(N, d)` array, a mapping by coordinate or a DataFrame.
        likelihood: one of `pq.likelihoods`, or a TFP distribution of the noise.
        series: labels each reading's sensor. By default, readings that differ only in the last
            coordinate form a series.
        along: the coordinate that orders a sensor's readings.

    Example:
        >>> x = sp.Symbol("x")
        >>> u = sp.Function("u")(x)
        >>> sensor = pq.Observed(u, [0.9, 0.6, 0.4], at={x: [0.1, 0.5, 0.9]})
    """

    expression: sp.Expr
    values: ArrayLike | Readings
    at: Points
    likelihood: Noise = None
    series: ArrayLike | None = None
    along: Name | None = None
