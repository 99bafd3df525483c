"""When to stop, and what to try before that: pure functions of a fit's history.

It imports nothing of the package, so that it can be read and tested alone.
"""

import enum
import math
from dataclasses import dataclass, replace
from typing import NamedTuple

# Convergence. Errors are relative to a field's spread, or in a parameter's unconstrained units.
LINEAR_RANGE = 0.02  # above it, a linear estimate of the error can be several times too small
CONSTANT = 1e-4  # the most tolerance for a field with no spread: its size is only a guess
SAFETY = 0.5  # of the tolerance: the estimate can be low by about that much
NUMERICAL_SHARE = 0.25  # of the statistical error; it then widens the band by 3%
STEP_SHARE = 0.1  # of the statistical error, for the step that the readings still ask for
# Free modes shift with the weights, so that step never dies out. Its allowance starts at the first
# of these, and grows by the second with each review up to the third. What is left is in the band.
FREE_STEP_SHARE = 0.25, 0.15, 0.8
REDUCIBLE = 0.5  # a true solution's loss is one that a step would cut by this share, or is small
NEGLIGIBLE_RESIDUAL = 0.01  # of the statistical error: so small a conflict cannot matter
ROUNDING_RESIDUAL = 2e-6  # the Gram matrix's rounding keeps a step from reducing a smaller one
OTHER_POINTS = 2  # the leniency with which a verdict is confirmed, on points that it has not seen
LOSS_GROWTH = 10  # past this, the weights or the problem are not those of the verdict
# Stalls.
UNRESOLVED_ERROR, UNRESOLVED_RESIDUAL = 0.05, 0.1  # past either, the solution has no shape yet
# The loss has stalled unless it falls to this share within the patience: as a rule, with no shape,
# when points have run short, and for the last time.
FALL, UNRESOLVED_FALL, OVERFIT_FALL, LAST_FALL = 0.5, 0.35, 0.3, 0.7
OVERFIT_PATIENCE = 2  # reviews
# Points have run short if the loss on fresh ones is this many times that on the training ones. Near
# the tolerance, more points are the cheaper way to it than a wider network, so less will do.
OVERFIT, OVERFIT_NEAR, NEAR = 10, 2, 5
FLAT, IRREDUCIBLE = 1.2, 0.1  # a loss within this ratio, that a step cuts by under this, is stuck
TOO_FINE = 0.3  # if a step cuts less, what is missing is finer than any unit
BLINDNESS = 1e3  # an error so many times the network's own estimate is beyond any training
# The outer iteration, on the unknowns.
SENSITIVITY_ERROR = 0.1  # with a larger error, the solution's sensitivities mislead
NEGLIGIBLE_STEP = 0.3  # of the numerical error
LONG_STEP = 0.1  # as a trust ratio; the losses from before such a step say nothing
TARGET_SHARE, TARGET_MARGIN = 0.03, 0.1  # put the numerical error well below what matters
# Caps, which end a fit that goes round in circles.
MOST_OUTER_STEPS, MOST_RESCALINGS, MOST_REWEIGHTINGS, MOST_DOUBLINGS = 80, 30, 8, 2
# Splines.
TIGHTEST = 1e-12  # local tolerance
SETTLED_SHARE = 0.03  # of the statistical error: a shorter step is not worth another solve
TIGHTENING_MARGIN = 0.3  # of the error that would do, to aim for
TIGHTENING = 1e-4, 0.2  # the range of the factor on the local tolerance
FRUITLESS = 2  # tightenings that fail to halve the error
HISTORY = 24  # losses kept: twice the longest wait


class Verdict(enum.IntEnum):
    UNTRAINED = 0
    UNFINISHED = 1
    TOLERANCE_MET = 2
    NOISE_LIMITED = 3
    STALLED = 4
    CONFLICT = 5
    UNDETERMINED = 6
    NOT_FINITE = 7
    FAILED = 8  # a solve on splines stopped short
    TOO_LARGE = 9
    BLIND = 10  # the error is one that the network's residual hardly shows

    @property
    def converged(self) -> bool:
        return self in (Verdict.TOLERANCE_MET, Verdict.NOISE_LIMITED)

    @property
    def is_checked(self) -> bool:
        """Whether only a thorough review gives it."""
        return self.converged or self in (Verdict.UNDETERMINED, Verdict.FAILED, Verdict.BLIND)


class Action(enum.Enum):
    """What to do if there is no verdict yet."""

    CONTINUE = enum.auto()
    CONFIRM = enum.auto()  # review again on many more points, and then ask again
    WAIT = enum.auto()  # all is well, but a noise network is still frozen
    RESCALE = enum.auto()
    MOVE_UNKNOWNS = enum.auto()  # by a long step; see also `moves_unknowns`
    ADD_POINTS = enum.auto()
    REFINE = enum.auto()


@dataclass(frozen=True)
class Status:
    """A fit's counters. Saved files fix their order, so add new ones last."""

    epoch: int = 0  # over all fits
    steps: int = 0  # since the last review
    verdict: Verdict = Verdict.UNTRAINED
    unused: float = 0
    tolerance: float = 0
    doublings: int = 0  # of the number of points
    reviews: int = 0  # entries of the loss history
    step_pending: bool = False  # whether the outer step has yet to be taken
    anchored: bool = False  # whether it is followed by anchors, not by a jump
    halvings: int = 0  # of the outer step, after it has turned back on itself
    outer_steps: int = 0
    rescalings: int = 0
    reweightings: int = 0  # changes of the noise networks
    unused_too: float = 0
    warm_ups: int = 0  # review intervals spent warming up
    target_loss: float = 0  # below it, the rest of an epoch would be wasted
    # Points held over several epochs are drawn again from the weights in the stored step.
    held_steps: int = 0  # taken on those points
    held_epoch: int = 0  # at which they were drawn
    held_size: int = 0  # of that vector; 0 if no points are held
    loss: float = 0  # on fresh points, when the verdict was reached
    local_tolerance: float = 0  # of the splines' next solve; 0 before the first
    failure: int = 0  # the cause for which that solve stopped short,
    reached: float = 0  # and the time at which it did


class Errors(NamedTuple):
    data_step: float  # the change that readings and priors still ask for
    numerical: float
    statistical: float
    constant: bool = False  # whether they are relative to a field's size, for want of a spread


@dataclass(frozen=True)
class Review:
    """What one linearisation on fresh points showed."""

    loss: float
    fields: tuple[Errors, ...]
    parameters: tuple[Errors, ...] = ()
    reducible: float = 1  # the share of the loss that a Gauss-Newton step would remove
    relative_residual: float = 0
    forced_residual: float = 0  # relative to the source instead, where that is the larger
    trust_ratio: float = 0  # the data step, over the longest for which a linear model holds
    free_modes: bool = False
    undetermined: bool = False
    failed: bool = False  # whether splines have shown that there is no solution to find

    @property
    def error(self) -> float:
        return max(field.numerical for field in self.fields)


@dataclass(frozen=True)
class History:
    review: Review  # the latest
    status: Status
    losses: tuple[float, ...] = ()  # of the earlier reviews since the last change, latest first
    thorough: Review | None = None  # after CONFIRM
    training_loss: float = math.inf
    patience: int = 4  # reviews
    # The problem and the settings.
    nested: bool = False
    has_readings: bool = False
    has_equations: bool = True
    may_add_points: bool = True
    # The present state.
    refinable: bool = False
    coarsest: bool = False
    mis_scaled: bool = False
    just_warmed_up: bool = False  # the warm-up bends the equations
    reweighted: bool = False  # whether a noise network has just changed
    noise_frozen: bool = False


def decide(history: History) -> Action | Verdict:
    review, status = history.review, history.status
    unsettled = history.reweighted and status.reweightings < MOST_REWEIGHTINGS
    if not (history.just_warmed_up or unsettled):
        # Where points have run short, a review's own few inflate its estimate; more will tell.
        screening = status.tolerance * (1 + status.doublings)
        if judge(review, history, screening) != Verdict.UNFINISHED:
            if history.noise_frozen:
                return Action.WAIT
            if _is_consistent(review, status.tolerance):
                if history.thorough is None:
                    return Action.CONFIRM
                verdict = judge(history.thorough, history, status.tolerance)
                if verdict != Verdict.UNFINISHED:
                    return verdict
                if _is_blind(history):
                    return Verdict.BLIND
    if status.outer_steps > MOST_OUTER_STEPS:
        return Verdict.STALLED
    if history.mis_scaled and status.rescalings < MOST_RESCALINGS:
        return Action.RESCALE
    if moves_unknowns(history) and (review.trust_ratio > LONG_STEP or not history.has_equations):
        return Action.MOVE_UNKNOWNS
    return _remedy(history) if _has_stalled(history) else Action.CONTINUE


def decide_on_splines(history: History) -> Action | Verdict:
    """Once the unknowns have come to rest. Its `losses` are the errors of the looser solves."""
    review, status = history.review, history.status
    verdict = judge(review, history, status.tolerance)
    if verdict != Verdict.UNFINISHED:
        return verdict if review.reducible > REDUCIBLE or review.failed else Verdict.CONFLICT
    if not history.refinable:
        return Verdict.TOO_LARGE
    errors = (review.error, *history.losses)
    fruitless = len(errors) > FRUITLESS and min(errors[:FRUITLESS]) > FALL * errors[FRUITLESS]
    # Errors as large as the solution say nothing of how much a tighter solve would help.
    fruitless &= review.error < UNRESOLVED_ERROR or len(errors) > 2 * FRUITLESS
    if fruitless or status.local_tolerance <= TIGHTEST or status.outer_steps > MOST_OUTER_STEPS:
        return Verdict.STALLED if review.reducible > REDUCIBLE else Verdict.CONFLICT
    return Action.REFINE


def tightening(history: History) -> float:
    """The factor on the splines' local tolerance."""
    return min(max(TIGHTENING_MARGIN / max(_excess(history), 1e-9), TIGHTENING[0]), TIGHTENING[1])


def has_settled(review: Review, local_tolerance: float) -> bool:
    return all(
        each.data_step < max(SETTLED_SHARE * each.statistical, local_tolerance)
        for each in (*review.fields, *review.parameters)
    )


def judge(review: Review, history: History, tolerance: float, leniency: float = 1) -> Verdict:
    """Whether the errors are small enough."""
    if review.failed:
        return Verdict.FAILED
    target = leniency * SAFETY * min(tolerance, LINEAR_RANGE)
    if not history.nested:
        strict = leniency * SAFETY * CONSTANT
        if not review.error <= target or any(
            f.constant and f.numerical > strict for f in review.fields
        ):
            return Verdict.UNFINISHED
        return Verdict.UNDETERMINED if review.undetermined else Verdict.TOLERANCE_MET
    first, growth, last = FREE_STEP_SHARE
    share = min(first + growth * len(history.losses), last) if review.free_modes else STEP_SHARE
    noisy = False
    for step, numerical, statistical, _ in (*review.fields, *review.parameters):
        exact = math.hypot(step, numerical) < target
        # An undetermined quantity's wide band is no licence for a sloppy fit.
        small = numerical < leniency * NUMERICAL_SHARE * min(statistical, LINEAR_RANGE)
        if not (exact or (small and step < leniency * share * statistical)):
            return Verdict.UNFINISHED
        noisy |= statistical > target or not exact
    if review.undetermined and not history.has_readings:
        return Verdict.UNDETERMINED
    return Verdict.NOISE_LIMITED if noisy else Verdict.TOLERANCE_MET


def confirmed(history: History) -> Verdict:
    """A verdict travels with the weights: they may have changed since, or be another problem's."""
    review, status = history.review, history.status
    if status.loss and review.loss > LOSS_GROWTH * status.loss + ROUNDING_RESIDUAL**4:
        return Verdict.UNFINISHED
    patient = replace(history, losses=(review.loss,) * HISTORY)
    verdict = judge(review, patient, status.tolerance, OTHER_POINTS)
    return status.verdict if verdict.converged else verdict


def of_untrained(history: History, tolerance: float) -> Verdict:
    """For a network that was trained elsewhere, if at all."""
    verdict = judge(history.review, history, tolerance)
    sound = verdict != Verdict.UNFINISHED and _is_consistent(history.review, tolerance)
    return verdict if sound else Verdict.UNTRAINED


def moves_unknowns(history: History) -> bool:
    """Whether the next epoch begins with the step that the readings ask for."""
    review = history.review
    if not history.nested or is_anchored(history):
        return history.nested
    errors = (*review.fields, *review.parameters)
    premature = review.error > SENSITIVITY_ERROR and not _has_stalled(history)
    return not (premature or all(e.data_step < NEGLIGIBLE_STEP * e.numerical for e in errors))


def is_anchored(history: History) -> bool:
    return history.review.free_modes and history.has_readings


def needs_sharp_units(review: Review) -> bool:
    return _is_unresolved(review) or review.reducible < TOO_FINE


def advanced(history: History, outcome: Action | Verdict) -> tuple[Status, tuple[float, ...]]:
    """The counters and the losses, once the outcome has been acted on."""
    review, status = history.review, history.status
    early = history.just_warmed_up or outcome == Action.RESCALE
    status = replace(
        status,
        verdict=Verdict.UNFINISHED,
        target_loss=0 if early else _target_loss(history),
        reweightings=status.reweightings + history.reweighted,
    )
    if isinstance(outcome, Verdict):
        ended = replace(status, verdict=outcome, loss=(history.thorough or review).loss)
        return replace(ended, step_pending=False, outer_steps=0, halvings=0), ()
    long_steps = status.outer_steps + (outcome == Action.MOVE_UNKNOWNS)
    status = replace(
        status,
        anchored=is_anchored(history),
        step_pending=moves_unknowns(history) and outcome not in (Action.RESCALE, Action.REFINE),
        outer_steps=0 if history.noise_frozen else long_steps,
        rescalings=status.rescalings + (outcome == Action.RESCALE),
        doublings=max(
            status.doublings + (outcome == Action.ADD_POINTS) - (outcome == Action.REFINE), 0
        ),
    )
    return status, (review.loss, *history.losses)[:HISTORY] if outcome == Action.CONTINUE else ()


def _remedy(history: History) -> Action | Verdict:
    """For a stall."""
    review = history.review
    recent = (review.loss, *history.losses)[: history.patience + 1]
    stuck = max(recent) < FLAT * min(recent) and review.reducible < IRREDUCIBLE
    if stuck and not history.coarsest:
        return Verdict.CONFLICT
    if _is_overfitted(history):
        return Action.ADD_POINTS
    if history.refinable:
        return Action.REFINE
    if not _fails_to_fall(history, 2 * history.patience, LAST_FALL):
        return Action.CONTINUE
    return Verdict.STALLED


def _is_consistent(review: Review, tolerance: float) -> bool:
    """A compromise between conflicting equations has a tiny estimated error too."""
    noise = min(LINEAR_RANGE, *(field.statistical for field in review.fields))
    if review.reducible > REDUCIBLE or review.relative_residual < NEGLIGIBLE_RESIDUAL * noise:
        return True
    tolerance = min(tolerance, LINEAR_RANGE)
    return review.forced_residual < max(
        SAFETY * tolerance, min(ROUNDING_RESIDUAL, NEAR * tolerance)
    )


def _is_blind(history: History) -> bool:
    assert history.thorough is not None
    error = history.thorough.error
    hidden = error > max(BLINDNESS * history.review.error, UNRESOLVED_ERROR)
    return hidden and len(history.losses) >= history.patience


def _is_unresolved(review: Review) -> bool:
    return review.error > UNRESOLVED_ERROR or review.relative_residual > UNRESOLVED_RESIDUAL


def _is_overfitted(history: History) -> bool:
    review, status = history.review, history.status
    ratio = OVERFIT_NEAR if review.error < NEAR * status.tolerance else OVERFIT
    allowed = history.may_add_points and status.doublings < MOST_DOUBLINGS
    return allowed and review.loss > ratio * history.training_loss


def _has_stalled(history: History) -> bool:
    if _is_unresolved(history.review):
        return _fails_to_fall(history, history.patience - 1, UNRESOLVED_FALL)
    if _is_overfitted(history):
        return _fails_to_fall(history, OVERFIT_PATIENCE, OVERFIT_FALL)
    return _fails_to_fall(history, history.patience, FALL)


def _fails_to_fall(history: History, reviews: int, share: float) -> bool:
    losses = (history.review.loss, *history.losses)[:HISTORY]
    return len(losses) > reviews and min(losses[:reviews]) > share * min(losses[reviews:])


def _excess(history: History) -> float:
    """The numerical error, over that to aim for."""
    review = history.thorough or history.review
    least = SAFETY * min(history.status.tolerance, LINEAR_RANGE)
    return max(
        each.numerical / max(least, TARGET_SHARE * min(each.statistical, LINEAR_RANGE))
        for each in (*review.fields, *review.parameters)
    )


def _target_loss(history: History) -> float:
    excess, loss = _excess(history), min(history.review.loss, history.training_loss)
    return TARGET_MARGIN * loss / max(excess * excess, 1e-18)
