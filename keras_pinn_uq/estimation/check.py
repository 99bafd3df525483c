"""The last word on a network: its error, found in a space that owes nothing to it."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..collocation import Cause
from ..collocation.reference import with_splines
from ..core.arrays import Array
from ..exceptions import NotFiniteError
from ..residuals import Rows, State
from ..residuals.batch import BLOCK
from .assessment import LINEAR_ERROR, Assessment
from .assessor import assess
from .discretization import Discretization
from .freedom import FREE
from .two_grid import assess_differences
from .waves import choose_waves, with_waves

HOPELESS = Cause.ILL_POSED, Cause.NO_INFLOW, Cause.CHAOS
ROWS = 4  # for each direction, or the points would leave some of them free


def check(
    discrete: Discretization, state: State, doublings: int, local: float, enough: float
) -> Assessment:
    """On splines where they suit the problem, as `Reference.solve`; otherwise among waves."""
    trial, reference, failure = discrete.trial, discrete.reference, None
    if reference.applies:
        solution = reference.solve(state, local, enough)
        if not (failure := solution.failure) and not solution.limited:
            both = with_splines(trial, state, reference.in_units_of(state, solution.spline))
            change = solution.outer - reference.setting.outer_of(both)
            return assess_differences(discrete, solution, both, 2, change)
    found = assess_on_many_points(discrete, state, doublings, choose_waves(trial))
    if not (found.free_fields or discrete.system.observed):
        found.free_fields = _unstable_at_bounds(discrete, state)
        found.undetermined += found.free_fields
    # Splines may fail through no fault of the problem, as where a field meets its bound.
    sound = not found.free_fields and max(found.numerical_error.values()) < LINEAR_ERROR
    if failure and (failure.cause in HOPELESS or (failure.cause == Cause.BLOW_UP and not sound)):
        found.forget(failure)
    return found


def assess_on_many_points(
    discrete: Discretization, state: State, doublings: int, waves: Sequence[Array] = ()
) -> Assessment:
    """Among the network's own weights and the `waves`. The points depend on the weights alone."""
    sampler, trial = discrete.sampler, discrete.trial
    wider = with_waves(trial, state, waves) if waves else state
    rows = 2 * sampler.default_rows(state) << doublings
    rows = rows if trial.domain.dimension == 1 else max(rows, 4 * BLOCK)
    rows = max(rows, BLOCK * round(ROWS * wider.solved / BLOCK))
    drawn = sampler.draw(state, sampler.counts(rows), discrete.rng(1))
    found = assess(discrete, wider, drawn, discrete.rng(9), thorough=True)
    found.nonlinear = bool(drawn) and not _is_linear(discrete, state)
    return found


def _unstable_at_bounds(discrete: Discretization, state: State) -> list[str]:
    """Where a field lies on its bound no wave moves it, so growth from there would go unseen.

    Such fields are freed of their bounds and held at that value, to try its stability alone.
    """
    system, trial, scalars = discrete.system, discrete.trial, state.scalars
    points, collapsed = trial.domain.sample(BLOCK, np.random.default_rng(0)), []
    for field in system.solved_fields:
        if (unknown := trial.problem.unknowns.get(field)) and unknown.bounded:
            values = np.asarray(
                system.batch({system.field_index[field]: Rows(points)}).values(state)
            )
            slopes, column = unknown.unconstrained(values)[1], trial.fields.index(field)
            if slopes.min() < FREE * slopes.max():
                collapsed.append(field)
                scalars.offsets[column], scalars.sizes[column] = (
                    values[slopes.argmin()],
                    np.ptp(values),
                )
    if not collapsed:
        return []
    twin = Discretization.of(trial.without_bounds(collapsed), discrete.seed, None)
    pairs = [(part, 0 * own) for part, own in zip(state.layout.parts, state.weights, strict=True)]
    flat = replace(state, vector=trial.state_of(pairs, scalars).vector)
    try:
        return assess_on_many_points(twin, flat, 0, choose_waves(trial)).free_fields
    except NotFiniteError:  # then no solution lies there
        return []


def _is_linear(discrete: Discretization, state: State) -> bool:
    """Whether the equations' slopes are the same for small fields as for large ones."""
    system, fields = discrete.system, len(discrete.trial.fields)
    batch = system.batch({index: discrete.scaling.survey[index] for index in system.equations})
    small, large = (
        batch.at_random_jets(np.concatenate(state.scalars), np.full(fields, size)).sensitivity
        for size in (0.1, 10)
    )
    solved = [field in system.solved_fields for field in discrete.trial.fields]
    return np.allclose(small[solved], large[solved], 1e-4, 0)
