"""Figures with one coordinate, or the epoch, along the bottom."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import ndtri

from ..core.arrays import Array
from .canvas import (
    BLUE,
    COLOURS,
    LITERAL,
    VERMILION,
    Grid,
    Names,
    deviations,
    label,
    legend,
    panels,
    text,
)

PARTS = ("total", "aleatoric", "epistemic")


def band(
    model: Any,
    quantity: Any,
    at: Names = None,
    *,
    readings: str | None = None,
    truth: Callable[..., Any] | None = None,
    level: float = 0.95,
    part: str = "total",
    evidence: str | None = None,
    count: int = 400,
    units: Names = None,
    ax: Any = None,
) -> Any:
    """A field, expression or term along a line, with its band.

    Args:
        readings: the term whose readings on this line are drawn; by default `quantity`, if it
            is an `Observed` term.
        truth: a function of one array per coordinate, in the domain's order.
        part: "total" is `model.interval`; "aleatoric" and "epistemic" are normal bands.
        evidence: an evidential term whose own spread makes the band, as the PINN-DER paper
            draws it. That spread is in the term's units, so it is no error bar on a field.
    """
    if part not in PARTS:
        raise ValueError(f"`part` must be one of {PARTS}. Received: {part!r}")
    if not 0 < level < 1:
        raise ValueError(f"`level` must be between 0 and 1. Received: {level}")
    grid = Grid(model, at, 1, count)
    if readings is None and text(quantity) in _observed(model):
        readings = text(quantity)
    drawn = None if readings is None else _readings(model, readings, grid)
    law = model.distribution(quantity, grid.points)
    centre = np.asarray(law.quantile(np.float64(0.5)))  # for a field, what `predict` gives
    if part == "total" and evidence is None:
        ends = model.interval(quantity, grid.points, level)
    else:
        parts = deviations(model, quantity, grid.points, evidence)
        spread = np.hypot(*parts.values()) if part == "total" else parts[part]
        half = ndtri((1 + level) / 2) * spread
        ends = centre - half, centre + half

    (ax,), (along,) = panels(ax, 1), grid.ticks
    name = f"{100 * level:g}% band" + ("" if part == "total" else f", {part}")
    name += "" if evidence is None else f" (evidence of {evidence})"
    ax.fill_between(along, *map(grid.spread, ends), color=BLUE, alpha=0.25, lw=0, label=name)
    ax.plot(along, grid.spread(centre), color=BLUE, label="fit")
    if truth is not None:
        ax.plot(along, grid.evaluate(truth), "k--", lw=1, label="true")
    if drawn is not None:
        _scatter(ax, grid, *drawn, "readings")
    return _finish(ax, grid, label(quantity, units), units)


def noise(
    model: Any,
    term: str,
    at: Names = None,
    *,
    truth: Callable[..., Any] | None = None,
    count: int = 400,
    units: Names = None,
    ax: Any = None,
) -> Any:
    """A term's readings minus the fit, inside ±2 sigma of the estimated noise.

    `truth` gives the true sigma, from one array per coordinate in the domain's order.
    """
    grid = Grid(model, at, 1, count)
    points, values = _readings(model, term, grid)
    sigma = grid.spread(model.uncertainty(term, grid.points).aleatoric)
    (ax,), (along,) = panels(ax, 1), grid.ticks
    ax.fill_between(
        along, -2 * sigma, 2 * sigma, color=BLUE, alpha=0.25, lw=0, label="estimated ±2σ"
    )
    if truth is not None:
        lines = ax.plot(along, np.outer(grid.evaluate(truth), [2, -2]), "k--", lw=1)
        lines[0].set_label("true ±2σ")
    if len(points):
        misfit = values - np.asarray(model.distribution(term, points).mean())
        _scatter(ax, grid, points, misfit, "reading − fit")
    return _finish(ax, grid, label(term, units, "noise in {}"), units)


def history(record: Any, keys: Any = None, *, ax: Any = None) -> Any:
    """The `History` that `fit` returned, or its dictionary: all entries, or those in `keys`."""
    logs = getattr(record, "history", record)
    names = list(logs) if keys is None else [keys] if isinstance(keys, str) else list(keys)
    if not names or not set(names) <= set(logs):
        raise ValueError(f"Expected some of the history's entries {list(logs)}. Received: {names}")
    curves = {name: np.asarray(logs[name], float) for name in names}
    epochs = np.asarray(getattr(record, "epoch", range(max(map(len, logs.values()))))) + 1
    (ax,) = panels(ax, 1)
    for index, (name, values) in enumerate(curves.items()):
        # An entry of `validation_freq` k is logged at every kth epoch only.
        strides = (epochs[epochs % k == 0] for k in range(1, epochs.max(initial=0) + 1))
        logged = next((e for e in strides if len(e) == len(values)), epochs[: len(values)])
        ax.plot(
            logged,
            np.where(np.isfinite(values), values, np.nan),
            color=COLOURS[index % len(COLOURS)],
            linestyle=("-", "--", "-.", ":")[index % 4],
            marker="." if len(values) < 30 else None,
            label=f" {name}" if name.startswith("_") else name,  # Matplotlib hides "_name"
        )
    every = np.concatenate(list(curves.values()))
    if (every < 0).any():  # a log-likelihood can have either sign
        ax.set_yscale("symlog", linthresh=10 ** np.floor(np.log10(_smallest(every))))
    elif (every > 0).any():
        ax.set_yscale("log", nonpositive="mask")
    ax.set(xlabel="epoch", ylabel="value")
    ax.locator_params("x", integer=True)
    legend(ax)
    return ax


def _smallest(values: Array) -> float:
    sizes = np.abs(values[np.isfinite(values) & (values != 0)])
    return max(sizes.min(initial=1), 1e-8)


def _observed(model: Any) -> list[str]:
    return [name for name, term in model.problem.terms.items() if term.readings is not None]


def _readings(model: Any, term: str, grid: Grid) -> tuple[Array, Array]:
    if term not in _observed(model):
        raise ValueError(f"{term!r} has no readings. The terms that do: {_observed(model)}")
    readings = model.problem.terms[term].readings
    held = grid.holds(readings.points)
    return readings.points[held], readings.values[held]


def _scatter(ax: Any, grid: Grid, points: Array, values: Array, name: str) -> None:
    if len(points):
        along = points[:, list(grid.domain.axes).index(grid.names[0])]
        ax.scatter(along, values, s=10, color=VERMILION, zorder=3, label=name)


def _finish(ax: Any, grid: Grid, ylabel: str, units: Names) -> Any:
    grid.label_axes(ax, units)
    ax.set_ylabel(ylabel, **LITERAL)
    if grid.fixed:
        ax.set_title(grid.caption(units), **LITERAL)
    legend(ax)
    return ax
