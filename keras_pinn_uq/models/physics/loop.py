"""`fit`, `evaluate` and `predict` as in Keras, but with less time spent between the steps."""

import inspect
import math
from collections.abc import Callable, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from ...callbacks import FreezeSchedule
from ...core import stepping
from ...core.arrays import Array, Config, Points, Tensor
from ...core.private import BuiltModel
from ...core.stepping import Logs, Steps, endless_dataset
from ...domains import Domain
from . import feeding

BATCH_SIZE = 32  # Keras's default
STEPS_WITHOUT_DATA = 100  # in an epoch


class FastLoop(BuiltModel):
    """A step of a small network takes less time than Keras spends around it."""

    domain: Domain
    seed: int
    steps_taken: keras.Variable
    precision: str
    steps_per_execution: int
    one_program = True  # False if the step compiles its own parts
    steps_per_call = 1

    def compile(self, *args: object, **kwargs: Any) -> None:
        given = _arguments(keras.Model.compile, args, kwargs)
        self.xla_if_possible = given["jit_compile"] == "auto"
        if self.xla_if_possible:  # to Keras that means none on a CPU, at several times the cost
            alone = self.distribute_strategy.num_replicas_in_sync == 1
            given["jit_compile"] = alone and not given["run_eagerly"]
        self.requested = lambda: given
        with self.distribute_strategy.scope():
            super().compile(**given)

    def get_compile_config(self) -> Config:
        config = super().get_compile_config()
        return config | {"jit_compile": "auto"} if config and self.xla_if_possible else config

    def fit(self, *args: object, **kwargs: Any) -> keras.callbacks.History:
        """As in Keras. With no `x`, an epoch is 100 steps on the residuals alone."""
        given = _arguments(keras.Model.fit, args, kwargs)
        x, y, weights = given["x"], given["y"], given["sample_weight"]
        if x is None:
            given["x"] = endless_dataset(self.distribute_strategy)
            given["steps_per_epoch"] = given["steps_per_epoch"] or STEPS_WITHOUT_DATA
            given["shuffle"] = False
        elif feeding.are_arrays(x, y, weights):
            self._feed(given, feeding.as_columns(self, x, y, weights))
        steps = given["steps_per_epoch"]
        if steps is None and isinstance(x, tf.data.Dataset):
            steps = int(x.cardinality())
        callbacks, together = keras.tree.flatten(given["callbacks"] or []), self.steps_per_execution
        stepping.minimise_monitored(callbacks)
        self.steps_per_call = together
        fixed = together != 1 or any(map(stepping.watches_batches, callbacks))
        if not fixed and (steps or 0) > 0:
            counts = range(1, stepping.MOST_STEPS_PER_CALL + 1)
            self.steps_per_call = max(count for count in counts if steps % count == 0)

        def restore(logs: object = None) -> None:  # Keras has read it by then, for training only
            self.steps_per_execution = together

        first = keras.callbacks.LambdaCallback(on_train_begin=restore)
        given["callbacks"] = [first, FreezeSchedule(), *callbacks]
        self.steps_per_execution = self.steps_per_call
        try:
            return super().fit(**given)
        finally:
            restore()
            self.steps_per_call = 1

    def _feed(self, given: Config, columns: list[np.ndarray]) -> None:
        """Keras would round arrays to `floatx`, and take 40 ms to start each epoch on them."""
        size = given["batch_size"] or BATCH_SIZE
        split, held_out = given["validation_split"], given["validation_data"]
        if split and held_out is None:
            kept = math.floor(len(columns[0]) * (1 - split))
            if not 0 < kept < len(columns[0]):
                raise ValueError(f"{len(columns[0])} rows are too few for a split of {split}.")
            held_out, columns = [c[kept:] for c in columns], [c[:kept] for c in columns]
        if isinstance(held_out, list | tuple) and feeding.are_arrays(*held_out):
            others = feeding.as_columns(self, *held_out)
            given["validation_data"] = self._once(others, given["validation_batch_size"] or size)
        # Steps that end no epoch evenly go on through the data, as they do for a dataset.
        given["steps_per_epoch"] = given["steps_per_epoch"] or math.ceil(len(columns[0]) / size)
        seed = self.seed if given["shuffle"] else None
        given["x"] = feeding.batches(columns, size, seed, self.steps_taken)
        given |= {"y": None, "sample_weight": None}
        given |= {"batch_size": None, "validation_split": 0.0, "shuffle": False}

    def _once(self, columns: list[np.ndarray], size: int) -> tf.data.Dataset:
        count = math.ceil(len(columns[0]) / size)
        counted = tf.data.experimental.assert_cardinality(count)
        return feeding.batches(columns, size).take(count).apply(counted)

    def evaluate(self, *args: object, **kwargs: Any) -> float | list[float] | dict[str, float]:
        """As in Keras. With no `x`, the residual losses alone."""
        given = _arguments(keras.Model.evaluate, args, kwargs)
        x, y, weights = given["x"], given["y"], given["sample_weight"]
        if x is None:
            given |= {"x": endless_dataset(self.distribute_strategy), "steps": 1}
        elif feeding.are_arrays(x, y, weights) and not given["kwargs"]:
            columns = feeding.as_columns(self, x, y, weights)
            dataset = self._once(columns, given["batch_size"] or BATCH_SIZE)
            given |= {"x": dataset, "y": None, "sample_weight": None, "batch_size": None}
        return super().evaluate(**given.pop("kwargs"), **given)

    def predict(
        self,
        x: Points | tf.data.Dataset,
        batch_size: int | None = None,
        *args: object,
        **kwargs: Any,
    ) -> Array:
        """The network's whole output, as in Keras."""
        if feeding.are_arrays(x):
            inputs = feeding.as_inputs(x, self.domain).astype(self.precision)
            x, batch_size = self._once([inputs], batch_size or 32 * BATCH_SIZE), None
        return super().predict(x, batch_size, *args, **kwargs)

    def make_train_function(self, force: bool = False) -> None:
        if self.train_function is None or force:
            if not self.optimizer.built:
                with self.distribute_strategy.scope():
                    self.optimizer.build(self.trainable_variables)
            count = lambda: self.steps_per_call  # noqa: E731
            self.train_function: Steps | None = Steps(self, self.train_step, count, self._xla())

    def make_test_function(self, force: bool = False) -> None:
        if self.test_function is None or force:
            count = lambda: self.steps_per_execution  # noqa: E731
            self.test_function: Steps | None = Steps(self, self.test_step, count, self._xla())

    def _xla(self) -> bool | None:
        if not (self.jit_compile and self.one_program):
            return False
        return None if self.xla_if_possible else True

    def unpack(self, data: Any) -> tuple[Tensor, Tensor, Tensor]:
        """A batch as inputs, targets and sample weights; all are None in a fit with no data."""
        if data is None or (tf.is_tensor(data) and data.shape.rank == 0):
            return None, None, None
        return keras.utils.unpack_x_y_sample_weight(data)

    def log(self, loss: Tensor, x: Tensor, y: Tensor, y_pred: Tensor, weights: Tensor) -> Logs:
        """Update the metrics with a step's results, and return their values."""
        size = 1 if x is None else tf.shape(keras.tree.flatten(x)[0])[0]
        tracker = next(metric for metric in self.metrics if metric.name == "loss")
        tracker.update_state(loss * self.distribute_strategy.num_replicas_in_sync, size)
        if y is None:
            return self.get_metrics_result()
        return self.compute_metrics(x, y, y_pred, weights)


def _arguments(method: Callable[..., object], args: Sequence[object], kwargs: Config) -> Config:
    """By name, with Keras's defaults."""
    bound = inspect.signature(method).bind(None, *args, **kwargs)
    bound.apply_defaults()
    return dict(list(bound.arguments.items())[1:])
