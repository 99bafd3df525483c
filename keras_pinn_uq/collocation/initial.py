"""The start of a march: each field's derivatives in time, from the initial conditions."""

import numpy as np

from ..core.arrays import Array
from ..residuals import State
from .mesh import Mesh
from .newton import Newton, Outcome
from .slab import Factor, Past, Point, Slab
from .solution import Cause, Stopped
from .stencil import Stencil
from .window import Window

NIL = 1e-12  # of the first guess: a value below it is solved for again from exactly zero


def solve_start(
    mesh: Mesh, first: Window, like: State, newton: Newton, tangents: int, columns: int
) -> tuple[Slab, Outcome]:
    """Ordinary equations join the conditions, if those leave something open."""
    setting, scheme = mesh.setting, mesh.setting.scheme
    assert scheme.time is not None
    orders = scheme.orders[scheme.time[0]]
    guess = np.zeros((mesh.starts[-1], columns, first.rule.size))
    guess[:, 0, 0] = setting.offsets[mesh.owners]
    conditions = [
        face for face in scheme.faces if scheme.time[0] in face.fixed and not face.is_interface
    ]
    attempts = [(conditions, 0)] + [
        ([face for face in scheme.faces if not face.is_interface], 1)
    ] * (not mesh.axes)
    for faces, further in attempts:
        rule = first.rule.at_start(int(orders.max()) + further)
        slab = Slab(Stencil(mesh, faces), Window(rule, first.start, first.end), like, tangents)
        found = newton.solve(slab, Point(guess, setting.outer_of(like)))
        if found.converged:
            guess = found.point.coefficients.copy()
            guess[:, 0] *= np.abs(guess[:, 0]) > NIL * np.abs(setting.offsets)[mesh.owners, None]
            found = newton.solve(slab, found.point._replace(coefficients=guess))
        if not found.converged or found.factor is None:
            slab.check(found.linear)
            raise Stopped(Cause.NO_SOLUTION)
        # An algebraic field's value is only a guess, but a poor one may have no solution near it.
        needed = np.arange(rule.count) < orders[mesh.owners, None]
        if not _leaves_open(found.factor, needed) and (orders.all() or faces is attempts[-1][0]):
            return slab, found
    raise Stopped(Cause.NO_START)


def solve_impulse(
    stencil: Stencil, window: Window, before: Point, like: State, newton: Newton, past: Past
) -> tuple[Slab, Outcome]:
    """The start after a jump in time. `before` has the derivatives up to then."""
    start = Window(window.rule.at_start(window.rule.order), window.start, window.end)
    slab = Slab(stencil, start, like, len(before.outer), past)
    found = newton.solve(slab, before._replace(coefficients=start.continued(before.coefficients)))
    if not found.converged:
        slab.check(found.linear)
        raise Stopped(Cause.NO_SOLUTION)
    return slab, found


def _leaves_open(factor: Factor, needed: Array) -> bool:
    """Whether the null space reaches any of the `needed` unknowns."""
    probe = np.random.default_rng(0).standard_normal((needed.size, 1))
    for _ in range(3):
        probe -= factor.solver.solve(factor.solver.matrix @ probe)
    return bool((np.abs(probe.reshape(needed.shape))[needed] > 1e-3).any())
