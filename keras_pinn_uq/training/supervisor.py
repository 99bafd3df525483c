"""Between epochs: judge the fit on fresh points, move the unknowns, add points or capacity."""

from dataclasses import replace
from typing import Any

import numpy as np

from ..estimation import Assessment, assess
from ..estimation.noise_networks import fit_to_readings
from ..problem.formulas import TapeFormula
from ..residuals.batch import BLOCK
from ..residuals.system import Objective
from .planner import Planner
from .progress import HISTORY, WINDOWS, Progress, Status, Verdict, checksum, store
from .settings import Settings

TRUSTED = 0.02  # above this, a linear estimate of the error can be several times too small
IRREDUCIBLE = 2e-6  # rounding in the Gram matrix keeps a step from reducing so small a residual
MOST_OUTER_STEPS = 80
MOST_RESIZES = 30


class Supervisor:
    def __init__(self, objective: Objective, progress: Progress, seed: int) -> None:
        self.objective, self.trial = objective, objective.trial
        self.progress, self.planner = progress, Planner(objective, progress, seed)
        self.rng = self.planner.rng
        self._thorough: tuple[Any, Assessment] | None = None

    def is_review_due(self, settings: Settings, steps: int) -> bool:
        """After so many further steps."""
        status = self.progress.read()
        interval = 10 if settings.second_order else 100
        if not (settings.second_order or self.objective.nested):
            # A review costs about as much as one step for every four weights.
            interval = 1000 if status.marching else max(4 * self.planner.state(status).solved, 1000)
        return status.steps + steps >= interval and not settings.plain

    def end_epoch(self, settings: Settings, steps: int, loss: float) -> Assessment | None:
        """Review the fit if it is time to; `progress` then holds the verdict."""
        status, due = self.progress.read(), self.is_review_due(settings, steps)
        status.epoch += 1
        status.steps += steps
        status.enough *= status.tolerance == settings.tolerance
        status.tolerance = settings.tolerance
        status.held_steps += steps
        assessment = None
        if due:
            status.steps, status.held_size, warming = 0, 0, self.planner.warming_up(status)
            status.warmed += warming
            if not self.planner.warming_up(status):
                assessment = self._review(settings, status, loss, bent=warming)
        status.checksum = checksum(self.trial.layout().read())
        self.progress.write(status)
        return assessment

    def restart(self) -> None:
        """Forget what was concluded from the former readings."""
        old = self.progress.read()
        fresh = Status(old.epoch, doublings=old.doublings, warmed=old.warmed)
        fresh.tolerance, fresh.enough = old.tolerance, old.enough
        fresh.verdict, fresh.anchored = min(old.verdict, Verdict.UNFINISHED), old.anchored
        self.progress.write(fresh)
        store(self.progress.step, np.zeros(0))

    def fingerprint(self) -> tuple[Any, ...]:
        """All that the posterior depends on."""
        objective, values = self.objective, [self.trial.layout().read()]
        for index in objective.observed:
            network = objective.noises[index].network
            values += [] if network is None else [*network.body.weights, network.unit]
        values += [v for part in self.trial.parts for v in part.network.non_trainable_weights]
        values += [v for f in self.trial.problem.given.values() for v in getattr(f, "weights", [])]
        formulas = [term.formula for term in objective.terms]
        values += [v for f in formulas if isinstance(f, TapeFormula) for v in f.tape.variables]
        return b"".join(np.asarray(value).tobytes() for value in values), tuple(objective.terms)

    def thorough(self) -> Assessment:
        """The assessment of the present weights on many points, which is also the posterior."""
        state = self.trial.layout().state(self.rng(0))
        key = self.fingerprint()
        if self._thorough is None or self._thorough[0] != key:
            rng = self.rng(1)
            trained = self.objective.default_rows(state) << int(self.progress.read().doublings)
            rows = 2 * trained if self.trial.domain.dimension == 1 else max(2 * trained, 4 * BLOCK)
            drawn = self.objective.draw(state, self.objective.counts(rows), rng)
            self._thorough = key, assess(self.objective, state, drawn, rng, thorough=True)
        return self._thorough[1]

    def _review(
        self, settings: Settings, status: Status, training_loss: float, bent: bool
    ) -> Assessment:
        state = self.planner.state(status)
        rows = self.planner.rows(state, settings, status)
        found = assess(
            self.objective,
            state,
            rows,
            self.rng(5, status.epoch),
            False,
            self.planner.window(status),
        )
        history = [found.loss, *self.progress.history.numpy()[: int(status.reviews)]][:HISTORY]
        marching = status.marching
        networks = [noise.network for noise in self.objective.noises if noise.network is not None]
        waiting = any(status.epoch <= network.frozen_epochs for network in networks)
        # While the unknowns are far off, the misfits say nothing of the noise.
        reweighted = found.reach < 0.3 and fit_to_readings(self.objective, found)
        early = marching or bent or (reweighted and status.reweightings < 8)
        status.reweightings += reweighted
        status.enough = 0 if marching or bent else _enough(found, settings, training_loss)
        # Where points have run short, a review's own few inflate its estimate; more will tell.
        screening = replace(settings, tolerance=settings.tolerance * (1 + status.doublings))
        verdict: Verdict | None = (
            Verdict.UNFINISHED if early else self._judge(found, screening, status)
        )
        if verdict != Verdict.UNFINISHED and waiting:
            verdict, history = Verdict.UNFINISHED, []  # a loss that is low enough is no stall
        elif verdict != Verdict.UNFINISHED and self._consistent(found, settings):
            self._thorough = None  # one that a single worker has found would put them out of step
            verdict = self._judge(self.thorough(), settings, status)
            found = self.thorough() if verdict != Verdict.UNFINISHED else found
        else:
            verdict = Verdict.UNFINISHED
        if verdict == Verdict.UNFINISHED:
            lost = max(found.numerical_error.values()) > 0.05 or found.relative_residual > 0.1
            stalled = _stalled(history, settings.patience - lost, 0.35 if lost else 0.5)
            if not (lost or marching) and _short_of_points(found, settings, status, training_loss):
                stalled = _stalled(history, 2, 0.3)
            if marching and not lost and (found.relative_residual < 3e-3 or stalled):
                status.stage, history = status.stage + 1, []
            if self._resize(found, status) or self._plan_outer_step(found, status, stalled):
                history = []
            elif history and stalled:
                verdict = self._relieve(found, settings, status, history, training_loss, lost)
                history = history if verdict is None else []
            status.outer_steps *= not waiting
            if status.outer_steps > MOST_OUTER_STEPS:
                verdict = Verdict.STALLED
        status.verdict = verdict or Verdict.UNFINISHED
        if status.verdict != Verdict.UNFINISHED:
            history, status.due, status.outer_steps, status.halvings = [], 0, 0, 0
            status.loss = found.loss
            status.stage = len(WINDOWS) + 1 if marching else status.stage
        status.reviews = len(history)
        store(self.progress.history, np.array(history))
        return found

    def _consistent(self, found: Assessment, settings: Settings) -> bool:
        """Whether the residual is small or reducible, as a true solution's is.

        A compromise between conflicting equations has a tiny estimated error too.
        """
        noise = min(TRUSTED, *found.statistical_error.values())
        if found.reducible > 0.5 or found.unseen_error < 0.25 * noise:
            return True
        # A rapidly varying source is far larger than its solution, and so is the residual.
        forcings, spread = self.objective.forcings(found.state), max(found.spreads.values())
        loss = sum(loss / max(forcings[name], spread) ** 2 for name, loss in found.losses.items())
        tolerance = min(settings.tolerance, TRUSTED)
        return np.sqrt(loss) < max(tolerance / 2, min(IRREDUCIBLE, 5 * tolerance))

    def confirm(self, status: Status) -> Verdict:
        """A verdict travels with the weights, so it may have been reached on another problem."""
        found = self.thorough()
        if status.loss and found.loss > 10 * status.loss + 1e-24:
            return Verdict.UNFINISHED
        # The leniency allows for other points than those on which it was reached.
        settings, patient = Settings(status.tolerance), replace(status, reviews=HISTORY)
        verdict = self._judge(found, settings, patient, leniency=2)
        return Verdict(int(status.verdict)) if verdict.converged else verdict

    def _judge(
        self, found: Assessment, settings: Settings, status: Status, leniency: float = 1
    ) -> Verdict:
        target = leniency * min(settings.tolerance, TRUSTED) / 2
        pull, numerical, statistical = found.parameter_errors()
        errors = [found.pull_error, found.numerical_error, found.statistical_error]
        if not self.objective.nested:
            if max(found.numerical_error.values()) > target:
                return Verdict.UNFINISHED
            return Verdict.UNDETERMINED if found.undetermined else Verdict.TOLERANCE_MET
        fields = np.array([list(error.values()) for error in errors])
        pull, numerical, statistical = np.hstack([fields, [pull, numerical, statistical]])
        exact = np.hypot(pull, numerical) < target
        # An undetermined quantity's wide band is no licence for a sloppy fit.
        # Free modes shift a little with the weights, so the pull on them never dies out; what is
        # left of it counts in the band.
        slack = min(0.25 + 0.15 * status.reviews, 0.8) if found.free_fields else 0.1
        settled = (pull < leniency * slack * statistical) & (
            numerical < leniency * 0.25 * np.minimum(statistical, TRUSTED)
        )
        if not (exact | settled).all():
            return Verdict.UNFINISHED
        if found.undetermined and not self.objective.observed:
            return Verdict.UNDETERMINED
        noisy = statistical.max() > target or not exact.all()
        return Verdict.NOISE_LIMITED if noisy else Verdict.TOLERANCE_MET

    def _resize(self, found: Assessment, status: Status) -> bool:
        """Correct the sizes of fields that turned out far from them; the fields stay the same."""
        sizes, unknowns = found.state.sizes, self.trial.problem.unknowns
        for part in self.trial.parts:
            if hasattr(part.network, "grow") and status.resizes < MOST_RESIZES:
                factors = np.array([found.amplitudes[field] for field in part.fields])
                fixed = [field in unknowns and unknowns[field].bounded for field in part.fields]
                factors[np.array(fixed) | ((factors > 0.05) & (factors < 4))] = 1
                part.network.shrink_outputs(factors)
                sizes[[self.trial.fields.index(field) for field in part.fields]] *= factors
        if (sizes == found.state.sizes).all():
            return False
        store(self.trial.scalars[-1], sizes)
        store(self.progress.step, np.zeros(0))
        status.resizes, status.enough = status.resizes + 1, 0
        status.anchored = bool(found.free_fields and self.objective.observed)
        return True

    def _plan_outer_step(self, found: Assessment, status: Status, stalled: bool) -> bool:
        """Store the readings' pull for the next epoch; return whether it is a long step."""
        objective, state = self.objective, found.state
        status.anchored = bool(found.free_fields and objective.observed)
        if not objective.nested:
            return False
        error = max(found.numerical_error.values())
        pull, numerical, _ = found.parameter_errors()
        pull = np.r_[pull, list(found.pull_error.values())]
        numerical = np.r_[numerical, list(found.numerical_error.values())]
        if not status.anchored and (
            (error > 0.1 and not stalled) or (pull < 0.3 * numerical).all()
        ):
            return False
        step = found.pull / max(found.reach, 1)
        before = self.progress.step.numpy()[state.directions][state.solved :]
        now = step[state.solved :]
        turned = before @ now < -0.7 * np.linalg.norm(before) * np.linalg.norm(now)
        overshot = turned and np.linalg.norm(now) > 0.7 * np.linalg.norm(before)
        status.halvings = min(status.halvings + 1, 4) if overshot else max(status.halvings - 1, 0)
        step = step / 2**status.halvings
        if status.anchored:
            step = step + found.correction * min(1, 0.1 / max(error, 1e-300))
        whole = np.zeros(state.layout.size)
        whole[state.directions] = step
        store(self.progress.step, whole)
        status.due = True
        long = found.reach > 0.1 or not objective.equations
        status.outer_steps += long
        return long

    def _relieve(
        self,
        found: Assessment,
        settings: Settings,
        status: Status,
        history: list[float],
        training_loss: float,
        lost: bool,
    ) -> Verdict | None:
        """Answer a stall. Returns UNFINISHED if something was changed, and None to wait on."""
        patience = settings.patience
        recent = history[: patience + 1]
        flat = max(recent) < 1.2 * min(recent) and found.reducible < 0.1
        own = [part.network for part in self.trial.parts if hasattr(part.network, "grow")]
        growing = [network for network in own if network.next_width()]
        if lost and not status.stage and not self.objective.observed and self.objective.time:
            # Over a long time, giving up on the initial conditions is a local minimum. A window
            # that grows from them never passes near it.
            status.stage = 1
            for network in own:
                network.initialize(self.rng(7, status.epoch))
        elif flat and (status.stage == 1 or not any(network.is_narrowest() for network in own)):
            return Verdict.CONFLICT
        elif _short_of_points(found, settings, status, training_loss):
            status.doublings += 1
        elif growing:
            for network in growing:
                # What no step can reduce is probably finer than any unit.
                network.grow(self.rng(6, status.epoch), sharp=lost or found.reducible < 0.3)
            status.due, status.doublings = False, max(status.doublings - 1, 0)
            store(self.progress.step, np.zeros(0))
        elif not _stalled(history, 2 * patience, 0.7):
            return None
        elif status.marching:
            status.stage += 1
        elif settings.may_add_points and not status.doublings and not lost:
            status.doublings += 1
        else:
            return Verdict.STALLED
        return Verdict.UNFINISHED


def _short_of_points(
    found: Assessment, settings: Settings, status: Status, training_loss: float
) -> bool:
    # Near the goal, more points are the cheaper way to it than a wider network.
    gap = 2 if max(found.numerical_error.values()) < 5 * settings.tolerance else 10
    return settings.may_add_points and status.doublings < 2 and found.loss > gap * training_loss


def _enough(found: Assessment, settings: Settings, training_loss: float) -> float:
    """The loss that should put every numerical error well below what matters."""
    _, numerical, statistical = found.parameter_errors()
    numerical = np.r_[numerical, list(found.numerical_error.values())]
    statistical = np.r_[statistical, list(found.statistical_error.values())]
    wanted = np.maximum(
        min(settings.tolerance, TRUSTED) / 2, 0.03 * np.minimum(statistical, TRUSTED)
    )
    return 0.1 * min(found.loss, training_loss) / max(np.max(numerical / wanted), 1e-9) ** 2


def _stalled(history: list[float], reviews: int, factor: float) -> bool:
    """Whether the latest `reviews` have failed to bring the loss down by `factor`."""
    return len(history) > reviews and min(history[:reviews]) > factor * min(history[reviews:])
