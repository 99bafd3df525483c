"""The benchmark problems, each written once for every library.

In a formula, `m` is the library's own mathematics (SymPy, `jax.numpy` or TensorFlow), `u("xx")` is
a derivative of the field, `u("")` the field itself, and `k` the unknown coefficient, if any.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from math import pi
from typing import Any

import numpy as np

from . import truth

type Field = Callable[[str], Any]

VISCOSITY = 0.01 / pi
READINGS, NOISE = 100, 1e-6


@dataclass(frozen=True)
class Problem:
    """One field of two coordinates, zero on the walls unless it is periodic."""

    bounds: dict[str, tuple[float, float]]  # x first, then t or y
    residual: Callable[..., Any]  # (m, u, k, x, t or y)
    solve: Callable[[], truth.Solution]
    start: Callable[[Any, Any], Any] | None = None  # (m, x) -> u at t = 0; None if steady
    periodic: bool = False  # in x, with period 2
    guess: float | None = None  # where the search for k begins; None for a forward problem

    @cached_property
    def solution(self) -> truth.Solution:
        """The points at which error is measured, and the true field there."""
        return self.solve()

    def readings(self, seed: int) -> truth.Solution:
        """Near-exact readings of the field, the same for every library."""
        points, values = self.solution
        random = np.random.default_rng(seed)
        chosen = random.choice(len(points), READINGS, replace=False)
        return points[chosen], random.normal(values[chosen], NOISE)

    def error(self, predicted: Any) -> float:
        """The relative L2 error of a prediction at the solution's points."""
        values = self.solution[1]
        return float(np.linalg.norm(np.ravel(predicted) - values) / np.linalg.norm(values))


def _burgers(m: Any, u: Field, k: Any, x: Any, t: Any) -> Any:
    return u("t") + u("") * u("x") - VISCOSITY * u("xx")


def _poisson(m: Any, u: Field, k: Any, x: Any, y: Any) -> Any:
    source = 2 * m.sin(pi * x) * m.sin(pi * y) + 10 * m.sin(2 * pi * x) * m.sin(4 * pi * y)
    # Divided through so that the peers, which do not scale, see a residual of order one.
    return ((u("xx") + u("yy")) / pi**2 + source) / 10


def _allen_cahn(m: Any, u: Field, k: Any, x: Any, t: Any) -> Any:
    return u("t") - 1e-4 * u("xx") - 5 * (u("") - u("") ** 3)


def _allen_cahn_start(m: Any, x: Any) -> Any:
    return x**2 * m.cos(pi * x)


def _inverse(m: Any, u: Field, k: Any, x: Any, t: Any) -> Any:
    return u("t") - 0.02 * u("xx") - k * (u("") - u("") ** 3)


def _inverse_start(m: Any, x: Any) -> Any:
    # Odd about both walls, so the periodic reference solution is zero on them.
    return 0.3 * m.sin(pi * x) + 0.2 * m.sin(2 * pi * x)


_STRIP = {"x": (-1.0, 1.0), "t": (0.0, 1.0)}

PROBLEMS = {
    "burgers": Problem(
        _STRIP, _burgers, partial(truth.burgers, VISCOSITY), start=lambda m, x: -m.sin(pi * x)
    ),
    "poisson": Problem({"x": (0.0, 1.0), "y": (0.0, 1.0)}, _poisson, truth.poisson),
    "allen-cahn": Problem(
        _STRIP,
        _allen_cahn,
        partial(truth.reaction_diffusion, 1e-4, 5, partial(_allen_cahn_start, np), modes=4096),
        start=_allen_cahn_start,
        periodic=True,
    ),
    "inverse": Problem(
        _STRIP,
        _inverse,
        partial(truth.reaction_diffusion, 0.02, 3, partial(_inverse_start, np), modes=256),
        start=_inverse_start,
        guess=1.0,
    ),
}
