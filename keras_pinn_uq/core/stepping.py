"""Keras's loop with little between its steps: many to one call, on a lean dataset."""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence

import keras
import tensorflow as tf

from .arrays import Tensor
from .graphs import trace

type Logs = dict[str, Tensor]
type Batch = Tensor | Sequence[Batch] | Mapping[str, Batch] | None

MOST_STEPS_PER_CALL = 128
STACKED_NUMBERS = 2**18  # in the batches that one program loops over


def lean(dataset: tf.data.Dataset) -> tf.data.Dataset:
    options = tf.data.Options()
    options.autotune.enabled = False  # its thread would hold back the return of `fit` for seconds
    options.experimental_optimization.apply_default_optimizations = False
    options.experimental_distribute.auto_shard_policy = tf.data.experimental.AutoShardPolicy.DATA
    return dataset.with_options(options)


def endless_dataset(strategy: tf.distribute.Strategy) -> tf.distribute.DistributedDataset:
    """For a fit with no batches: Keras's loop needs something to iterate over."""
    dataset = lean(tf.data.Dataset.from_tensors(0.0).repeat())
    return strategy.distribute_datasets_from_function(lambda context: dataset)


def watches_batches(callback: keras.callbacks.Callback) -> bool:
    """Whether a callback has to run between steps, which rules out many in one call."""
    hooks = ("on_batch_begin", "on_batch_end", "on_train_batch_begin", "on_train_batch_end")
    base = keras.callbacks.Callback
    if isinstance(callback, keras.callbacks.ModelCheckpoint | keras.callbacks.BackupAndRestore):
        return callback.save_freq != "epoch"
    return any(
        getattr(getattr(callback, hook), "__func__", None) is not getattr(base, hook)
        for hook in hooks
    )


def minimise_monitored(callbacks: Sequence[keras.callbacks.Callback]) -> None:
    """Keras knows which way is better for its own logs only."""
    for callback in callbacks:
        ours = str(getattr(callback, "monitor", "")).endswith(("_loss", "estimated_error"))
        if ours and getattr(callback, "mode", None) == "auto":
            callback.mode = "min"


class Steps:
    """A model's `train_function` or `test_function`, which takes `count()` steps at each call.

    Batches of one shape are stacked, and one XLA program loops over them: a call for each would
    double the time of a small step. Unlike Keras's own function, it is not traced again for another
    count, and it works on several workers. If `compiled` is None, XLA is used unless it refuses.
    """

    def __init__(
        self,
        model: keras.Model,
        step: Callable[[Batch], Logs],
        count: Callable[[], int],
        compiled: bool | None,
    ) -> None:
        self.model, self.step, self.count, self.compiled = model, step, count, compiled
        self._traces: dict[str, Callable[[list[Batch], int], Logs]] = {}

    def __call__(self, iterator: Iterator[Batch]) -> Logs:
        batches, logs = itertools.islice(iterator, self.count()), None
        spec = getattr(iterator, "element_spec", None)
        for shapes, alike in itertools.groupby(batches, _shapes):
            for run in itertools.batched(alike, _room(shapes), strict=False):
                logs = self._run(list(run), spec, _room(shapes))
        if logs is None:
            raise StopIteration
        return logs

    def _run(self, batches: list[Batch], spec: object, room: int) -> Logs:
        if self.model.run_eagerly:
            return [self._on_replicas(batch) for batch in batches][-1]
        spec = spec or tf.nest.map_structure(tf.type_spec_from_value, batches[0])
        if (key := repr(spec)) not in self._traces:
            self._traces[key] = self._trace(spec)
        try:
            return self._traces[key](batches, room)
        except tf.errors.InvalidArgumentError as error:
            if self.compiled is not None or "XLA" not in error.message:
                raise
            self.compiled, self._traces = False, {}
            return self._run(batches, spec, room)

    def _on_replicas(self, data: Batch) -> Logs:
        strategy = self.model.distribute_strategy
        return strategy.experimental_local_results(strategy.run(self.step, (data,)))[0]

    def _trace(self, spec: object) -> Callable[[list[Batch], int], Logs]:
        specs, compiled = tf.nest.flatten(spec), self.compiled is not False
        alone = self.model.distribute_strategy.num_replicas_in_sync == 1
        stacked = compiled and alone and all(type(each) is tf.TensorSpec for each in specs)
        one = tf.function(self._on_replicas, jit_compile=compiled and not stacked, autograph=False)
        one = one.get_concrete_function(spec)
        if not stacked:
            return lambda batches, room: [one(batch) for batch in batches][-1]

        def over(count: Tensor, *stacks: Tensor) -> Logs:
            def step(done: Tensor, _: Logs) -> tuple[Tensor, Logs]:
                return done + 1, one(tf.nest.pack_sequence_as(spec, [s[done] for s in stacks]))

            logs = tf.nest.map_structure(
                lambda t: tf.zeros(t.shape, t.dtype), one.structured_outputs
            )
            return tf.while_loop(lambda done, _: done < count, step, (0, logs))[1]

        stacks = [tf.TensorSpec([None, *each.shape], each.dtype) for each in specs]
        program = trace(over, [tf.TensorSpec([], "int32"), *stacks], compiled=True)

        def run(batches: list[Batch], room: int) -> Logs:
            # Padded, so that another count compiles nothing.
            columns = zip(*map(tf.nest.flatten, batches), strict=True)
            padded = (
                tf.stack([*column, *column[-1:] * (room - len(column))]) for column in columns
            )
            return program(tf.constant(len(batches)), *padded)

        return run


def _shapes(batch: Batch) -> list[tf.TensorShape | None]:
    return [part.shape if isinstance(part, tf.Tensor) else None for part in tf.nest.flatten(batch)]


def _room(shapes: list[tf.TensorShape | None]) -> int:
    """How many such batches one program loops over."""
    size = sum(STACKED_NUMBERS if shape is None else shape.num_elements() for shape in shapes)
    return min(max(STACKED_NUMBERS // (size + 1), 1), MOST_STEPS_PER_CALL)
