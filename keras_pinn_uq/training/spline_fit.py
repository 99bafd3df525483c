"""An epoch on splines: solve, step the unknowns, and check against a finer solve."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ..collocation import Cause, Failure, Solution, solve
from ..collocation.newton import known_sizes
from ..collocation.relaxed import relax
from ..core.arrays import Array
from ..core.spline import Spline
from ..estimation import Assessment, Discretization, two_grid
from ..exceptions import NotFiniteError
from ..residuals import State
from . import policy, review
from .policy import Action, Status, Verdict
from .progress import Iterate
from .settings import EPOCHS, Settings

# The first local tolerance, in the fit's. On a lone axis, further digits cost next to nothing.
LOCAL_SHARE = 1e-2, 0.1, 1  # by the number of axes
NOISY = 30  # times that, with readings: their noise mostly dwarfs the tolerance
LOOSEST = 1e-3
SHARES = 1, 0.4, 0.15, 0.05, 0.01  # of a step on the unknowns, tried in turn
LEAST_GAIN = 0.25  # of the fall in the misfit that the linear model foresees


def local_tolerance(discrete: Discretization, status: Status, tolerance: float) -> float:
    share = LOCAL_SHARE[discrete.trial.domain.dimension - 1]
    if discrete.system.observed and discrete.trial.domain.dimension > 1:
        share *= NOISY
    first = max(min(share * tolerance, LOOSEST), policy.TIGHTEST)
    return min(status.local_tolerance or first, first)


class SplineDescent:
    """The steps of one epoch. The first solves the equations, and each other moves the unknowns."""

    def __init__(self, discrete: Discretization, status: Status, settings: Settings) -> None:
        self.discrete, self.setting, self.system = discrete, discrete.setting, discrete.system
        self.status, self.settings = status, settings
        self.local = local_tolerance(discrete, status, settings.tolerance)
        self.solution: Solution | None = None
        self.found: Assessment | None = None  # of that solution, if there are unknowns to move
        self.settled, self.steps = False, 0

    @property
    def losses(self) -> dict[int, float]:
        defects = self.solution.defects if self.solution else {}
        return {index: defects.get(index, 1.0) for index in self.system.equations}

    def step(self, state: State) -> State:
        solution: Solution | None
        if self.solution is None:
            solution = self._first(state)
            if solution.failure and self.status.local_tolerance and not self.system.nested:
                # A tighter solve has failed. The one before it is the best that there is.
                self.solution, self.settled = replace(solution, failure=None, limited=True), True
                return state
        elif self.settled or (solution := self._moved(state)) is None:
            self.settled = True
            return state
        self.solution, self.settled = solution, True
        state = _state_of(self.discrete, solution, state)
        if self.system.nested and not solution.failure:
            self.found = two_grid.assess_solution(self.discrete, solution, state)
            self.settled = policy.has_settled(review.summary(self.discrete, self.found), self.local)
        return state

    def _first(self, state: State) -> Solution:
        """From the better of two starts, the user's and a relaxed fit's."""
        setting, system = self.setting, self.system
        if self.status.warm_ups or not system.observed or len(setting.axes) > 2:
            return solve(setting, state, self.local)
        warm = relax(setting, state, self.local)
        breaks = Spline.unpacked(np.asarray(state.vector))
        guess = breaks if setting.scheme.time else warm.spline
        starts = (
            setting.state(guess, setting.outer_of(state), state),
            setting.state(guess, warm.outer, state),
        )
        found = [s for start in starts if (s := self._attempt(start))]
        if not found:
            return solve(setting, state, self.local)
        readings = [system.readings_of(index).values for index in system.observed]
        scales = [own.std() or 1 for own in readings]
        misfits = [self._misfits(setting.state(s.spline, s.outer, state)) for s in found]
        losses = [
            sum(np.mean((m / s) ** 2) for m, s in zip(own, scales, strict=True)) for own in misfits
        ]
        return found[int(np.argmin(np.nan_to_num(losses, nan=np.inf)))]

    def _attempt(self, state: State) -> Solution | None:
        try:
            solution = solve(self.setting, state, self.local)
        except NotFiniteError:
            return None
        return None if solution.failure else solution

    def _misfits(self, state: State, step: Array | None = None) -> list[Array]:
        """Of each term; after a `step`, as the linear model foresees them."""
        if not self.system.observed:
            return []
        batch = self.system.batch(self.system.reading_rows())
        step = np.zeros(len(state.directions)) if step is None else step
        values, changes = batch.along(state, step[:, None])
        return list(batch.split(values + changes[:, 0]).values())

    def _moved(self, state: State) -> Solution | None:
        """The readings' Gauss-Newton step, shortened until it does about what was foreseen."""
        found = self.found
        assert found is not None
        fits = list(found.noise_fits.values())

        def whitened(misfits: list[Array]) -> Array:
            pairs = zip(fits, misfits, strict=True)
            return np.concatenate([np.zeros(0), *(fit.whitened(misfit) for fit, misfit in pairs)])

        step, before = (
            found.data_step / max(found.trust_ratio, 1),
            whitened(self._misfits(found.state)),
        )
        change = whitened(self._misfits(found.state, step)) - before
        self.steps += 1
        for share in SHARES:
            if solution := self._attempt(moved(self.discrete, found.state, share * step, state)):
                after = whitened(
                    self._misfits(self.setting.state(solution.spline, solution.outer, state))
                )
                foreseen = before + share * change
                fall = max(abs(before @ before - foreseen @ foreseen), share**2 * (change @ change))
                if after @ after - foreseen @ foreseen <= (1 - LEAST_GAIN) * fall + 1e-3:
                    return solution
            if share * found.trust_ratio < self.local:  # what is left is numerical noise
                break
        return None


def moved(discrete: Discretization, state: State, step: Array, like: State) -> State:
    """A guess after a step along the directions of `state`, on the cells of `like`."""
    setting, spline = discrete.setting, Spline.unpacked(np.asarray(state.vector))
    outer = setting.outer_of(state) + step[state.solved :][: setting.outer_count]
    own = Spline.unpacked(np.asarray(like.vector))
    if not setting.scheme.time:  # a march needs no guess
        whole = spline.coefficients @ np.r_[1, step[: state.solved]]
        own = spline.with_columns(whole[..., None]).on(own.bases)
    return setting.state(own, outer, like)


def solved(discrete: Discretization, state: State, status: Status) -> State:
    """The solution at the state's unknowns."""
    solution = solve(discrete.setting, state, status.local_tolerance)
    return _state_of(discrete, solution, state)


def _state_of(discrete: Discretization, solution: Solution, like: State) -> State:
    """The solution alone, with each field's size measured."""
    setting, spline = discrete.setting, solution.spline
    state = setting.state(spline.alone(), solution.outer, like)
    unknowns, sizes = discrete.trial.problem.unknowns, np.nan_to_num(spline.rms(0), posinf=0)
    fixed = [field in unknowns and unknowns[field].bounded for field in setting.fields]
    return setting.scaled(state, np.where(fixed, setting.sizes, known_sizes(sizes, setting.sizes)))


def assess_thoroughly(discrete: Discretization, iterate: Iterate) -> Assessment:
    """From the weights alone, unless their solve is known to have failed or never to have run."""
    status = iterate.status
    if status.failure or not status.local_tolerance:
        failure = Failure(Cause(status.failure), status.reached) if status.failure else None
        return two_grid.assess_unknown(discrete, iterate.state, failure)
    local = status.local_tolerance
    return two_grid.assess_against_finer(discrete, iterate.state, local, status.tolerance)


def end_epoch(
    descent: SplineDescent,
    iterate: Iterate,
    refit_noise: Callable[[Assessment], bool] | None = None,
) -> tuple[Iterate, Assessment | None]:
    """The next iterate; and its thorough assessment, if the unknowns have come to rest."""
    discrete, solution, status = descent.discrete, descent.solution, iterate.status
    assert solution is not None
    failure = solution.failure
    iterate = iterate.with_status(
        epoch=status.epoch + 1,
        tolerance=descent.settings.tolerance,
        local_tolerance=descent.local,
        warm_ups=1,
        outer_steps=status.outer_steps + descent.steps,
        failure=failure.cause.value if failure else 0,
        reached=failure.time if failure else 0,
        verdict=Verdict.UNFINISHED,
    )
    networks = [noise.network for noise in discrete.noises if noise.network is not None]
    waiting = bool(refit_noise) and any(network.awaits_release for network in networks)
    found, reweighted = descent.found, False
    if found and refit_noise and not failure and found.trust_ratio < review.NOISE_TRUST_RATIO:
        reweighted = refit_noise(found) and status.reweightings < policy.MOST_REWEIGHTINGS
        iterate = iterate.with_status(reweightings=status.reweightings + reweighted)
    moving = not descent.settled and iterate.status.outer_steps <= policy.MOST_OUTER_STEPS
    if not failure and (waiting or reweighted or moving):
        return iterate, None
    found = assess_thoroughly(discrete, iterate)
    history = replace(review.history_of(discrete, iterate, found), refinable=not solution.limited)
    outcome = policy.decide_on_splines(history)
    if isinstance(outcome, Action):
        local = max(descent.local * policy.tightening(history), policy.TIGHTEST)
        iterate = replace(iterate, losses=(history.review.error, *iterate.losses))
        return iterate.with_status(local_tolerance=local), found
    ended = iterate.with_status(verdict=outcome, loss=found.loss, outer_steps=0, reweightings=0)
    return replace(ended, losses=()), found


def fit(discrete: Discretization, iterate: Iterate, settings: Settings) -> Iterate:
    """Until there is a verdict. It touches no Keras layer."""
    for _ in range(EPOCHS):
        descent, state = SplineDescent(discrete, iterate.status, settings), iterate.state
        for _ in range(settings.steps_per_epoch):
            state = descent.step(state)
        iterate, _ = end_epoch(descent, replace(iterate, state=state))
        if iterate.status.verdict != Verdict.UNFINISHED:
            break
    return iterate
