"""What the figures share: a grid through the domain, axes, labels and colours."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sympy.core.function import AppliedUndef

from ..core.arrays import Array, Name, as_number, as_numbers
from ..core.axis import ROUNDING
from ..domains import Domain
from .inputs import Axes, Fitted, Panels, Truth, Units, Values

# Okabe and Ito's palette, without its yellow, which is faint on white.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9")
BLUE, VERMILION = COLOURS[:2]
# A user's "$" or "_" is not mathematics.
LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}


class Grid:
    """Points along the coordinates that `at` leaves free, of which there must be `dimension`."""

    def __init__(self, model: Fitted, at: Values, dimension: int, count: int) -> None:
        self.domain = domain = model.problem.domain
        self.fixed = {text(k): as_number(v, f"`at[{text(k)!r}]`") for k, v in (at or {}).items()}
        if strangers := sorted(self.fixed.keys() - domain.axes.keys()):
            raise ValueError(f"`at` names {strangers}, but the domain has {list(domain.axes)}.")
        self.names = [name for name in domain.axes if name not in self.fixed]
        if len(self.names) != dimension:
            raise ValueError(
                f"This figure needs {dimension} free coordinate(s), but `at`, which fixes the "
                f"others, leaves {self.names}."
            )
        self.ticks = [domain.axes[n].from_unit(np.linspace(-1, 1, count)) for n in self.names]
        columns = self.fixed | dict(zip(self.names, np.meshgrid(*self.ticks), strict=True))
        points = np.stack(np.broadcast_arrays(*(columns[name] for name in domain.axes)), -1)
        self.inside = domain.contains(points.reshape(-1, len(columns))).reshape(points.shape[:-1])
        if not self.inside.any():
            raise ValueError(f"No point with {self.caption(None)} is inside the domain.")
        self.points = points[self.inside]

    def spread(self, values: ArrayLike) -> Array:
        """Values at `points`, laid out on the grid with NaN outside the domain."""
        full = np.full(self.inside.shape, np.nan)
        full[self.inside] = np.ravel(values)
        return full

    def evaluate(self, truth: Truth) -> Array:
        """`truth` takes one array per coordinate, in the domain's order."""
        if not callable(truth):
            raise TypeError(f"`truth` must be a function of {list(self.domain.axes)}.")
        values = as_numbers(truth(*self.points.T), "The values of `truth`")
        if values.ndim and values.size != len(self.points):
            raise ValueError(f"`truth` gave shape {values.shape} for {len(self.points)} points.")
        return self.spread(values)

    def holds(self, points: Array) -> Array:
        """Which of `(N, d)` points have the fixed coordinates' values."""
        held = np.ones(len(points), bool)
        for (name, axis), column in zip(self.domain.axes.items(), points.T, strict=True):
            if name in self.fixed:
                held &= abs(axis.to_unit(column) - axis.to_unit(self.fixed[name])) <= ROUNDING
        return held

    def caption(self, units: Units) -> str:
        return ", ".join(f"{n} = {v:g} {_unit(n, units)}".strip() for n, v in self.fixed.items())


def label_axes(ax: Axes, domain: Domain, names: Sequence[str], units: Units) -> None:
    for name, side in zip(names, "xy", strict=False):
        getattr(ax, f"set_{side}label")(label(name, units), **LITERAL)
        if domain.axes[name].log:
            getattr(ax, f"set_{side}scale")("log")


def text(quantity: Name) -> str:
    return quantity.name if isinstance(quantity, AppliedUndef) else str(quantity)


def label(quantity: Name, units: Units, form: str = "{}") -> str:
    unit = _unit(quantity, units)
    return form.format(text(quantity)) + (f" ({unit})" if unit else "")


def _unit(quantity: Name, units: Units) -> str:
    return {text(key): unit for key, unit in (units or {}).items()}.get(text(quantity), "")


def panels(ax: Panels, count: int) -> Array:
    """The user's axes, or a new figure with a row of `count`."""
    if ax is None:
        import matplotlib.pyplot as plt  # here, so that importing the package picks no backend

        size = (6, 4) if count == 1 else (4.4 * count, 3.6)
        ax = plt.subplots(1, count, figsize=size, layout="constrained")[1]
    axes = np.asarray(ax).ravel()
    if len(axes) != count:
        raise ValueError(f"`ax` must hold {count} axes. Received: {len(axes)}")
    return axes


def legend(ax: Axes) -> None:
    for entry in ax.legend(fontsize="small").get_texts():
        entry.set(**LITERAL)


def deviations(model: Fitted, quantity: Name, at: Array, evidence: str | None) -> dict[str, Array]:
    """Standard deviations by part: the quantity's, or those of an evidential term's own law."""
    if evidence is None:
        aleatoric, epistemic = model.uncertainty(quantity, at)
    else:
        law = model.evidence(evidence, at)
        aleatoric, epistemic = np.sqrt([law.aleatoric_variance(), law.epistemic_variance()])
    return {"aleatoric": aleatoric, "epistemic": epistemic}
