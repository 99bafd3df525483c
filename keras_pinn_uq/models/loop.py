"""The glue between Keras's `fit` loop and a `PINN`'s epochs."""

import contextlib
import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace

import keras
import numpy as np
import tensorflow as tf

from ..core import chunks, private, replicas
from ..core.arrays import Tensor
from ..core.stepping import Logs
from ..estimation import Assessment
from ..estimation.noise_networks import fit_to_readings
from ..exceptions import NotFiniteError
from ..residuals import Batch, Rows
from ..residuals.evaluator import Block
from ..residuals.state import Layout
from ..training import epochs, first_order, review, spline_fit
from ..training.policy import Verdict
from ..training.progress import Iterate
from ..training.second_order import Descent
from ..training.settings import Settings
from ..training.spline_fit import SplineDescent
from .engine import Engine

type Step = Callable[[], Logs]  # what `train_step` receives as its data


class Loop(keras.callbacks.Callback, ABC):
    """One fit. It runs first among the callbacks, so that the others see each epoch's review."""

    def __init__(self, engine: Engine, settings: Settings) -> None:
        super().__init__()
        self.engine, self.settings, self.traces = engine, settings, engine.traces
        self.discrete, self.system = engine.discrete, engine.discrete.system
        self.validate: Callable[[int], Mapping[str, float]] = lambda epoch: {}
        self.rows: dict[int, Rows] = {}
        self.steps = 0  # in this epoch
        self._good: list[Tensor] = []  # the variables as it began
        self._run: Callable[[int], Logs] | None = None

    @abstractmethod
    def begin(self, iterate: Iterate) -> tuple[Iterate, dict[int, Rows]]: ...

    @abstractmethod
    def first_order_step(self, layout: Layout, block: Block, division: chunks.Division) -> Logs: ...

    @abstractmethod
    def end(self, logs: dict[str, float]) -> None: ...

    def runner(self, iterate: Iterate) -> Callable[[int], Logs]:
        """A function that takes so many steps on the epoch's rows."""
        model, strategy, layout = self.model, self.model.distribute_strategy, iterate.state.layout
        block = Batch(self.system.evaluator, self.rows, size=0).blocks[0]
        tensors, counts = (
            (block.points, block.weights, block.targets),
            block.counts.numpy().tolist(),
        )
        division = self.division(layout, sum(counts))

        def step(block: Block) -> Logs:
            return model.train_step(lambda: self.first_order_step(layout, block, division))

        steps = first_order.repeated(step, counts, strategy)
        if not model.run_eagerly:
            trainable = tuple(map(id, model.trainable_variables))
            key = layout, tuple(counts), model.optimizer, model.jit_compile, trainable
            if key not in self.traces:
                whole = model.jit_compile and first_order.is_one_program(division, strategy)
                function = tf.function(steps, jit_compile=whole, autograph=False)
                self.traces[key] = function.get_concrete_function(tf.constant(1), *tensors)
            steps = self.traces[key]
        return lambda count: steps(tf.constant(count), *tensors)

    def division(self, layout: Layout, rows: int) -> chunks.Division:
        size = tf.as_dtype(self.system.trial.dtype).size
        return chunks.divide(rows, self.system.evaluator.jets_per_row(layout) * size)

    def named(self, losses: Mapping[int, Tensor], shown: list[int]) -> Logs:
        own = {f"{self.system.terms[i].name}_loss": losses[i] for i in shown if i in losses}
        return {"loss": sum(losses.values(), 0.0)} | own

    def on_epoch_begin(self, epoch: int, logs: object = None) -> None:
        self._run, self.steps = None, 0

    def run_step(self, iterator: object) -> Logs:
        """Keras's `train_function`."""
        count = min(self.model.steps_per_execution, self.settings.steps_per_epoch - self.steps)
        with self._guarded():
            if self._run is None:  # only now have all other callbacks had their turn
                iterate = self.engine.iterate()
                for noise in self.discrete.noises:
                    if noise.network is not None:
                        noise.network.follow_schedule(iterate.status.epoch)
                iterate, self.rows = self.begin(iterate)
                self.store(iterate)
                self._good = [variable.value.read_value() for variable in self._variables()]
                self._run = self.runner(iterate)
            self.steps += count
            return self._run(count)
        return {"loss": np.nan}

    def on_epoch_end(self, epoch: int, logs: dict[str, float]) -> None:
        if not self.engine.failure:
            with self._guarded():
                if not np.isfinite(logs["loss"]):
                    self._explain_divergence()
                self.end(logs)
        if not self.engine.failure:
            logs.update(self.validate(epoch))

    def store(self, iterate: Iterate) -> None:
        """A move that is not the optimizer's own moves its averages (`use_ema`) as much."""
        pairs = private.moving_averages(self.model.optimizer)
        before = [variable.numpy() for variable, _ in pairs]
        self.engine.progress.store(iterate)
        for (variable, average), old in zip(pairs, before, strict=True):
            average.assign(average.numpy() + (variable.numpy() - old))

    def join_workers(self, logs: object = None) -> None:
        """Once every backup is restored: all go on from the latest, even a worker that has none."""
        readings = map(self.system.readings_of, self.system.observed)
        statement = sum(
            zlib.crc32(np.c_[r.points, r.values].astype("f4").tobytes()) for r in readings
        )
        with replicas.sharing(self.model.distribute_strategy):
            if any(np.ptp(replicas.gathered(value)) for value in (statement, self.discrete.seed)):
                raise ValueError("Every worker needs the same `seed`, and all of the readings.")
            leader = self.follow_furthest()
            self.model.resumed_epoch = int(replicas.gathered(self.model.resumed_epoch or 0)[leader])

    def follow_furthest(self) -> int:
        return replicas.follow_furthest(self._variables(), self.engine.progress.status().epoch)

    def _variables(self) -> list[keras.Variable]:
        return [*self.model.variables, *self.model.optimizer.variables]

    def _explain_divergence(self) -> None:
        """Replay the epoch from its start, to find the first term and point that fail."""
        assert self._run is not None
        self._restore()
        batch = self.system.batch(self.rows)
        for _ in range(self.steps):
            self.system.check_finite(batch, batch.split(batch.values(self.engine.iterate().state)))
            self._run(1)
        raise NotFiniteError("the gradient is not finite; try a lower learning rate")

    def _restore(self) -> None:
        for variable, value in zip(self._variables(), self._good, strict=False):
            variable.assign(value)

    @contextlib.contextmanager
    def _guarded(self) -> Iterator[None]:
        """Shared between the replicas. What is not finite ends the fit on its last good weights."""
        try:
            with replicas.sharing(self.model.distribute_strategy):
                yield
        except NotFiniteError as error:
            self._restore()
            self.engine.failure, self.model.stop_training = str(error), True
            self.engine.progress.store(
                self.engine.iterate().with_status(verdict=Verdict.NOT_FINITE)
            )


class SolverLoop(Loop):
    """Trains networks."""

    estimate = 1.0  # nothing is known before the first review

    def begin(self, iterate: Iterate) -> tuple[Iterate, dict[int, Rows]]:
        return epochs.begin_epoch(self.discrete, iterate, self.settings)

    def runner(self, iterate: Iterate) -> Callable[[int], Logs]:
        system, state, status = self.system, iterate.state, iterate.status
        if not (self.rows and system.inner_count(state)):
            return lambda count: self.model.train_step(lambda: {"loss": 0.0})
        if not self.settings.second_order:
            return super().runner(iterate)
        if status.tolerance != self.settings.tolerance:
            status = replace(status, target_loss=0)
        descent = Descent(system, self.model.optimizer, system.batch(self.rows), status)

        def step() -> Logs:
            now = replace(state, vector=state.layout.read())  # a callback may change it
            if (moved := descent.step(now)) is not now:
                state.layout.write(moved.vector)
            return self.named(descent.losses, system.equations)

        return lambda count: [self.model.train_step(step) for _ in range(count)][-1]

    def first_order_step(self, layout: Layout, block: Block, division: chunks.Division) -> Logs:
        losses = first_order.first_order_step(self.system, self.model, layout, block, division)
        return self.named(losses, self.system.equations)

    def end(self, logs: dict[str, float]) -> None:
        engine, discrete, settings = self.engine, self.discrete, self.settings
        # Under `use_ema` the averages are the answer, so a review has to judge those.
        if review.is_due(discrete, engine.iterate(), settings, self.steps):
            self.model.optimizer.finalize_variable_values(self.model.trainable_variables)
        iterate, found = review.end_epoch(
            discrete,
            engine.iterate(),
            settings,
            self.steps,
            float(logs["loss"]),
            lambda found: fit_to_readings(discrete, found),
        )
        self.conclude(iterate, found, logs, final=iterate.status.verdict.is_checked)

    def conclude(
        self, iterate: Iterate, found: Assessment | None, logs: dict[str, float], final: bool
    ) -> None:
        """`found` is `final` if it is the iterate's thorough assessment."""
        engine, discrete = self.engine, self.discrete
        self.store(iterate)
        self.follow_furthest()  # unlike processors may round differently
        if final:
            engine.result(found)
        self.estimate = max(found.numerical_error.values()) if found else self.estimate
        outer = discrete.outer_losses(iterate.state)
        logs["estimated_error"] = self.estimate
        logs.update({f"{name}_loss": loss for name, loss in outer.items()})
        if not self.system.equations:
            logs["loss"] = sum(outer.values())
        self.model.stop_training |= iterate.status.verdict != Verdict.UNFINISHED


class SplineLoop(SolverLoop):
    def begin(self, iterate: Iterate) -> tuple[Iterate, dict[int, Rows]]:
        self.descent = SplineDescent(self.discrete, iterate.status, self.settings)
        return iterate.with_status(verdict=Verdict.UNFINISHED), {}

    def runner(self, iterate: Iterate) -> Callable[[int], Logs]:
        def step() -> Logs:
            self.model.optimizer.pass_step()
            if not self.descent.settled:
                moved = self.descent.step(self.system.trial.layout().state())
                moved.layout.write(moved.vector)
            return self.named(self.descent.losses, self.system.equations)

        return lambda count: [self.model.train_step(step) for _ in range(count)][-1]

    def end(self, logs: dict[str, float]) -> None:
        iterate, found = spline_fit.end_epoch(
            self.descent, self.engine.iterate(), lambda own: fit_to_readings(self.discrete, own)
        )
        self.conclude(iterate, found, logs, final=found is not None)
