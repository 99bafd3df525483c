"""Round holes in plane domains, about which a solution varies on the scale of their radius."""

import numpy as np
import sympy as sp

from ..domains import Disc
from ..expressions import symbol
from ..problem import Problem
from .statement import elliptic_fields, parts_of


def hole_functions(problem: Problem) -> tuple[list[sp.Expr], list[sp.Expr]]:
    """Inputs for the network, and a source at the centre of each hole to add to its output.

    The inputs are the coordinates inverted in each circle, in which every multipole is smooth.
    """
    domain, inverted, sources = problem.domain, [], []
    if domain.dimension != 2 or not elliptic_fields(problem):
        return [], []
    for disc in parts_of(domain, Disc):
        axes = [disc.axes[name] for name in domain.names]
        centre, radius = [(axis.low + axis.high) / 2 for axis in axes], axes[0].half_width
        ring = centre + 0.5 * radius * np.array([[0, 0], [1, 0], [-1, 0], [0, 1], [0, -1]])
        if not domain.contains(ring).any():
            x, y = ((symbol(n) - c) / radius for n, c in zip(domain.names, centre, strict=True))
            square = x**2 + y**2 + 1e-24
            inverted += [x / square, y / square]
            sources.append(sp.log(square) / 4)
    return inverted, sources
