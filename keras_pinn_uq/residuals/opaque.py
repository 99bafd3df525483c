"""A `Residual` or a given layer cannot be read, so it is tried for what would mislead a fit."""

import numpy as np

from ..analysis import is_opaque
from ..core.arrays import Array
from ..problem import Problem
from ..problem.formulas import TapeFormula
from .system import System

SEGMENTS, HALVINGS = 4096, 40
LENGTH = 1 / 16  # of a segment, in half-axes
JUMP = 1e-6  # of the coefficient


def refuse_mixing(problem: Problem) -> None:
    for term in problem.terms.values():
        if isinstance(term.formula, TapeFormula) and not term.formula.tape.pointwise:
            raise ValueError(
                f"Term '{term.name}': the function mixes points, as a mean over them does, or "
                "holds data by row. Each entry must depend on its own point alone."
            )


def refuse_hidden_jumps(system: System, scales: Array) -> None:
    """A tape drops a jump's derivative, so the flux across it would be lost without a sign.

    `scales` are the fields' offsets and sizes.
    """
    problem = system.trial.problem
    for index, region in system.regions.items():
        term = system.terms[index]
        if region.dimension < problem.domain.dimension or not is_opaque(problem, term.formula):
            continue
        for axis, name in enumerate(problem.domain.names):
            if (place := _find_jump(system, index, axis, scales)) is not None:
                raise ValueError(
                    f"Term '{term.name}': the coefficient of its highest derivative along '{name}' "
                    f"jumps at {problem.domain.describe(place)}, inside a function or layer that "
                    "we cannot read. State the jump in SymPy, within sp.Derivative(flux, "
                    f"{name}); or give it a width."
                )


def _find_jump(system: System, index: int, axis: int, scales: Array) -> Array | None:
    pointwise, domain, rng = (
        system.evaluator.pointwise,
        system.trial.domain,
        np.random.default_rng(0),
    )
    leaves = [leaf for leaf in pointwise.leaves if leaf.formula == index]
    orders = np.array([leaf.channel.count(axis) for leaf in leaves], int)
    highest = [
        max(o for o, b in zip(orders, leaves, strict=True) if b.name == a.name) for a in leaves
    ]
    leading = (orders == highest) & (orders > 0)
    if not leading.any():
        return None
    # Segments run along the axis. Past first order, the fields' values change along them too.
    low = np.vstack(
        [
            domain.to_unit(system.regions[index].sample(SEGMENTS, rng)).T,
            rng.uniform(-2, 2, (len(leaves), SEGMENTS)),
        ]
    )
    moving = [bool(leaf.slot) and not leaf.channel and orders.max() > 1 for leaf in leaves]
    high = low + LENGTH * np.r_[np.arange(domain.dimension) == axis, moving][:, None]
    high[axis] = np.minimum(high[axis], 1 - 1e-9)
    counts = SEGMENTS * (np.arange(len(system.evaluator.formulas)) == index)

    def coefficients(ends: Array) -> Array:
        points = domain.from_unit(ends[: domain.dimension].T).T
        slopes = pointwise(points, counts, ends[domain.dimension :].ravel(), scales.ravel())[1]
        return np.nan_to_num(slopes.reshape(len(leaves), -1)[leading], posinf=0, neginf=0)

    first, last = coefficients(low), coefficients(high)
    before = np.abs(last - first).sum(0)
    for _ in range(HALVINGS):
        middle = (low + high) / 2
        found = coefficients(middle)
        left = np.abs(found - first).sum(0) > np.abs(last - found).sum(0)
        low, high = np.where(left, low, middle), np.where(left, middle, high)
        first, last = np.where(left, first, found), np.where(left, found, last)
        size = JUMP * (np.abs(first) + np.abs(last)).sum(0)
        jumping = np.abs(last - first).sum(0) > np.maximum(before / 10, size)
        if not jumping.any():
            return None
    points = domain.from_unit(low[: domain.dimension, jumping].T)
    return next(iter(points[system.regions[index].contains(points)]), None)
