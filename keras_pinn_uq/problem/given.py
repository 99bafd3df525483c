"""Functions that the user supplies: tables, Keras layers, and the boundary's normal."""

import keras
import numpy as np
import sympy as sp
import tensorflow as tf
from numpy.typing import ArrayLike
from scipy import interpolate
from sympy.core.function import AppliedUndef

from ..core.arrays import Array, Tensor, as_numbers, refuse_rows
from ..domains import Domain
from ..expressions.lowering import as_expression
from .points import aligned, flat_column, index_of

NORMAL = "∂n"  # NORMAL(x) is the outward normal's component along x


def normal_derivative(expression: sp.Expr) -> sp.Expr:
    """The derivative along the domain's outward unit normal, for a term on its boundary.

    Args:
        expression: a field, or an expression in fields.

    Returns:
        A SymPy expression.

    Example:
        >>> x = sp.Symbol("x")
        >>> u = sp.Function("u")(x)
        >>> insulated = pq.Equation(pq.normal_derivative(u), 0, on=pq.Box({x: (0, 1)}).edge())
    """
    expression = as_expression(expression)
    fields = expression.atoms(AppliedUndef)
    coordinates = {symbol for field in fields for symbol in field.free_symbols}
    if not coordinates:
        raise ValueError(f"normal_derivative needs a field such as u(x, y). Received: {expression}")
    return sp.Add(*(sp.Function(NORMAL)(c) * expression.diff(c) for c in coordinates))


class Table:
    """A function of one variable. Past the ends, the end values hold.

    Args:
        points, values: two or more pairs, in any order.
        interpolation: "linear", "cubic", or "previous", which holds each value until the next
            point.

    Example:
        >>> pq.Table([0, 1], [10, 20])(np.array([0.5, 2])).numpy().tolist()
        [15.0, 20.0]
    """

    def __init__(self, points: ArrayLike, values: ArrayLike, interpolation: str = "linear") -> None:
        kinds = ("previous", "linear", "cubic")
        if interpolation not in kinds:
            raise ValueError(f"`interpolation` must be one of {kinds}. Received: {interpolation!r}")
        values = aligned(values, index_of(points), "a table's values")
        x = flat_column(as_numbers(points, "A table's points"))
        y = flat_column(as_numbers(values, "A table's values"))
        kept = ~(np.isnan(x) & np.isnan(y)) if x.shape == y.shape else False  # not blank rows
        if x.ndim != 1 or np.sum(kept) < 2:
            raise ValueError(
                f"A table needs two or more pairs. Received shapes: {x.shape}, {y.shape}"
            )
        refuse_rows(~np.isfinite(x) & kept, x, "A table's point")
        refuse_rows(~np.isfinite(y) & kept, y, "A table's value")
        x, y = x[kept], y[kept]
        order = np.argsort(x)
        self.points, self.values, self.interpolation = x[order], y[order], interpolation
        if repeated := self.points[1:][np.diff(self.points) == 0].tolist():
            raise ValueError(
                f"A table gives the point {repeated[0]:g} twice; for a step use 'previous'."
            )

    @property
    def degree(self) -> int:
        """The order of the derivative that holds its values between the points."""
        return {"previous": 0, "linear": 1, "cubic": 3}[self.interpolation]

    def jumps(self) -> Array:
        changes = (np.diff(self.values) != 0) & (self.interpolation == "previous")
        return self.points[1:][changes]

    def rough_points(self, least: float) -> Array:
        """Those that a smooth curve would miss by more than that share of the values' range."""
        if self.interpolation == "previous":
            return self.jumps()
        pieces, widths = self._pieces(), np.r_[0, np.diff(self.points), 0]
        degree, near = len(pieces) - 1, np.maximum(widths[:-1], widths[1:])
        misses = np.abs(np.diff(pieces[0])) * (near / 4) ** degree
        misses[[0, -1]] = np.inf
        return self.points[misses > least * np.ptp(self.values)]

    def _pieces(self) -> Array:
        """Each interval's coefficients, the highest first, with a constant past either end."""
        x, y = self.points, self.values
        if self.interpolation == "cubic":
            pieces = interpolate.CubicSpline(x, y).c
        else:
            pieces = np.stack([np.diff(y) / np.diff(x) * (self.interpolation == "linear"), y[:-1]])
        ends = np.zeros((len(pieces), 2))
        ends[-1] = y[0], y[-1]
        return np.column_stack([ends[:, 0], pieces, ends[:, 1]])

    def __call__(self, argument: Tensor, order: int = 0) -> Tensor:
        x, starts = self.points, np.r_[self.points[0], self.points]
        pieces = interpolate.PPoly(self._pieces(), np.arange(len(starts) + 1)).derivative(order).c
        index = tf.searchsorted(x, tf.stop_gradient(argument), side="right")
        shift, total = argument - tf.gather(starts, index), tf.zeros_like(argument)
        for coefficients in pieces:
            total = total * shift + tf.gather(coefficients, index)
        return total


def check_given(atom: sp.Expr, function: object, domain: Domain) -> None:
    name, count = atom.name, len(atom.args)
    if isinstance(function, Table):
        if count != 1:
            raise ValueError(f"the table '{name}' takes one argument. Received: {atom}")
        axis = domain.axes.get(str(atom.args[0]))
        first, last = function.points[[0, -1]]
        slack = 1e-9 * (last - first)
        held = function.interpolation == "previous"
        if axis and (first > axis.low + slack or (last < axis.high - slack and not held)):
            raise ValueError(
                f"the table '{name}' covers [{first:g}, {last:g}], but {atom.args[0]} spans {axis}."
            )
    elif not isinstance(function, keras.Layer):
        raise TypeError(
            f"'{name}' must be given as a Table or a Keras layer. Received: {function!r}"
        )
    elif (shape := tuple(function(np.ones((2, count))).shape)) not in ((2,), (2, 1)):
        raise ValueError(f"the layer '{name}' must map (N, {count}) to (N, 1). For N = 2: {shape}")
