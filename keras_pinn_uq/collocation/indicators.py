"""Where a solution's cells or its window are too coarse. The second solve has the last word."""

import math

import numpy as np

from ..core.arrays import Array
from .mesh import Mesh
from .newton import NOISE, TINY, Outcome
from .slab import Linear, Slab

# A smooth spline cannot oscillate within a cell, so its highest coefficient understates its error.
SMOOTH_GAIN = 100
FLAT = 1e-3  # coefficients that decay by less than this, and are below NOISE, are rounding
NIL = 1e-2  # of the guess at a field's size
NARROW = 3e-3  # of an axis
LEFT_OVER = 0.1
SPREAD = 2e-2  # a cell's squared error, beside the worst's, below which that may be its cause


def cell_marks(
    slab: Slab,
    found: Outcome,
    scales: Array,
    tolerance: float,
    leniency: float = 1,
    least: Array | None = None,
) -> tuple[float, list[Array]]:
    """The rms error in space over the tolerance, and for each axis the cells to halve.

    The `leniency` is for narrow cells, which stand at a jump that will soon diffuse.
    Where a field is nearly flat, its error counts beside its variation there, down to the `least`
    share of its scale. Ahead of a front, such an error would otherwise grow as the field does.
    """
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
                if least is not None:
                    near = across[bases[place].highest.indices].reshape(len(least), -1, 2)
                    middle = near.shape[1] // 2
                    tops /= np.clip(
                        np.ptp(near[:, middle - 1 : middle + 2], axis=(1, 2)) / scale, least, 1
                    )[:, None]
                squares = np.maximum(squares, tops**2 @ shares.repeat(2) / 2)
        parts.append(squares * np.diff(breaks) / np.ptp(breaks))
    totals = np.array([part.sum() for part in parts]) + TINY
    for place, part in enumerate(parts):  # a defect is put down to the axis that looks worse
        own = np.bincount(stencil.cells[:, place] + 1, defects, len(part) + 1)[1:]
        parts[place] = (
            (part + own * totals[place] / totals.sum()) * mesh.divisible(place) / tolerance**2
        )
    for part, breaks in zip(parts, mesh.breaks, strict=True):
        part[np.diff(breaks) < NARROW * np.ptp(breaks)] /= leniency**2
    # The worst cells, until those that are left hold well under what is allowed.
    whole = np.sort(np.concatenate(parts))
    threshold = max(
        whole[np.searchsorted(whole.cumsum(), LEFT_OVER).clip(max=len(whole) - 1)],
        SPREAD * whole[-1],
    )
    return float(np.sqrt(whole.sum())), [part >= max(threshold, TINY) for part in parts]


def line_errors(mesh: Mesh, cells: Array, sizes: Array, tolerance: float) -> Array:
    """For Legendre series `(cells, fields, terms)` on a lone axis: errors over what is allowed."""
    orders = mesh.setting.scheme.orders[mesh.axes[0]]
    ranges = np.ptp(cells[..., 0], axis=0) + np.abs(cells[..., 1:]).max((0, 2))
    allowed = tolerance * np.minimum(np.abs(cells).max(2), ranges) + 1e-2 * NOISE * sizes
    return polynomial_errors(cells, cells.shape[2] - 1 - orders.max() + orders, sizes, allowed).max(
        1
    )


def polynomial_errors(coefficients: Array, degrees: Array, sizes: Array, allowed: Array) -> Array:
    """Of Legendre series `(..., fields, terms)`: their highest terms, over what is `allowed`."""
    own, fields = np.abs(coefficients), np.arange(len(degrees))
    tails = np.maximum(own[..., fields, degrees], 0.1 * own[..., fields, degrees - 1])
    middles = np.maximum(own[..., fields, degrees // 2], own[..., fields, degrees // 2 + 1])
    return tails / (allowed + (tails > FLAT * middles) * NOISE * sizes)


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
    """What errors are relative to. A field that is constant or nil has only errors to show."""
    largest = np.maximum(-low, high)
    nil = NIL * np.minimum(sizes, max(np.max(high - low), largest.max() == 0))
    return np.maximum((high - low) / 4, nil) + 10 * NOISE / tolerance * largest + TINY


def excess(slab: Slab, linear: Linear, ratios: Array | float, allowed: Array) -> Array:
    """`(rows, times)`: each residual, over what errors `allowed` in the fields would leave.

    `ratios` are those of the axis's length to the length over which a row's residual acts.
    """
    stencil = slab.stencil
    lengths = np.broadcast_to(ratios, linear.residuals[:, 0].shape)[stencil.rows]
    slopes = np.abs(linear.slopes) * lengths ** stencil.orders.sum(1, keepdims=True)
    limits = stencil.to_rows @ (slopes * allowed[stencil.fields, None])
    residuals = np.abs(linear.residuals[:, 0])
    return np.divide(residuals, limits, 0 * limits, where=np.isfinite(residuals) & (limits > 0))
