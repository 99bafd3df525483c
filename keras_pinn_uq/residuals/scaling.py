"""Offsets and sizes of the fields, and divisors of the residuals, from the problem alone."""

import functools
import warnings
from collections.abc import Mapping

import numpy as np
import sympy as sp

from ..core.arrays import Array
from .batch import BLOCK, Batch, Rows
from .state import State
from .structure import is_uniform
from .system import System
from .trial import Trial

RUNAWAY = 1e8  # a size that still changes by this factor will never settle
GENERIC = 0.3  # an unconstrained value off the start, which may be a zero that erases a term


class Scaling:
    def __init__(self, system: System) -> None:
        self.system, trial, rng = system, system.trial, np.random.default_rng(0)
        self._uniform = [is_uniform(trial, formula) for formula in system.evaluator.formulas]
        count = max(BLOCK // len(system.terms), 64)
        self.survey = {i: Rows(region.sample(count, rng)) for i, region in system.regions.items()}
        self.survey |= system.reading_rows(count)
        self.initial = _find_scales(system.batch(self.survey), np.zeros(len(trial.parameters)))

    @functools.cached_property
    def gauges(self) -> list[str]:
        """The fields that the terms fix only up to a constant."""
        trial, (offsets, sizes) = self.system.trial, self.initial
        scalars = np.r_[np.full(len(trial.parameters), GENERIC), offsets, sizes]
        found = self.system.batch(self.survey).at_random_jets(scalars, np.ones(len(sizes)))
        by_offset = found.jacobian[len(trial.parameters) :] * sizes[:, None, None]
        felt = np.abs(by_offset) > 1e-12 * np.sqrt(found.sensitivity)
        return [field for field, row in zip(trial.fields, felt, strict=True) if not row.any()]

    def divisors(self, state: State, points: Mapping[int, Array]) -> dict[int, Array]:
        rows = {i: Rows(p[:1] if self._uniform[i] else p) for i, p in points.items()}
        size = min(sum(len(row.points) for row in rows.values()), BLOCK)
        found = _divisors(Batch(self.system.evaluator, rows, size), np.concatenate(state.scalars))
        return {index: d * np.ones(len(points[index])) for index, d in found.items()}


def _divisors(batch: Batch, scalars: Array) -> dict[int, Array]:
    """Each row's typical size: the norm of its gradient in the scaled fields and their jets.

    It is taken at fixed random jets. At the live ones, steep regions would be ignored.
    """
    trial = batch.evaluator.trial
    found = batch.at_random_jets(scalars, np.ones(len(trial.fields)))
    squares = _mean(found.sensitivity.sum(0), -1)
    by_parameter = _mean((found.jacobian[: len(trial.parameters)] ** 2).sum(0), -1)
    result = {}
    for (index, own), other in zip(
        batch.split(squares).items(), batch.split(by_parameter).values(), strict=True
    ):
        own = own if (own > 0).any() else other
        usable = own > 0
        result[index] = np.sqrt(
            np.where(usable, own, np.median(own[usable]) if usable.any() else 1)
        )
    return result


def _find_scales(batch: Batch, parameters: Array) -> Array:
    """`(2, fields)`: the constants that best satisfy the terms, and how far they fall short."""
    trial = batch.evaluator.trial
    count = len(trial.fields)
    offsets, sizes = np.zeros(count), np.ones(count)
    free_offset, free_size = np.ones(count, bool), np.ones(count, bool)
    for column, field in enumerate(trial.fields):
        if unknown := trial.problem.unknowns.get(field):
            offsets[column] = 0 if unknown.bounded else unknown.start
            sizes[column] = abs(offsets[column]) or 1
            free_offset[column] = False
            free_size[column] = not unknown.bounded and not unknown.start
        elif _is_coefficient(trial, field):
            offsets[column], free_offset[column], free_size[column] = 1, False, False
    targets = np.concatenate(
        [np.broadcast_to(r.targets, len(r.points)) for r in batch.rows.values()]
    )

    first, tried = sizes, []
    for _ in range(12):
        scalars = np.concatenate([parameters, offsets, sizes])
        norms = np.concatenate([d * np.sqrt(len(d)) for d in _divisors(batch, scalars).values()])
        flat = batch.at_random_jets(scalars, np.zeros(count))
        misfit = (flat.values[:, 0] - targets) / norms
        design = flat.jacobian[len(parameters) :, :, 0].T * sizes * free_offset / norms[:, None]
        # A field's own terms outrank those that it shares, whose weight hangs on unknown sizes.
        shared = np.concatenate(
            [np.full(len(r.points), len(_fields_of(batch, i)) > 1) for i, r in batch.rows.items()]
        )
        settled = np.nan_to_num(design[~shared]).any(0)
        design[np.ix_(shared, settled)] = 0
        usable = np.isfinite(misfit) & np.isfinite(design).all(1)
        design, misfit = design[usable], misfit[usable]
        move = np.linalg.solve(design.T @ design + 1e-12 * np.eye(count), -design.T @ misfit)
        offsets = offsets + move * sizes
        before = sizes
        sizes = _sizes(batch, targets, parameters, offsets, sizes, free_size)
        if np.allclose(sizes, before, rtol=0.02, atol=0) and np.abs(move).max() < 0.02:
            return np.stack([offsets, sizes])
        tried.append(np.log(sizes))
    # Fields that size each other through a singular term can run away together.
    if np.ptp(tried[len(tried) // 2 :], axis=0).max() > np.log(RUNAWAY):
        sizes = np.where(free_size & (offsets != 0), np.abs(offsets), first)
    return np.stack([offsets, sizes])


def _sizes(
    batch: Batch, targets: Array, parameters: Array, offsets: Array, sizes: Array, free: Array
) -> Array:
    """Size a field from the terms that hold it alone; failing that, from its sized partners."""
    scalars = np.concatenate([parameters, offsets, sizes])
    sensitivity = _mean(batch.at_random_jets(scalars, np.ones(len(sizes))).sensitivity, -1)

    @functools.cache
    def squared_misfits(current: bytes, amplitudes: bytes) -> Array:
        scalars = np.concatenate([parameters, offsets, np.frombuffer(current)])
        values = batch.at_random_jets(scalars, np.frombuffer(amplitudes)).values
        return _mean((values - targets[:, None]) ** 2, -1)

    def needed(column: np.integer, current: Array, amplitudes: Array) -> dict[int, float]:
        """By term, the size at which this field could cancel what the others leave."""
        with np.errstate(all="ignore"):
            ratios = squared_misfits(current.tobytes(), amplitudes.tobytes()) / sensitivity[column]
        found = {i: np.sqrt(_mean(r, 0)) * sizes[column] for i, r in batch.split(ratios).items()}
        rounding = 1e-7 * abs(offsets[column])
        return {i: size for i, size in found.items() if size > rounding}

    result, sized = sizes.copy(), ~free
    for column in np.flatnonzero(free):
        found = needed(column, sizes, np.zeros(len(sizes)))
        if alone := [size for index, size in found.items() if len(_fields_of(batch, index)) == 1]:
            result[column], sized[column] = max(alone), True
    while not sized.all():
        balances = {c: needed(c, result, sized * 1.0) for c in np.flatnonzero(~sized)}
        balances = {column: found for column, found in balances.items() if found}
        if not balances:
            break
        # The field with the most equations to go by is sized first.
        column = max(balances, key=lambda c: len(balances[c]))
        result[column] = np.exp(np.mean(np.log(list(balances[column].values()))))
        sized[column] = True
    return np.where(sized, result, np.where(offsets != 0, np.abs(offsets), 1))


def _fields_of(batch: Batch, index: int) -> set[str]:
    evaluator = batch.evaluator
    return {atom.name for atom in evaluator.formulas[index].atoms} & set(evaluator.trial.fields)


def _is_coefficient(trial: Trial, field: str) -> bool:
    """Whether an inferred field multiplies another, so that a zero would erase the equation."""
    if not trial.parts[trial.part_of[field]].inferred:
        return False
    for term in trial.problem.terms.values():
        expression: sp.Expr = getattr(term.formula, "expression", None)
        for atom in term.formula.atoms if expression is not None and term.region else ():
            others = [
                other for other in term.formula.atoms if other.name in {*trial.fields} - {field}
            ]
            if atom.name == field and others and expression.diff(atom).has(*others):
                return True
    return False


def _mean(values: Array, axis: int) -> Array:
    """The mean of the finite values: random jets may leave the domain of log or sqrt."""
    if np.isfinite(values).all():
        return values.mean(axis)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)
        return np.nanmean(np.where(np.isfinite(values), values, np.nan), axis)
