"""The glue between Keras's `fit` loop, the steps and the supervisor."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from ..arrays import Tensor
from ..exceptions import NotFiniteError
from ..optimizers import LevenbergMarquardt
from ..residuals import Batch, State
from ..residuals.evaluator import Block
from .progress import Verdict, checksum
from .settings import Settings
from .steps import first_order_step, second_order_step
from .supervisor import Supervisor

MOST_LOGS = 16  # that a subclass may add to those of `train_step`


class Epoch(NamedTuple):
    """What `train_step` receives as its data."""

    state: State
    batch: Any  # None if no equation is left to solve
    block: Block | None = None  # under a first-order optimizer, all rows as traced tensors


def watches_batches(callback: Any) -> bool:
    """Whether a callback has to run between steps, which rules out an epoch in one call."""
    hooks = ("on_batch_begin", "on_batch_end", "on_train_batch_begin", "on_train_batch_end")
    base = keras.callbacks.Callback
    if isinstance(callback, keras.callbacks.ModelCheckpoint | keras.callbacks.BackupAndRestore):
        return callback.save_freq != "epoch"
    return any(
        getattr(getattr(callback, hook), "__func__", None) is not getattr(base, hook)
        for hook in hooks
    )


def endless_dataset() -> tf.data.Dataset:
    """Keras's loop needs something to iterate over; the points come from the supervisor."""
    options = tf.data.Options()
    options.autotune.enabled = False  # its thread would hold back the return of `fit` for seconds
    return tf.data.Dataset.from_tensors(0.0).repeat().with_options(options)


class Loop(keras.callbacks.Callback):
    """Runs first among the callbacks, so that the others see each epoch's review."""

    def __init__(self, supervisor: Supervisor) -> None:
        super().__init__()
        self.supervisor, self.objective = supervisor, supervisor.objective
        self.settings = Settings()
        self.validate: Callable[[int], Mapping[str, float]] = lambda epoch: {}
        self.running = False
        self.failure: str | None = None
        self.compiled: dict[Any, Any] = {}
        self._epoch: Epoch | None = None
        self._good: list[Tensor] = []
        self._steps = 0
        self._losses: Mapping[int, float] = {}  # after the epoch's latest second-order step
        self._estimate = 1.0  # nothing is known before the first review
        self._run: Callable[[int], dict[str, Any]] = lambda count: {}

    def on_train_begin(self, logs: Any = None) -> None:
        self.failure, self._good = None, []

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        self._epoch, self._steps, self._losses = None, 0, {}

    def run_step(self, iterator: Any) -> dict[str, Any]:
        """Keras's `train_function`."""
        try:
            if self._epoch is None:  # only now have all other callbacks had their turn
                self._begin()
            assert self._epoch is not None
            count = min(self.model.steps_per_execution, self.settings.steps_per_epoch - self._steps)
            self._steps += count
            return self._run(count)
        except NotFiniteError as error:
            self._fail(error)
            return {"loss": np.nan}

    def train_step(self, data: Epoch) -> dict[str, Any]:
        objective, optimizer = self.objective, self.model.optimizer
        losses: Mapping[int, Any] = {}
        if data.block is not None:
            layout, plain = data.state.layout, self.settings.plain
            losses = first_order_step(objective, optimizer, layout, data.block, plain)
        elif data.batch is not None:
            losses = self._second_order_step(data)
        logs = {"loss": sum(losses.values(), 0.0)}
        shown = losses if self.settings.plain else [i for i in objective.equations if i in losses]
        return logs | {f"{objective.terms[i].name}_loss": losses[i] for i in shown}

    def _second_order_step(self, data: Epoch) -> Mapping[int, float]:
        objective, optimizer = self.objective, self.model.optimizer
        status = self.supervisor.progress.read()
        same_aim = status.tolerance == self.settings.tolerance
        if self._losses and same_aim and sum(self._losses.values()) < status.enough:
            optimizer.pass_step()
        else:
            warming = self.supervisor.planner.warming_up(status)
            joint = warming and not any(part.inferred for part in objective.trial.parts)
            self._losses = second_order_step(objective, optimizer, data.state, data.batch, joint)
        return self._losses

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        if self.failure:
            return
        try:
            if not np.isfinite(logs["loss"]):
                self._explain_divergence()
            found = self.supervisor.end_epoch(self.settings, self._steps, float(logs["loss"]))
        except NotFiniteError as error:
            self._fail(error)
            return
        if found is not None:
            self._estimate = max(found.numerical_error.values())
        if not self.settings.plain:
            logs["estimated_error"] = self._estimate
            outer = self.objective.outer_losses(self.objective.trial.layout().state())
            logs.update({f"{name}_loss": loss for name, loss in outer.items()})
            if not self.objective.equations:
                logs["loss"] = sum(outer.values())
        logs.update(self.validate(epoch))
        if self.supervisor.progress.read().verdict != Verdict.UNFINISHED:
            self.model.stop_training = True

    def _variables(self) -> list[Any]:
        return [*self.model.variables, *self.model.optimizer.variables]

    def _begin(self) -> None:
        state, rows = self.supervisor.planner.begin_epoch(self.settings)
        self._good = [variable.value.read_value() for variable in self._variables()]
        evaluator, idle = self.objective.evaluator, not self.objective.inner_count(state)
        if not rows or (idle and not self.settings.plain):
            data = self._epoch = Epoch(state, None)
            self._run = lambda count: self.model.train_step(data)
        elif isinstance(self.model.optimizer, LevenbergMarquardt):
            data = self._epoch = Epoch(state, Batch(evaluator, rows))
            self._run = lambda count: [self.model.train_step(data) for _ in range(count)][-1]
        else:
            data = self._epoch = Epoch(state, Batch(evaluator, rows, size=0))
            block = data.batch.blocks[0]
            tensors = block.points, block.weights, block.targets
            function = self._compile(data, tensors)
            self._run = lambda count: function(tf.constant(count), *tensors)

    def _compile(self, data: Epoch, tensors: tuple[Tensor, ...]) -> Any:
        """A function that takes any number of first-order steps, and returns the last logs."""
        counts = data.batch.blocks[0].counts.numpy().tolist()

        def steps(count: Tensor, points: Tensor, weights: Tensor, targets: Tensor) -> Any:
            traced = data._replace(block=Block(points, counts, weights, targets))
            names: list[str] = []

            def step(done: Tensor, _: Tensor) -> tuple[Tensor, Tensor]:
                logs = self.model.train_step(traced)
                names[:] = logs
                values = tf.stack([tf.cast(value, "float64") for value in logs.values()])
                return done + 1, tf.pad(values, [(0, MOST_LOGS + len(counts) - len(logs))])

            start = 0, tf.zeros([MOST_LOGS + len(counts)], "float64")
            values = tf.while_loop(lambda done, _: done < count, step, start)[1]
            return dict(zip(names, tf.unstack(values), strict=False))

        model = self.model
        if model.run_eagerly:
            return steps
        trainable = tuple(map(id, model.trainable_variables))
        key = data.state.layout, tuple(counts), model.optimizer, model.jit_compile, trainable
        if key not in self.compiled:
            function = tf.function(steps, jit_compile=model.jit_compile, autograph=False)
            self.compiled[key] = function.get_concrete_function(tf.constant(1), *tensors)
        return self.compiled[key]

    def _explain_divergence(self) -> None:
        """Replay the epoch from its start, to find the first term and point that fail."""
        assert self._epoch is not None
        state, batch = self._epoch.state, Batch(self.objective.evaluator, self._epoch.batch.rows)
        self._restore()
        for _ in range(self._steps):
            now = state.layout.state()
            self.objective.check_finite(batch, batch.split(batch.values(now)))
            self._run(1)
        raise NotFiniteError("the gradient is not finite; try a lower learning rate")

    def _restore(self) -> None:
        for variable, value in zip(self._variables(), self._good, strict=False):
            variable.assign(value)

    def _fail(self, error: NotFiniteError) -> None:
        self._restore()
        self.failure, self.model.stop_training = str(error), True
        status = self.supervisor.progress.read()
        status.verdict = Verdict.NOT_FINITE
        status.checksum = checksum(self.objective.trial.layout().read())
        self.supervisor.progress.write(status)
