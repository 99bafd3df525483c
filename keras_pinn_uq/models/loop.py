"""The glue between Keras's `fit` loop, the steps and the supervisor."""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from ..core import replicas
from ..core.arrays import Tensor
from ..core.private import moving_averages
from ..exceptions import NotFiniteError
from ..optimizers import LevenbergMarquardt
from ..residuals import Batch, State
from ..residuals.evaluator import Block
from ..training.first_order import divide, first_order_step, is_one_program, repeated
from ..training.progress import Verdict, checksum
from ..training.second_order import second_order_step
from ..training.settings import Settings
from ..training.supervisor import Supervisor
from .recipe import Recipe


class Epoch(NamedTuple):
    """What `train_step` receives as its data."""

    state: State
    batch: Any  # None if no equation is left to solve
    block: Block | None = None  # under a first-order optimizer, all rows as traced tensors


class Loop(keras.callbacks.Callback):
    """Runs first among the callbacks, so that the others see each epoch's review."""

    def __init__(self, supervisor: Supervisor) -> None:
        super().__init__()
        self.supervisor, self.objective = supervisor, supervisor.objective
        self.settings = Settings()
        self.validate: Callable[[int], Mapping[str, float]] = lambda epoch: {}
        self.running = False
        self.recipe: Recipe | None = None
        self.failure: str | None = None
        self.compiled: dict[Any, Any] = {}
        self._epoch: Epoch | None = None
        self._good: list[Tensor] = []
        self._steps = 0
        self._losses: Mapping[int, float] = {}  # after the epoch's latest second-order step
        self._settled = False  # whether they are low enough
        self._estimate = 1.0  # nothing is known before the first review
        self._run: Callable[[int], dict[str, Any]] = lambda count: {}

    def on_train_begin(self, logs: Any = None) -> None:
        self.failure, self._good = None, []
        if self.settings.plain:
            self.recipe = self.recipe or Recipe(self.objective, self.model)
            for noise in self.objective.noises:
                if noise.network is not None:
                    noise.network.gate.follow(self.model.optimizer)

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        self._epoch, self._steps, self._losses, self._settled = None, 0, {}, False

    def run_step(self, iterator: Any) -> dict[str, Any]:
        """Keras's `train_function`."""
        count = min(self.model.steps_per_execution, self.settings.steps_per_epoch - self._steps)
        try:
            with self._sharing():
                if self._epoch is None:  # only now have all other callbacks had their turn
                    self._begin()
                self._steps += count
                return self._run(count)
        except NotFiniteError as error:
            self._fail(error)
            return {"loss": np.nan}

    def train_step(self, data: Epoch) -> dict[str, Any]:
        objective = self.objective
        losses: Mapping[int, Any] = {}
        if data.block is not None and self.recipe and self.settings.plain:
            return self.recipe.step(data.state.layout, data.block)
        if data.block is not None:
            losses = first_order_step(objective, self.model, data.state.layout, data.block)
        elif data.batch is not None:
            losses = self._second_order_step(data)
        logs = {"loss": sum(losses.values(), 0.0)}
        shown = [i for i in objective.equations if i in losses]
        return logs | {f"{objective.terms[i].name}_loss": losses[i] for i in shown}

    def _second_order_step(self, data: Epoch) -> Mapping[int, float]:
        objective, optimizer = self.objective, self.model.optimizer
        status = self.supervisor.progress.read()
        if self._settled:
            optimizer.pass_step()
            return self._losses
        warming = self.supervisor.planner.warming_up(status)
        joint = warming and not any(part.inferred for part in objective.trial.parts)
        before = sum(self._losses.values()) if self._losses else np.inf
        self._losses = second_order_step(objective, optimizer, data.state, data.batch, joint)
        if status.tolerance == self.settings.tolerance:
            # Anchors cannot be met exactly, and chasing them would only roughen the network.
            total, own = (
                sum(self._losses.values()),
                sum(self._losses[i] for i in objective.equations),
            )
            self._settled = (own if total > 0.8 * before else total) < status.enough
        return self._losses

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        if not self.failure:
            with self._sharing():
                self._review(logs)
        if not self.failure:
            logs.update(self.validate(epoch))

    def join_workers(self, logs: Any = None) -> None:
        """Once every backup is restored: all go on from the latest, even a worker that has none."""
        readings = [self.objective.readings_of(index) for index in self.objective.observed]
        statement = sum(checksum(np.c_[r.points, r.values].ravel()) for r in readings)
        with self._sharing():
            stated = replicas.gathered(statement), replicas.gathered(self.model.seed)
            if not all(np.allclose(values, values[0], 1e-12, 0) for values in stated):
                raise ValueError("Every worker needs the same `seed`, and all of the readings.")
            leader = self._follow_furthest()
            first = replicas.gathered(self.model._initial_epoch or 0)[leader]
            self.model._initial_epoch = int(first)

    def _sharing(self) -> Any:
        return replicas.sharing(self.model.distribute_strategy)

    def _follow_furthest(self) -> int:
        return replicas.follow_furthest(self._variables(), self.supervisor.progress.read().epoch)

    def _review(self, logs: Any) -> None:
        try:
            if not np.isfinite(logs["loss"]):
                self._explain_divergence()
            # Under `use_ema` the averages are the answer, so a review has to judge those.
            if self.supervisor.is_review_due(self.settings, self._steps):
                self.model.optimizer.finalize_variable_values(self.model.trainable_variables)
            with self._averages_following():
                found = self.supervisor.end_epoch(self.settings, self._steps, float(logs["loss"]))
        except NotFiniteError as error:
            self._fail(error)
            return
        self._follow_furthest()  # unlike processors may round differently
        if found is not None:
            self._estimate = max(found.numerical_error.values())
        if not self.settings.plain:
            logs["estimated_error"] = self._estimate
            outer = self.objective.outer_losses(self.objective.trial.layout().state())
            logs.update({f"{name}_loss": loss for name, loss in outer.items()})
            if not self.objective.equations:
                logs["loss"] = sum(outer.values())
        if self.supervisor.progress.read().verdict != Verdict.UNFINISHED:
            self.model.stop_training = True

    def _variables(self) -> list[Any]:
        return [*self.model.variables, *self.model.optimizer.variables]

    @contextlib.contextmanager
    def _averages_following(self) -> Iterator[None]:
        """A move that is not the optimizer's own moves its averages as much."""
        pairs = moving_averages(self.model.optimizer)
        before = [variable.numpy() for variable, _ in pairs]
        yield
        for (variable, average), old in zip(pairs, before, strict=True):
            average.assign(average.numpy() + (variable.numpy() - old))

    def _begin(self) -> None:
        with self._averages_following():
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
        model, strategy = self.model, self.model.distribute_strategy
        counts = data.batch.blocks[0].counts.numpy().tolist()
        steps = repeated(
            lambda block: model.train_step(data._replace(block=block)), counts, strategy
        )
        if model.run_eagerly:
            return steps
        trainable = tuple(map(id, model.trainable_variables))
        key = data.state.layout, tuple(counts), model.optimizer, model.jit_compile, trainable
        if key not in self.compiled:
            division = divide(self.objective, data.state.layout, sum(counts))
            whole = model.jit_compile and is_one_program(division, strategy)
            function = tf.function(steps, jit_compile=whole, autograph=False)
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
