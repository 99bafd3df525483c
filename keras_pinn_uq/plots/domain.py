"""A problem before it is solved: its domain, and where each term holds."""

import itertools
from typing import Any

import numpy as np

from ..core.arrays import Array
from ..domains import Domain, Region
from ..problem import Problem
from .canvas import COLOURS, LITERAL, label_axes, panels
from .inputs import Axes, Units

MARKERS = "os^Dv"  # five, against six colours, so that thirty terms all differ
INNER_POINTS, EDGE_POINTS = 500, 50


def domain(problem: Problem, ax: Axes | None = None, units: Units = None) -> Axes:
    """Each term's points in the first two coordinates; for one coordinate, a row for each term.

    Args:
        problem: it need not be solved.
        units: name to unit, for the labels.
        ax: where to draw; by default a new figure.

    Returns:
        The axes.

    Example:
        >>> x = sp.Symbol("x")
        >>> u = sp.Function("u")(x)
        >>> problem = pq.Problem(pq.Box({x: (0, 1)}), {"ode": pq.Equation(u.diff(x), -u)})
        >>> pq.plots.domain(problem, units={x: "m"}).get_xlabel()
        'x (m)'
    """
    shape, rng = problem.domain, np.random.default_rng(0)
    (ax,) = panels(ax, 1)
    styles = zip(itertools.cycle(COLOURS), itertools.cycle(MARKERS))
    handles = []
    for row, term in enumerate(problem.terms.values()):
        region, readings, (colour, marker) = term.region or shape, term.readings, next(styles)
        points, inner = (readings.points, False) if readings else _points(region, rng)
        heights = points[:, 1] if shape.dimension > 1 else np.full(len(points), -row)
        style = {"s": 5, "alpha": 0.6, "zorder": 2} if inner else {"s": 16, "zorder": 3}
        if len(points) < 10:
            style["s"] = 50
        look: dict[str, Any] = {"color": colour, "marker": marker, "lw": 0, "label": term.name}
        handles.append(ax.scatter(points[:, 0], heights, **look, **style))
    label_axes(ax, shape, shape.names, units)
    if shape.dimension == 1:
        ax.set_yticks([])
    else:
        _outline(shape, ax, rng)
    # Handles are passed by hand, or Matplotlib would drop a name that starts with "_".
    legend = ax.legend(
        handles, [" "] * len(handles), fontsize="small", loc="upper left", bbox_to_anchor=(1, 1)
    )
    for entry, handle in zip(legend.get_texts(), handles, strict=True):
        entry.set(text=handle.get_label(), **LITERAL)
    return ax


def _points(region: Region, rng: np.random.Generator) -> tuple[Array, bool]:
    """Points to draw, and whether they fill an area of the figure."""
    hidden = max(region.domain.dimension - 2, 0)
    if region.dimension - hidden >= 2:
        return region.sample(INNER_POINTS, rng), True
    points = region.sample(EDGE_POINTS, rng)
    # An initial condition has an edge's dimension, yet seen along time it fills the plane.
    if hidden and region.dimension >= 2 and not np.ptp(points[:, 2:], axis=0).any():
        return region.sample(INNER_POINTS // 2, rng), True
    return points, False


def _outline(shape: Domain, ax: Axes, rng: np.random.Generator) -> None:
    """The boundary in grey, so that an edge with no condition shows."""
    while shape.dimension > 2 and hasattr(shape, "factors"):
        shape = shape.factors[0]
    if shape.dimension != 2:
        return
    if shape.boundary():
        points = shape.edge().sample(4000, rng)
        ax.plot(*points.T, ".", color="0.45", markersize=0.8, zorder=1, rasterized=True)
    if not shape.fills_axes and shape.scale.max() < 10 * shape.scale.min():
        ax.set_aspect("equal")
