"""Figures over two coordinates. Points outside the domain stay blank."""

from typing import Any

import numpy as np

from ..core.arrays import Array, Name
from .canvas import LITERAL, Grid, deviations, label, label_axes, panels, text
from .inputs import Axes, Fitted, Panels, Truth, Units, Values


def solution_maps(
    model: Fitted,
    field: Name,
    truth: Truth,
    at: Values = None,
    *,
    count: int = 200,
    units: Units = None,
    ax: Panels = None,
) -> Array:
    """The true and the predicted field on one colour scale, and the absolute error.

    Args:
        model: a fitted `PINN`.
        field: the field, or its name.
        truth: a function of one array per coordinate, in the domain's order.
        at: fixes the coordinates that are not drawn.
        count: the number of points along each side.
        units: name to unit, for the labels.
        ax: three axes; by default a new figure.

    Returns:
        An array of the three axes.

    Example:
        >>> axes = pq.plots.solution_maps(model, "u", lambda x, y: x * y)  # doctest: +SKIP
    """
    grid = Grid(model, at, 2, count)
    true, fields = grid.evaluate(truth), model.predict(grid.points)
    if text(field) not in fields:
        raise ValueError(f"'{text(field)}' is not one of the fields {list(fields)}.")
    predicted = grid.spread(fields[text(field)])
    both = np.ma.masked_invalid([true, predicted])
    shared = {"cmap": "viridis", "vmin": both.min(), "vmax": both.max()}
    axes, name = panels(ax, 3), label(field, units)
    _draw(axes[0], grid, true, "True", name, units, **shared)
    _draw(axes[1], grid, predicted, "Predicted", name, units, **shared)
    error, name = np.abs(predicted - true), label(field, units, "error in {}")
    _draw(axes[2], grid, error, "Absolute error", name, units, cmap="magma", vmin=0)
    return axes


def uncertainty_maps(
    model: Fitted,
    quantity: Name,
    at: Values = None,
    *,
    evidence: bool = False,
    count: int = 100,
    units: Units = None,
    ax: Panels = None,
) -> Array:
    """The aleatoric and the epistemic standard deviation over two coordinates.

    Args:
        model: a fitted `PINN`.
        quantity: a field, expression or term.
        at: fixes the coordinates that are not drawn.
        evidence: draw those of an evidential term's own law, as in the PINN-DER paper.
        count: the number of points along each side.
        units: name to unit, for the labels.
        ax: two axes; by default a new figure.

    Returns:
        An array of the two axes.

    Example:
        >>> axes = pq.plots.uncertainty_maps(model, "u", {"t": 0.5})  # doctest: +SKIP
    """
    grid = Grid(model, at, 2, count)
    parts = deviations(model, quantity, grid.points, quantity if evidence else None)
    axes, name = panels(ax, 2), label(quantity, units, "standard deviation of {}")
    for panel, (part, values) in zip(axes, parts.items(), strict=True):
        # Matplotlib would give an all-zero map a scale that runs below zero.
        style = {"cmap": "magma", "vmin": 0, "vmax": None if np.any(values) else 1}
        _draw(panel, grid, grid.spread(values), part.capitalize(), name, units, **style)
    return axes


def _draw(
    ax: Axes, grid: Grid, values: Array, title: str, name: str, units: Units, **style: Any
) -> None:
    # Cells end at the bounds: those that Matplotlib infers can pass zero on a log axis.
    edges = [np.r_[ticks[0], (ticks[1:] + ticks[:-1]) / 2, ticks[-1]] for ticks in grid.ticks]
    mesh = ax.pcolormesh(*edges, np.ma.masked_invalid(values), rasterized=True, **style)
    ax.figure.colorbar(mesh, ax=ax).set_label(name, **LITERAL)
    label_axes(ax, grid.domain, grid.names, units)
    ax.set_title(", ".join(filter(None, [title, grid.caption(units)])), **LITERAL)
