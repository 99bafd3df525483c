"""The rates of growth that the linearised equations allow, with their coefficients frozen."""

import numpy as np

from ..core.arrays import Array
from .slab import Linear, Slab

SHORT_WAVES = 1e5, 1e6  # wave numbers in unit coordinates, beyond those of any mesh in use


def rates(slab: Slab, linear: Linear, axis: int, chosen: Array, wave: Array | None = None) -> Array:
    """`(chosen, rates)`: each r for which exp(r * unit coordinate) solves them, at those points.

    `wave` has the rate along each other axis. There are none if the highest derivatives
    cannot be solved for.
    """
    stencil, orders = slab.stencil, slab.setting.scheme.orders[axis]
    inner = [span for face, span in stencil.faces if not face.fixed]
    rows, fields = np.array([span.start + chosen for span in inner]).T, np.arange(len(orders))
    nothing, active = np.zeros((len(chosen), 0)), slab.active[rows, -1]
    if not orders.any() or (active.sum(1) != len(orders)).any():
        return nothing
    places = np.full(len(stencil.points), -1)
    places[rows[active]] = np.arange(active.sum())
    taken = np.flatnonzero((places[stencil.rows] >= 0) & ~stencil.moved)
    slopes = linear.slopes[taken, -1]
    if wave is not None:
        slopes = slopes * np.prod(
            wave ** np.where(np.arange(len(wave)) == axis, 0, stencil.orders[taken]), 1
        )
    symbol = np.zeros((active.sum(), len(orders), orders.max() + 1), slopes.dtype)
    at = places[stencil.rows[taken]], stencil.fields[taken], stencil.orders[taken, axis]
    np.add.at(symbol, at, slopes)
    symbol = symbol.reshape(len(chosen), len(orders), *symbol.shape[1:])
    lower = np.arange(symbol.shape[-1]) < orders[:, None]
    companion = np.tile(np.eye(orders.sum(), k=1, dtype=slopes.dtype), (len(chosen), 1, 1))
    try:
        highest = -np.linalg.solve(symbol[:, :, fields, orders], symbol[:, :, lower])
        companion[:, orders.cumsum()[orders > 0] - 1] = highest[:, orders > 0]
        return np.linalg.eigvals(companion)
    except np.linalg.LinAlgError:
        return nothing


def is_ill_posed(slab: Slab, linear: Linear) -> bool:
    """Whether, at most points, ever shorter waves grow ever faster (Hadamard)."""
    stencil, time = slab.stencil, slab.setting.scheme.time
    assert time is not None
    count = next(span.stop - span.start for face, span in stencil.faces if not face.fixed)
    chosen = np.unique(np.linspace(0, count - 1, 17).astype(int))
    for direction in np.eye(len(slab.setting.axes))[list(slab.mesh.axes)]:
        found = [
            time[1] * rates(slab, linear, time[0], chosen, 1j * k * direction) for k in SHORT_WAVES
        ]
        slow, fast = (np.where(r.real > 1e-6 * abs(r), r.real, 0).max(1, initial=0) for r in found)
        if np.mean((slow > 0) & (fast > 2 * slow)) > 0.5:
            return True
    return False


def lacks_inflow(slab: Slab, linear: Linear) -> bool:
    """Whether an end has fewer conditions than modes that die away from it (Kreiss, 1970)."""
    stencil, scheme = slab.stencil, slab.setting.scheme
    assert scheme.time is not None
    wave = SHORT_WAVES[1] * scheme.time[1] * np.eye(len(scheme.axes))[scheme.time[0]]
    cells = stencil.cells[next(span for face, span in stencil.faces if not face.fixed)]
    for place, axis in enumerate(slab.mesh.axes):
        own, line = scheme.axes[axis], np.flatnonzero(np.delete(cells, place, 1).sum(1) == 0)
        if own.periodic or scheme.sites(scheme.terms, axis):
            continue
        for end, inward, row in ((own.low, 1, line[0]), (own.high, -1, line[-1])):
            found = inward * rates(slab, linear, axis, np.array([row]), wave)
            given = sum(face.fixed == {axis: end} for face, _ in stencil.faces)
            # A mode that dies at once belongs to a speed that vanishes there.
            if (
                np.sum((found.real < -1e-6 * abs(found)) & (abs(found) < 1e3 * SHORT_WAVES[1]))
                > given
            ):
                return True
    return False
