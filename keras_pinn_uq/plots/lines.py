"""Figures with one coordinate, or the epoch, along the bottom."""

from collections.abc import Mapping, Sequence

import keras
import numpy as np
from scipy.special import ndtri

from ..core.arrays import Array, Name
from .canvas import (
    BLUE,
    COLOURS,
    LITERAL,
    VERMILION,
    Grid,
    deviations,
    label,
    label_axes,
    legend,
    panels,
    text,
)
from .inputs import Axes, Fitted, Truth, Units, Values

PARTS = ("total", "aleatoric", "epistemic")


def band(
    model: Fitted,
    quantity: Name,
    at: Values = None,
    *,
    readings: str | None = None,
    truth: Truth | None = None,
    level: float = 0.95,
    part: str = "total",
    evidence: str | None = None,
    count: int = 400,
    units: Units = None,
    ax: Axes | None = None,
) -> Axes:
    """A field, expression or term along a line, with its band.

    Args:
        model: a fitted `PINN`.
        quantity: what to draw.
        at: fixes the coordinates that are not drawn.
        readings: the term whose readings on this line are drawn; by default `quantity`, if it is an
            `Observed` term.
        truth: a function of one array per coordinate, in the domain's order.
        level: the band's probability.
        part: "total" is `model.interval`; "aleatoric" and "epistemic" are normal bands.
        evidence: an evidential term whose own spread makes the band, as the PINN-DER paper draws
            it. That spread is in the term's units, so it is no error bar on a field.
        count: the number of points along the line.
        units: name to unit, for the labels.
        ax: where to draw; by default a new figure.

    Returns:
        The axes.

    Example:
        >>> ax = pq.plots.band(model, "u", {"t": 0.5}, units={"x": "m"})  # doctest: +SKIP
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
    model: Fitted,
    term: str,
    at: Values = None,
    *,
    truth: Truth | None = None,
    count: int = 400,
    units: Units = None,
    ax: Axes | None = None,
) -> Axes:
    """A term's readings minus the fit, inside ±2 sigma of the estimated noise.

    Args:
        model: a fitted `PINN`.
        term: the name of an `Observed` term.
        at: fixes the coordinates that are not drawn.
        truth: gives the true sigma, from one array per coordinate in the domain's order.
        count: the number of points along the line.
        units: name to unit, for the labels.
        ax: where to draw; by default a new figure.

    Returns:
        The axes.

    Example:
        >>> ax = pq.plots.noise(model, "sensor", truth=lambda x: 0.1 * x)  # doctest: +SKIP
    """
    grid = Grid(model, at, 1, count)
    points, values = _readings(model, term, grid)
    sigma = grid.spread(deviations(model, term, grid.points, None)["aleatoric"])
    (ax,), (along,) = panels(ax, 1), grid.ticks
    low, high = -2 * sigma, 2 * sigma
    ax.fill_between(along, low, high, color=BLUE, alpha=0.25, lw=0, label="estimated ±2σ")
    if truth is not None:
        lines = ax.plot(along, np.outer(grid.evaluate(truth), [2, -2]), "k--", lw=1)
        lines[0].set_label("true ±2σ")
    if len(points):
        misfit = values - np.asarray(model.distribution(term, points).mean())
        _scatter(ax, grid, points, misfit, "reading − fit")
    return _finish(ax, grid, label(term, units, "noise in {}"), units)


def history(
    record: keras.callbacks.History | Mapping[str, Sequence[float]],
    keys: str | Sequence[str] | None = None,
    *,
    ax: Axes | None = None,
) -> Axes:
    """The logs of a fit against the epoch.

    Args:
        record: the `History` that `fit` returned, or its dictionary.
        keys: the entries to draw; by default all.
        ax: where to draw; by default a new figure.

    Returns:
        The axes.

    Example:
        >>> pq.plots.history({"loss": [1, 0.1, 0.01]}).get_yscale()
        'log'
    """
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


def _observed(model: Fitted) -> list[str]:
    return [name for name, term in model.problem.terms.items() if term.readings is not None]


def _readings(model: Fitted, term: str, grid: Grid) -> tuple[Array, Array]:
    readings = model.problem.terms[term].readings if term in _observed(model) else None
    if readings is None:
        raise ValueError(f"{term!r} has no readings. The terms that do: {_observed(model)}")
    held = grid.holds(readings.points)
    return readings.points[held], readings.values[held]


def _scatter(ax: Axes, grid: Grid, points: Array, values: Array, name: str) -> None:
    if len(points):
        along = points[:, list(grid.domain.axes).index(grid.names[0])]
        ax.scatter(along, values, s=10, color=VERMILION, zorder=3, label=name)


def _finish(ax: Axes, grid: Grid, ylabel: str, units: Units) -> Axes:
    label_axes(ax, grid.domain, grid.names, units)
    ax.set_ylabel(ylabel, **LITERAL)
    if grid.fixed:
        ax.set_title(grid.caption(units), **LITERAL)
    legend(ax)
    return ax
