"""The names of Keras, TensorFlow and TFP that they do not promise to keep. Each has a test."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from tensorflow.core.function.polymorphism.function_type import sanitize_arg_name
from tensorflow.python.eager.record import could_possibly_record, record_operation, stop_recording
from tensorflow.python.saved_model.fingerprinting_utils import write_fingerprint
from tensorflow_probability.python.distributions.distribution import (
    AutoCompositeTensorDistribution,
    DiscreteDistributionMixin,
)

__all__ = [
    "AutoCompositeTensorDistribution",
    "DiscreteDistributionMixin",
    "could_possibly_record",
    "record_operation",
    "sanitize_arg_name",
    "stop_recording",
    "write_fingerprint",
]


def sublayers(layer: keras.Layer) -> list[keras.Layer]:
    """The layer itself, and every layer within it."""
    return list(layer._flatten_layers())


def moving_averages(optimizer: keras.Optimizer) -> list[tuple[keras.Variable, keras.Variable]]:
    """Each trained variable with its average under `use_ema`."""
    optimizer = getattr(optimizer, "inner_optimizer", optimizer)
    if not optimizer.use_ema:
        return []
    averages = optimizer._model_variables_moving_average
    return list(zip(optimizer._trainable_variables, averages, strict=True))


def lower_is_better[M: keras.Metric](metric: M) -> M:
    """Lets `EarlyStopping` and its like monitor the metric with no `mode`."""
    metric._direction = "down"
    return metric


def force_jit_compile(model: keras.Model, value: bool) -> None:
    """Keras's setter refuses XLA under a strategy, even where no all-reduce is compiled."""
    model._jit_compile = model._compile_config.config["jit_compile"] = value


class BuiltModel(keras.Model):
    """A model that is built from the start.

    Under a strategy, Keras would otherwise call it on a mean of the replicas' batches.
    """

    def _maybe_symbolic_build(self, iterator: object = None, data_batch: object = None) -> None:
        pass

    def _aggregate_additional_loss(self, loss: tf.Tensor) -> tf.Tensor:
        """Keras cannot add a float64 layer's penalty to its float32 loss."""
        return keras.ops.cast(keras.ops.sum(loss), keras.config.floatx())

    @property
    def resumed_epoch(self) -> int | None:
        """Where `BackupAndRestore` has `fit` begin."""
        return self._initial_epoch

    @resumed_epoch.setter
    def resumed_epoch(self, epoch: int | None) -> None:
        self._initial_epoch = epoch


def is_chain(network: keras.Layer) -> bool:
    """Whether a functional model calls each of its layers once, each on the one before."""
    if type(network).__name__ != "Functional" or len(network.operations) != len(network.layers):
        return False
    nodes = network._nodes_by_depth.values()
    return len(network.outputs) == 1 and sum(map(len, nodes)) == len(nodes) == len(network.layers)


class ResizableVariable(keras.Variable):
    """A float64 vector that takes the length of whatever is assigned to it."""

    def __init__(self, values: np.ndarray, **kwargs: Any) -> None:
        super().__init__(lambda shape, dtype: values, values.shape, "float64", **kwargs)

    def _initialize(self, value: tf.Tensor) -> None:
        self._value = tf.Variable(value, self.trainable, shape=[None], dtype="float64")

    def assign(self, value: tf.Tensor) -> tf.Tensor:
        value = tf.convert_to_tensor(value, "float64")
        if value.shape.rank == 1 and value.shape[0] is not None:
            self._shape = (value.shape[0],)
        return super().assign(value)


def resize_for(variables: Sequence[keras.Variable], values: Sequence[np.ndarray]) -> None:
    """Keras's `set_weights` compares the shapes first. Nothing changes unless all others agree."""
    pairs = list(zip(variables, values, strict=False))
    own = [pair for pair in pairs if isinstance(pair[0], ResizableVariable) and pair[1].ndim == 1]
    agreeing = sum(v.shape == a.shape and not isinstance(v, ResizableVariable) for v, a in pairs)
    for variable, value in own if len(variables) == len(values) == len(own) + agreeing else ():
        variable.assign(value)


def replace_layer(model: keras.Layer, name: str, layer: keras.Layer) -> None:
    """Keras would go on counting the weights of the one that the attribute held."""
    if hasattr(model, name):
        model._tracker.untrack(getattr(model, name))
    setattr(model, name, layer)
