"""Freezing that acts within a step that is traced already, where `trainable` is ignored."""

from collections.abc import Callable, Sequence

import keras
import numpy as np
import tensorflow as tf

from ..core.arrays import Array, Tensor
from ..core.private import could_possibly_record


class Gate:
    """While it is shut, the guarded variables get no gradient, and no optimizer moves them.

    Its own state is in plain TensorFlow variables, which `set_weights` does not reach.
    """

    def __init__(self) -> None:
        self._shut = _local(np.zeros(()))
        # For Adam's first and second moments: the decay rate, the weight of all steps so far, and
        # the weight of those taken while shut.
        self._decays, self._seen, self._missed = (_local(np.zeros(2)) for _ in range(3))
        self._held: list[tuple[keras.Variable, tf.Variable]] = []

    @property
    def shut(self) -> bool:
        return bool(self._shut.numpy())

    @shut.setter
    def shut(self, value: bool) -> None:
        self._hold()
        self._shut.assign(np.float64(value))

    @property
    def missed(self) -> Array:
        return self._missed.numpy()

    @missed.setter
    def missed(self, value: Array) -> None:
        self._missed.assign(np.asarray(value, float))

    def guard(self, variables: Sequence[keras.Variable]) -> None:
        for variable in variables:
            held = _local(np.zeros(variable.shape, variable.dtype))
            variable.constraint = _Limit(self, held, variable.constraint, first=not self._held)
            if variable.regularizer is not None:
                variable.regularizer = _Gated(self, variable.regularizer)
            self._held.append((variable, held))
        if tf.executing_eagerly():
            self._hold()

    def read(self) -> list[Tensor]:
        """The guarded variables, for a forward pass."""
        values = [
            tf.convert_to_tensor(variable.value, variable.dtype) for variable, _ in self._held
        ]
        if not could_possibly_record():
            return values
        self._hold()  # a step may follow
        return [tf.where(self._shut > 0, tf.stop_gradient(value), value) for value in values]

    def follow(self, optimizer: keras.Optimizer) -> None:
        """Allow for this optimizer's running moments, if it is of Adam's kind."""
        optimizer = getattr(optimizer, "inner_optimizer", optimizer)
        adam = isinstance(optimizer, keras.optimizers.Adam | keras.optimizers.Nadam)
        decays = np.array([optimizer.beta_1, optimizer.beta_2] if adam else [0, 0], float)
        seen = 1 - decays ** int(np.asarray(optimizer.iterations))
        self._decays.assign(decays)
        self._seen.assign(seen)
        self.missed = np.minimum(self.missed, seen)

    def count_step(self) -> None:
        for total, weight in ((self._seen, 1), (self._missed, self._shut)):
            total.assign(self._decays * total + (1 - self._decays) * weight)

    def share(self) -> Tensor:
        """Of the optimizer's update, the part to keep.

        Adam takes the zero gradients for small ones, and would overshoot up to 6.5 times on
        release. This is the bias correction for the steps that did have gradients.
        """
        first, second = tf.unstack(1 - tf.math.divide_no_nan(self._missed, self._seen))
        return (1 - self._shut) * tf.math.divide_no_nan(tf.sqrt(tf.abs(second)), first)

    def _hold(self) -> None:
        for variable, held in self._held:
            held.assign(variable.value)


class _Limit(keras.constraints.Constraint):
    """Momentum and weight decay move a weight that has no gradient; this takes that back."""

    def __init__(
        self, gate: Gate, held: tf.Variable, inner: Callable[[Tensor], Tensor] | None, first: bool
    ) -> None:
        self.gate, self.held, self.inner, self.first = gate, held, inner, first

    def __call__(self, weights: Tensor) -> Tensor:
        if self.first:
            self.gate.count_step()
        share = tf.cast(self.gate.share(), self.held.dtype)
        moved = tf.where(share == 1, weights, self.held + share * (weights - self.held))
        return tf.where(share == 0, self.held, self.inner(moved) if self.inner else moved)


class _Gated(keras.regularizers.Regularizer):
    def __init__(self, gate: Gate, inner: Callable[[Tensor], Tensor]) -> None:
        self.gate, self.inner = gate, inner

    def __call__(self, weights: Tensor) -> Tensor:
        penalty = tf.convert_to_tensor(self.inner(weights))
        return penalty * tf.cast(1 - self.gate._shut, penalty.dtype)


def _local(value: Array) -> tf.Variable:
    """Under a strategy each replica keeps its own, so that a step can assign to it."""
    with tf.init_scope():
        return tf.Variable(
            value,
            trainable=False,
            synchronization=tf.VariableSynchronization.ON_READ,
            aggregation=tf.VariableAggregation.ONLY_FIRST_REPLICA,
        )
