"""Conditions beyond those that a field needs, which are there to determine a coefficient."""

import itertools

import numpy as np
import tensorflow as tf

from ..problem import Problem
from .statement import highest_order


def surplus_conditions(problem: Problem, field: str) -> set[str]:
    """Of two conditions on one wall, the one of higher order, if the far wall has its own.

    That is a value and a flux under a second-order equation. A value and a velocity at the start
    are not surplus, because the far end of time is free.
    """
    domain, rng = problem.domain, np.random.default_rng(0)
    walls = []
    for term in problem.terms.values():
        orders = [sum(atom.orders) for atom in term.formula.atoms if atom.name == field]
        if orders and term.region and term.region.dimension == domain.dimension - 1:
            points = term.region.sample(64, rng)
            normals = np.asarray(domain.normals(tf.constant(points)))
            walls.append((max(orders), term.name, term.region, points, normals))
    surplus = set()
    for first, second in itertools.combinations(sorted(walls, key=lambda wall: wall[:2]), 2):
        if first[2].contains(second[3]).all():
            normal = second[4][0]
            across = {name for name, part in zip(domain.names, normal, strict=True) if part}
            opposed = any((wall[4] @ normal < -0.5).any() for wall in walls)
            if opposed and highest_order(problem, across, field) == 2:
                surplus.add(second[1])
    return surplus
