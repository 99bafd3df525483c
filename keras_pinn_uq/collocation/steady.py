"""A problem with no time axis: solve on the whole mesh, refine, and solve again."""

import functools
from dataclasses import replace

import numpy as np

from ..core.arrays import Array
from ..core.basis import legendre
from ..core.spline import Spline
from ..residuals import State
from . import indicators
from .events import EVENT_MARGIN, Path
from .mesh import GAUSS_POINTS, Mesh
from .newton import NOISE, PATIENT, Newton, Outcome, defects, known_sizes, magnitudes
from .rates import rates
from .slab import Factor, Point, Slab
from .solution import Cause, Failure, Solution
from .stencil import Stencil
from .window import STEADY, Window

MOST_ROUNDS = 60
MOST_FAILURES = 4  # of Newton's method, each followed by a finer mesh
RESOLVED_CELLS = 400  # up to so many are spent on following the fastest rate everywhere
SETTLED = 3  # times the local tolerance
GRID = 4096  # even points at which the clues are followed
TILT = 0.1  # of a first guess, in the field's size: at a constant, a Jacobian may vanish


def solve_steady(
    mesh: Mesh, guess: Spline, like: State, tolerance: float, checking: bool
) -> Solution:
    setting, lone, tangents = mesh.setting, mesh.degree is None, mesh.setting.outer_count
    frees, sizes = bool(tangents) and not setting.system.nested, setting.sizes
    accuracy = max(tolerance * (1e-3 if lone else 1e-2) * (0.1 if checking else 1), 1e-15)
    newton = Newton(accuracy, max(tolerance, 1e-7), sizes, 0, frees, **PATIENT)
    point = Point(start(mesh, guess, tangents), setting.outer_of(like))
    failures, limited, before, conflict = 0, False, False, 0.0
    for _ in range(MOST_ROUNDS):
        slab = Slab(Stencil(mesh, setting.scheme.faces), Window(STEADY), like, tangents)
        found = newton.solve(slab, point)
        if found.converged:
            last, conflict = conflict, _conflict(slab, found)
            if conflict > tolerance and abs(last / conflict - 1) < 0.1:  # no mesh will mend it
                break
            # At a singularity the indicator is far too strict, but the last change is not.
            if not lone and before and _change(slab, found.point, point) < SETTLED * tolerance:
                break
            point, marks, before = found.point, _marks(slab, found, tolerance), True
        else:
            slab.check(slab.evaluate(point))
            failures, marks = failures + 1, [mesh.divisible(i) for i in range(len(mesh.axes))]
        if failures > MOST_FAILURES or not any(mark.any() for mark in marks):
            break
        if found.converged and not lone:
            low, high = indicators.variations(slab, point.coefficients)
            newton = replace(newton, ranges=(high - low) * (high - low > NOISE * np.abs(high)))
        finer = mesh.refined(marks)
        if limited := finer.is_too_large(1, checking):
            break
        mesh, point = finer, Point(finer.taken_from(mesh, point.coefficients), point.outer)
    mesh, (coefficients, outer) = slab.mesh, found.point
    if not found.converged:
        return Solution(
            as_spline(mesh, coefficients[:, :1]), outer, failure=Failure(Cause.NO_SOLUTION)
        )
    slab.check(found.linear)
    assert found.factor is not None
    surplus = min(setting.scheme.surplus or [-2 * len(setting.fields)])
    free = _free_modes(found.factor, max(-surplus, 0) + 1)
    free /= np.max(magnitudes(slab, free) / like.scalars.sizes[setting.columns, None], 0)[:, None]
    spline = as_spline(mesh, np.concatenate([coefficients, free], 1))
    solution = Solution(spline, outer, tangents, free.shape[1], limited=limited)
    solution.defects, solution.conflict = defects(slab, found), conflict
    if tangents and max(setting.scheme.surplus or [0]) > 0:
        solution.conditions = np.linalg.qr(found.factor.reduced(found.linear.residuals)[1], "r")
    return solution


def start(mesh: Mesh, guess: Spline, tangents: int) -> Array:
    if all(basis.size == 1 for basis in guess.bases):
        lines = [legendre(basis.breaks, 1) for basis in guess.bases]
        guess = guess.on(lines)
        for own, axis in zip(np.eye(len(lines), dtype=int), mesh.setting.axes, strict=True):
            guess.coefficients[*own, :, 0] = TILT * mesh.setting.sizes * (not axis.periodic)
    fields = np.unstack(guess.coefficients[..., 0], axis=-1)
    values = mesh.gathered([guess.bases] * len(fields), fields)
    return np.pad(values[:, None, None], [(0, 0), (0, tangents), (0, 0)])


def as_spline(mesh: Mesh, coefficients: Array) -> Spline:
    return Spline(tuple(mesh.common), mesh.spread(coefficients[..., 0], mesh.common))


def _marks(slab: Slab, found: Outcome, tolerance: float) -> list[Array]:
    mesh, coefficients = slab.mesh, found.point.coefficients
    if mesh.degree is not None:
        ends = indicators.variations(slab, coefficients)
        scales = indicators.spreads(*ends, mesh.setting.sizes, tolerance)
        error, marks = indicators.cell_marks(slab, found, scales, tolerance)
        return [mark & (error > 1) for mark in marks]
    # A cell that is long beside a rate neither damps nor amplifies as it should. If such cells are
    # too many to avoid, those at the ends go first: that is where layers are.
    widths, axis = np.diff(mesh.breaks[0]), mesh.axes[0]
    outermost = np.arange(len(widths) * GAUSS_POINTS).reshape(-1, GAUSS_POINTS)[:, [0, -1]]
    speeds = np.abs(rates(slab, found.linear, axis, outermost.ravel())).max(1, initial=0)
    spans = speeds.reshape(-1, 2).min(1) * widths / mesh.setting.axes[axis].half_width
    long = (spans > GAUSS_POINTS) & mesh.divisible(0)
    if spans.sum() > GAUSS_POINTS * RESOLVED_CELLS:
        long[1:-1] = False
    if long.any():
        return [long]
    sizes = known_sizes(magnitudes(slab, coefficients)[:, 0], mesh.setting.sizes)
    (basis,) = mesh.common
    cells = mesh.spread(coefficients[:, 0, 0], [basis]).reshape(len(widths), -1, len(sizes))
    errors = indicators.line_errors(mesh, cells.swapaxes(1, 2), sizes, tolerance) * mesh.divisible(
        0
    )
    coarse = errors > max(1, 1e-3 * errors.max())
    coarse[_events(slab, found, cells.reshape(basis.size, -1), tolerance * sizes)] = True
    return [coarse & mesh.divisible(0)]


def _events(slab: Slab, found: Outcome, series: Array, allowed: Array) -> Array:
    """The cells in which a term switches or peaks unseen. `series` is in the common basis."""
    mesh, setting, (basis,) = slab.mesh, slab.setting, slab.mesh.common
    width = setting.axes[0].half_width

    def jets(places: Array, order: int) -> Array:
        indices, factors = basis.local(places, order)
        return np.vecmat(factors, series[indices]).T * width**order

    grid = np.union1d(mesh.points(0)[0], np.linspace(basis.breaks[0], basis.breaks[-1], GRID))
    path = Path(functools.partial(setting.physical, 0), jets, found.point.outer)
    places = setting.events.minima(grid, path).ravel()
    plain = [f.term.name for f in setting.scheme.faces if not (f.fixed or f.patch.filters)]
    if not (places.size and plain):
        return np.zeros(0, int)
    rows = {setting.index[name]: path.coordinate(places)[:, None] for name in plain}
    probe = Slab(Stencil(mesh, [], rows), slab.window, slab.like, 0)
    linear = probe.evaluate(found.point._replace(coefficients=found.point.coefficients[:, :1]))
    cells = np.tile(np.searchsorted(basis.breaks[1:-1], places, "right"), len(rows))
    # Whatever its order, what a residual adds to the solution falls only as the cell's length.
    misses = indicators.excess(probe, linear, 1, allowed)[:, 0] * basis.halves[cells] / width
    return cells[misses > EVENT_MARGIN]


def _conflict(slab: Slab, found: Outcome) -> float:
    """On a lone axis, least squares hides a conflict in the finest cells. This undoes that."""
    factor, linear = found.factor, found.linear
    if factor is None or slab.mesh.degree is not None or slab.stencil.bulk.all():
        return 0.0
    left, edges = factor.reduced(linear.residuals)[1][:, 0], ~slab.stencil.bulk
    sizes = known_sizes(magnitudes(slab, found.point.coefficients)[:, 0], slab.setting.sizes)
    leverage = np.abs(left * (factor.weights * slab.divisors(linear, sizes))[:, 0])[edges].max()
    return float(left @ left / leverage) if left @ left > NOISE**2 and leverage else 0.0


def _change(slab: Slab, new: Point, old: Point) -> float:
    """In the rms of the coefficients, over the spread, for the worst field."""
    mesh, squares = slab.mesh, (new.coefficients - old.coefficients)[:, 0, 0] ** 2
    scales = indicators.spreads(
        *indicators.variations(slab, new.coefficients), mesh.setting.sizes, 1
    )
    return float(np.max(np.sqrt(np.add.reduceat(squares * mesh.shares, mesh.starts[:-1])) / scales))


def _free_modes(factor: Factor, most: int) -> Array:
    modes = factor.solver.null_space(most)
    return factor.coefficients(modes) if modes.size else np.zeros((len(factor.polynomials), 0, 1))
