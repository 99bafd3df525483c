"""Where a solution's cells or its window are too coarse. The second solve has the last word."""

import math

import numpy as np

from ..core.arrays import Array
from .mesh import Mesh
from .newton import NOISE, TINY, Outcome, known_sizes
from .slab import Slab

# A smooth spline cannot oscillate within a cell, so its highest coefficient understates its error.
SMOOTH_GAIN = 100
FLAT = 1e-3  # coefficients that decay by less than this, and are below NOISE, are rounding
LEFT_OVER = 0.1
SPREAD = 2e-2  # a cell's squared error, beside the worst's, below which that may be its cause


def cell_marks(
    slab: Slab, found: Outcome, scales: Array, tolerance: float
) -> tuple[float, list[Array]]:
    """The rms error in space over the tolerance, and for each axis the cells to halve."""
    mesh, stencil, parts = slab.mesh, slab.stencil, []
    assert found.factor is not None
    values = found.point.coefficients[:, 0] @ slab.window.rule.at_nodes[0][[0, -1]].T
    defects = np.mean(found.factor.defects(found.linear) ** 2, 1) * stencil.shares * stencil.bulk
    for place, breaks in enumerate(mesh.breaks):
        squares = np.zeros(len(breaks) - 1)
        for bases, own, scale in zip(mesh.bases, mesh.split(values), scales, strict=True):
            if bases[place].degree:
                across = np.moveaxis(own, place, 0).reshape(bases[place].size, -1)
                shares = math.prod(
                    (b.shares for b in bases[:place] + bases[place + 1 :]), start=np.ones(1)
                )
                tops = SMOOTH_GAIN * (bases[place].highest @ across) / scale
                squares = np.maximum(squares, tops**2 @ shares.repeat(2) / 2)
        parts.append(squares * np.diff(breaks) / np.ptp(breaks))
    totals = np.array([part.sum() for part in parts]) + TINY
    for place, part in enumerate(parts):  # a defect is put down to the axis that looks worse
        own = np.bincount(stencil.cells[:, place] + 1, defects, len(part) + 1)[1:]
        parts[place] = (
            (part + own * totals[place] / totals.sum()) * mesh.divisible(place) / tolerance**2
        )
    # The worst cells, until those that are left hold well under what is allowed.
    whole = np.sort(np.concatenate(parts))
    least = max(
        whole[np.searchsorted(whole.cumsum(), LEFT_OVER).clip(max=len(whole) - 1)],
        SPREAD * whole[-1],
    )
    return float(np.sqrt(whole.sum())), [part >= max(least, TINY) for part in parts]


def line_marks(mesh: Mesh, coefficients: Array, sizes: Array, tolerance: float) -> Array:
    """For a lone axis: each cell's error over the tolerance, relative to the fields there."""
    (basis,), orders = mesh.common, mesh.setting.scheme.orders[mesh.axes[0]]
    cells = mesh.spread(coefficients[:, 0, 0], [basis]).reshape(len(basis.first), -1, len(orders))
    degrees = basis.degree - orders.max() + orders
    found = polynomial_errors(cells.swapaxes(1, 2), degrees, sizes, tolerance, 1e-2 * NOISE * sizes)
    return found.max(1) * mesh.divisible(0)


def polynomial_errors(
    coefficients: Array, degrees: Array, sizes: Array, tolerance: float, floors: Array
) -> Array:
    """Of Legendre series `(..., fields, terms)`, over what the tolerance allows at their own size.

    So a field that dips by many orders of magnitude keeps its digits for when it grows again.
    """
    own, fields = np.abs(coefficients), np.arange(len(degrees))
    tails = np.maximum(own[..., fields, degrees], 0.1 * own[..., fields, degrees - 1])
    flat = tails > FLAT * np.maximum(
        own[..., fields, degrees // 2], own[..., fields, degrees // 2 + 1]
    )
    return tails / (tolerance * own.max(-1) + flat * NOISE * sizes + floors)


def window_errors(mesh: Mesh, coefficients: Array, degrees: Array, scales: Array) -> Array:
    """For each field, the rms over space of its highest terms in time."""
    rows, own = np.arange(len(coefficients)), degrees[mesh.owners]
    squares = coefficients[rows, 0, own] ** 2 + (0.1 * coefficients[rows, 0, own - 1]) ** 2
    return np.sqrt(np.add.reduceat(squares * mesh.shares, mesh.starts[:-1])) / scales


def variations(slab: Slab, coefficients: Array) -> tuple[Array, Array]:
    """Each field's lowest and highest values, roughly."""
    values, starts = coefficients[:, 0] @ slab.window.rule.at_nodes[0].T, slab.mesh.starts[:-1]
    return np.minimum.reduceat(values.min(1), starts), np.maximum.reduceat(values.max(1), starts)


def spreads(low: Array, high: Array, sizes: Array, tolerance: float) -> Array:
    """What errors are relative to. A field that is constant or nil has only rounding to show."""
    return (high - low) / 4 + 10 * NOISE / tolerance * known_sizes(np.maximum(-low, high), sizes)
