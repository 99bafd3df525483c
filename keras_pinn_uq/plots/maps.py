"""Figures over two coordinates. Points outside the domain stay blank."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..core.arrays import Array
from .canvas import LITERAL, Grid, Names, deviations, label, panels, text


def solution_maps(
    model: Any,
    field: Any,
    truth: Callable[..., Any],
    at: Names = None,
    *,
    count: int = 200,
    units: Names = None,
    ax: Any = None,
) -> Array:
    """Three axes: the true and the predicted field on one colour scale, and the absolute error.

    `truth` is a function of one array per coordinate, in the domain's order.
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
    model: Any,
    quantity: Any,
    at: Names = None,
    *,
    evidence: bool = False,
    count: int = 100,
    units: Names = None,
    ax: Any = None,
) -> Array:
    """Two axes: the aleatoric and the epistemic standard deviation of a field, expression or term.

    With `evidence`, they are those of an evidential term's own law, as in the PINN-DER paper.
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
    ax: Any, grid: Grid, values: Array, title: str, name: str, units: Names, **style: Any
) -> None:
    # Cells end at the bounds: those that Matplotlib infers can pass zero on a log axis.
    edges = [np.r_[ticks[0], (ticks[1:] + ticks[:-1]) / 2, ticks[-1]] for ticks in grid.ticks]
    mesh = ax.pcolormesh(*edges, np.ma.masked_invalid(values), rasterized=True, **style)
    ax.figure.colorbar(mesh, ax=ax).set_label(name, **LITERAL)
    grid.label_axes(ax, units)
    ax.set_title(", ".join(filter(None, [title, grid.caption(units)])), **LITERAL)
