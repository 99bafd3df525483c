"""After an epoch: assess the fit on fresh points, ask the policy, and do as it says."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ..core.arrays import Array
from ..estimation import Assessment, Discretization, assess
from ..estimation.check import assess_on_many_points, check
from ..residuals import State
from . import epochs, policy
from .policy import Action, Errors, History, Review, Verdict
from .progress import Iterate
from .settings import TOLERANCE, Settings

WELL_SCALED = 0.05, 4  # the range of a field's amplitude, in its size
NOISE_TRUST_RATIO = 0.3  # while the unknowns are further off, misfits say nothing of the noise
OVERSHOOT = 0.7  # a step that turns back by this cosine, at this share of its length, is halved
MOST_HALVINGS = 4
# Of the tolerance, for splines that check a network: on one axis, and on more.
REFERENCE_SHARE = 1e-3, 0.02
NOISY = 10  # times that, with readings: their noise mostly dwarfs the tolerance


def is_due(discrete: Discretization, iterate: Iterate, settings: Settings, steps: int) -> bool:
    """Whether a review follows so many further steps."""
    interval, status = 10 if settings.second_order else 100, iterate.status
    if not (settings.second_order or discrete.system.nested):
        # A review costs about as much as one step for every four weights.
        interval = max(4 * iterate.state.solved, 1000)
    return status.steps + steps >= interval


def end_epoch(
    discrete: Discretization,
    iterate: Iterate,
    settings: Settings,
    steps: int,
    loss: float,
    refit_noise: Callable[[Assessment], bool] | None = None,
) -> tuple[Iterate, Assessment | None]:
    """The next iterate, and the assessment if one was due. With convergence, it is a thorough one.

    `refit_noise` may train the noise networks, and says whether they changed.
    """
    due, status = is_due(discrete, iterate, settings, steps), iterate.status
    iterate = iterate.with_status(
        epoch=status.epoch + 1,
        steps=status.steps + steps,
        held_steps=status.held_steps + steps,
        tolerance=settings.tolerance,
        target_loss=status.target_loss * (status.tolerance == settings.tolerance),
    ).resampled(discrete)
    if not due:
        return iterate, None
    warming = epochs.is_warming_up(discrete.system, status)
    iterate = iterate.with_status(steps=0, held_size=0, warm_ups=status.warm_ups + warming)
    state, status = iterate.state, iterate.status
    if epochs.is_warming_up(discrete.system, status):
        return iterate, None
    rows, rng = (
        epochs.equation_rows(discrete, state, settings, status),
        discrete.rng(5, status.epoch),
    )
    found = assess(discrete, state, rows, rng, False)
    networks = [noise.network for noise in discrete.noises if noise.network is not None]
    history = replace(
        history_of(discrete, iterate, found),
        training_loss=loss,
        patience=4 if settings.second_order else 6,
        may_add_points=settings.second_order and settings.batch_size is None,
        just_warmed_up=warming,
        noise_frozen=bool(refit_noise) and any(network.awaits_release for network in networks),
        reweighted=found.trust_ratio < NOISE_TRUST_RATIO
        and bool(refit_noise and refit_noise(found)),
    )
    if (outcome := policy.decide(history)) == Action.CONFIRM:
        thorough = assess_thoroughly(discrete, iterate)
        history = replace(history, thorough=summary(discrete, thorough))
        outcome = policy.decide(history)
        found = thorough if isinstance(outcome, Verdict) else found
    status, losses = policy.advanced(history, outcome)
    iterate = replace(iterate, status=status, losses=losses)
    if status.step_pending:
        iterate = _with_outer_step(iterate, found)
    return _adapted(discrete, iterate, found, history, outcome), found


def assess_thoroughly(discrete: Discretization, iterate: Iterate) -> Assessment:
    """In a second space, from the weights alone. The posterior is made from it."""
    state, status = _whole(discrete, iterate), iterate.status
    # Waves would add free modes, along which the network cannot follow the readings.
    if status.anchored or not discrete.system.equations:
        return assess_in_own_space(discrete, iterate)
    tolerance = min(status.tolerance or TOLERANCE, policy.LINEAR_RANGE)
    tolerance *= NOISY if discrete.system.observed else 1
    local = max(REFERENCE_SHARE[discrete.trial.domain.dimension > 1] * tolerance, policy.TIGHTEST)
    return check(discrete, state, status.doublings, local, policy.SAFETY * tolerance)


def assess_in_own_space(discrete: Discretization, iterate: Iterate) -> Assessment:
    """For what goes on to move the network's weights."""
    return assess_on_many_points(discrete, _whole(discrete, iterate), iterate.status.doublings)


def _whole(discrete: Discretization, iterate: Iterate) -> State:
    return iterate.state.layout.state(discrete.rng(0), iterate.state.vector)


def history_of(discrete: Discretization, iterate: Iterate, found: Assessment) -> History:
    system, parts = discrete.system, iterate.state.layout.parts
    return History(
        summary(discrete, found),
        iterate.status,
        iterate.losses,
        nested=system.nested,
        has_readings=bool(system.observed),
        has_equations=bool(system.equations),
        refinable=any(part.refinable for part in parts),
        coarsest=any(part.coarsest for part in parts),
        mis_scaled=any((factors != 1).any() for factors in _size_factors(discrete, found)),
    )


def summary(discrete: Discretization, found: Assessment) -> Review:
    fields = tuple(
        Errors(
            found.data_step_error[name],
            found.numerical_error[name],
            found.statistical_error[name],
            constant=spread > 3 * found.deviations[name],
        )
        for name, spread in found.spreads.items()
    )
    forced = 0.0
    if found.losses and found.reducible <= policy.REDUCIBLE:
        # A rapidly varying source is far larger than its solution, and so is the residual.
        sources, spread = discrete.sampler.source_sizes(found.state), max(found.spreads.values())
        forced = sum(loss / max(sources[name], spread) ** 2 for name, loss in found.losses.items())
    return Review(
        found.loss,
        fields,
        tuple(Errors(*each) for each in zip(*found.parameter_errors(), strict=True)),
        found.reducible,
        found.relative_residual,
        np.sqrt(forced),
        found.trust_ratio,
        bool(found.free_fields),
        bool(found.undetermined),
        found.failure is not None,
    )


def _size_factors(discrete: Discretization, found: Assessment) -> list[Array]:
    """For each part's fields: by how much its size is off, where that is ours to mend."""
    unknowns, (low, high), factors = discrete.trial.problem.unknowns, WELL_SCALED, []
    for part, representation in zip(discrete.trial.parts, found.state.layout.parts, strict=True):
        amplitudes = np.array([found.amplitudes[field] for field in part.fields])
        fixed = [field in unknowns and unknowns[field].bounded for field in part.fields]
        kept = fixed | (amplitudes > low) & (amplitudes < high) | (not representation.adaptive)
        factors.append(np.where(kept, 1, amplitudes))
    return factors


def _adapted(
    discrete: Discretization,
    iterate: Iterate,
    found: Assessment,
    history: History,
    outcome: Action | Verdict,
) -> Iterate:
    """With the representations that the outcome asks for."""
    trial, state, epoch = discrete.trial, iterate.state, iterate.status.epoch
    pairs, scalars = list(zip(state.layout.parts, state.weights, strict=True)), state.scalars
    match outcome:
        case Action.REFINE:
            sharp = policy.needs_sharp_units(history.review)
            pairs = [
                part.refined(weights, discrete.rng(6, epoch), sharp) for part, weights in pairs
            ]
        case Action.RESCALE:  # the fields stay the same
            for index, factors in enumerate(_size_factors(discrete, found)):
                if (part := pairs[index][0]).adaptive:
                    pairs[index] = part, part.rescaled(pairs[index][1], factors)
                    scalars.sizes[trial.columns(index)] *= factors
        case _:
            return iterate
    adapted: State = trial.state_of(pairs, scalars)
    return replace(iterate, state=adapted, step=np.zeros(adapted.layout.size))


def _with_outer_step(iterate: Iterate, found: Assessment) -> Iterate:
    """The readings' Gauss-Newton step, within its trust region."""
    state, status, step = found.state, iterate.status, found.data_step / max(found.trust_ratio, 1)
    before, now = iterate.step[state.directions][state.solved :], step[state.solved :]
    old, new = np.linalg.norm(before), np.linalg.norm(now)
    overshot = before @ now < -OVERSHOOT * old * new and new > OVERSHOOT * old
    halvings = int(np.clip(status.halvings + (1 if overshot else -1), 0, MOST_HALVINGS))
    whole = np.zeros(state.layout.size)
    whole[state.directions] = step / 2**halvings
    if status.anchored:
        error = max(*found.numerical_error.values(), policy.SENSITIVITY_ERROR)
        whole[state.directions] += found.newton_step * (policy.SENSITIVITY_ERROR / error)
    return replace(iterate, step=whole).with_status(halvings=halvings)
