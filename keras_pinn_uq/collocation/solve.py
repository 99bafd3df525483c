"""The two solves: one that adapts its mesh to a tolerance, and one on that mesh halved."""

from ..core.spline import Spline
from ..residuals import State
from .marching import March
from .mesh import Mesh
from .setting import Setting
from .solution import Solution
from .steady import solve_steady

STRICTER = 0.01
DEGREES = 8, 8, 6  # in space, by the number of axes; and more for equations above second order


def solve(setting: Setting, state: State, tolerance: float) -> Solution:
    """At the state's unknowns, from its spline and its cells in space. `tolerance` is local."""
    guess = setting.spline_of(state) or setting.constant()
    return _solve(setting, state, guess, tolerance, False)


def solve_finer(setting: Setting, state: State, spline: Spline, tolerance: float) -> Solution:
    """With every cell and window of the state's `spline` halved."""
    # At a kink, halving gains little. On a lone axis it is cheap to make sure of more.
    return _solve(
        setting, state, spline, tolerance * (STRICTER if len(setting.axes) == 1 else 1), True
    )


def _solve(
    setting: Setting, state: State, guess: Spline, tolerance: float, finer: bool
) -> Solution:
    scheme = setting.scheme
    breaks = [guess.bases[axis].breaks for axis in scheme.space]
    degree = None if len(scheme.axes) == 1 and not scheme.time else DEGREES[len(scheme.axes) - 1]
    mesh = Mesh.over(setting, setting.knots(state, tolerance), scheme.space, breaks, degree)
    mesh = mesh.refined([slice(None)] * len(breaks)) if finer else mesh
    if scheme.time:
        return March(mesh, state, tolerance, guess if finer else None).run()
    return solve_steady(mesh, guess, state, tolerance, finer)
