"""A Keras model whose loss includes the residuals of differential equations."""

import os
import random
from collections.abc import Mapping, Sequence
from typing import Any

import keras
import tensorflow as tf
import tensorflow_probability as tfp

from ...core.arrays import (
    Coefficient,
    Config,
    Points,
    Tensor,
    as_coefficient,
    coefficient_as,
    naming,
)
from ...core.private import sublayers
from ...core.stepping import Batch, Logs
from ...derivatives.network import weights_dtype
from ...derivatives.residual import ResidualFunction
from ...domains import Domain
from ...expressions import evaluate, name_of, symbol
from ...losses import check_loss
from ...problem import Residual, Unknown
from . import checks, saving
from .feeding import as_inputs
from .loop import FastLoop
from .residuals import Group, as_residuals, collocations, make_groups


@keras.saving.register_keras_serializable("keras_pinn_uq")
class PhysicsModel(FastLoop):
    """Adds the residuals of differential equations to an ordinary supervised loss.

    Everything else is Keras's. A subclass may override `train_step`, `compute_loss` or
    `residual_losses`.

    Args:
        network: takes `(N, d)` points, in the domain's order and your units. Its first columns
            are the fields' means.
        domain: where the residuals are taken.
        residuals: name to a function `(at, fields, tape)`, or to a `Residual` with a region.
        fields: the names of the network's first columns.
        points: how many fresh points each step draws, or an array of fixed ones; or a mapping
            from term to either.
        seed: fixes the points, and the order of the batches.
        unknowns: name to `Unknown`, for scalars that are trained and passed among the fields.

    Example:
        >>> def decay(at, fields, tape):
        ...     return tape.gradient(fields["u"], at["t"]) + fields["k"] * fields["u"]
        >>> model = pq.PhysicsModel(
        ...     pq.layers.MLP([16], seed=0), pq.Box({"t": (0, 1)}), {"decay": decay},
        ...     fields=["u"], points=50, seed=0, unknowns={"k": pq.Unknown(1, lower=0)},
        ... )
        >>> model.compile(keras.optimizers.Adam(1e-2), loss="mse")
        >>> t = np.linspace(0, 1, 20)
        >>> history = model.fit(t, np.exp(-2 * t), epochs=1000, verbose=0)  # doctest: +SKIP
        >>> list(model.parameters())  # the fit takes k to about 2
        ['k']
    """

    def __init__(
        self,
        network: keras.Layer,
        domain: Domain,
        residuals: Mapping[str, ResidualFunction | Residual],
        fields: Sequence[str] = ("u",),
        points: int | Points | Mapping[str, int | Points] = 1000,
        seed: int | None = None,
        unknowns: Mapping[str, Unknown] | None = None,
        **kwargs: Any,
    ) -> None:
        fields = (fields,) if isinstance(fields, str) else tuple(map(name_of, fields))
        unknowns = {name_of(key): unknown for key, unknown in (unknowns or {}).items()}
        width = checks.check_statement(network, domain, fields, unknowns)
        policies = [layer.dtype_policy.name for layer in sublayers(network)]
        kwargs.setdefault("dtype", "mixed_float16" if "mixed_float16" in policies else None)
        super().__init__(**kwargs | {"autocast": False})
        self.network, self.domain, self.fields, self.width = network, domain, fields, width
        self.precision = weights_dtype(network)
        self.seed = random.getrandbits(31) if seed is None else int(seed)
        terms = as_residuals(residuals, domain)
        self.physics = saving.Physics(terms, checks.points_by_term(points, terms), unknowns)
        self.physics.collocations = collocations(terms, self.physics.points, self.seed)
        self.residual_layers = [
            term.function for term in terms.values() if isinstance(term.function, keras.Layer)
        ]
        self.unconstrained = [
            self.add_weight(shape=(), initializer="zeros", dtype=self.precision, autocast=False)
            for _ in unknowns
        ]
        self.steps_taken = self.add_weight(
            shape=(),
            initializer="zeros",
            dtype="int64",
            trainable=False,
            aggregation="only_first_replica",
        )
        self.term_trackers = [keras.metrics.Mean(dtype=self.precision) for _ in terms]
        for tracker, name in zip(self.term_trackers, terms, strict=True):
            tracker.name = f"{name}_loss"  # the constructor refuses some characters
        self.built = True

    def call(self, inputs: Tensor, training: bool = False) -> Tensor:
        """The network's whole output."""
        if isinstance(inputs, Mapping):
            inputs = tf.stack([tf.reshape(inputs[name], [-1]) for name in self.domain.axes], 1)
        inputs = inputs[:, None] if len(inputs.shape) == 1 else inputs
        return self.network(inputs, training=training)

    def compile(
        self,
        *args: object,
        residual_loss: checks.LossLike | Mapping[str, checks.LossLike] = None,
        residual_weight: Coefficient | Mapping[str, Coefficient] = 1.0,
        **kwargs: Any,
    ) -> None:
        """As in Keras, but with XLA by default, on a CPU too.

        Args:
            residual_loss: the mean square by default. One of `pq.losses` sees the network's output
                with the residual in the mean's place; any other sees the residual. Targets are 0.
            residual_weight: a number, or a `keras.Variable` that a callback may change.
                Each of the two may be a mapping by term.
        """
        physics = self.physics
        losses = checks.by_term(residual_loss, physics.terms, None, "residual_loss")
        physics.losses = {n: checks.as_loss(loss, n, self) for n, loss in losses.items()}
        weights = checks.by_term(residual_weight, physics.terms, 1.0, "residual_weight")
        physics.weights = {n: as_coefficient(w, f"The weight of '{n}'") for n, w in weights.items()}
        physics.groups = None
        replicas = self.distribute_strategy.num_replicas_in_sync
        self.one_program = all(group.division(replicas) == (1, 1) for group in self.groups())
        super().compile(*args, **kwargs)
        checks.check_scores(self)

    def train_step(self, data: Batch) -> Logs:
        x, y, sample_weight = self.unpack(data)
        with tf.GradientTape() as tape:
            y_pred = None if x is None else self(x, training=True)
            loss = self.compute_loss(x, y, y_pred, sample_weight, training=True)
            scaled = self.optimizer.scale_loss(loss)
        variables = self.trainable_variables
        self.optimizer.apply(tape.gradient(scaled, variables), variables)
        return self.log(loss, x, y, y_pred, sample_weight)

    def test_step(self, data: Batch) -> Logs:
        x, y, sample_weight = self.unpack(data)
        y_pred = None if x is None else self(x, training=False)
        loss = self.compute_loss(x, y, y_pred, sample_weight, training=False)
        return self.log(loss, x, y, y_pred, sample_weight)

    def compute_loss(
        self,
        x: Tensor | None = None,
        y: Tensor | None = None,
        y_pred: Tensor | None = None,
        sample_weight: Tensor | None = None,
        training: bool = True,
    ) -> Tensor:
        """The batch's loss and the regularisers, as in Keras, plus the weighted residual losses."""
        if (y is None) != (self.loss is None) and x is not None:
            raise ValueError("Targets and a `loss` in `compile` go together: one is missing.")
        if y is None:
            parts = [tf.reduce_sum(penalty) for penalty in self.losses]
        else:
            parts = [super().compute_loss(x, y, y_pred, sample_weight, training)]
        losses, replicas = self.residual_losses(training), self.distribute_strategy
        for tracker, name in zip(self.term_trackers, self.physics.terms, strict=True):
            tracker.update_state(losses[name])
        for name, loss in losses.items():
            weight = coefficient_as(self.physics.weights.get(name, 1), loss.dtype)
            parts.append(weight * loss / replicas.num_replicas_in_sync)
        return tf.add_n([tf.cast(part, self.precision) for part in parts])

    def residual_losses(self, training: bool = False) -> dict[str, Tensor]:
        """Each term's loss, unweighted: on fresh points in training, otherwise on fixed ones."""
        step = self.steps_taken + 1 if training else tf.constant(0, "int64")
        replica = getattr(tf.distribute.get_replica_context(), "replica_id_in_sync_group", 0)
        losses: dict[str, Tensor] = {}
        apart = self.compiled and self.jit_compile and not self.run_eagerly
        for index, group in enumerate(self.groups()):
            stream = self.seed + 2**32 * (index + 2**16 * tf.cast(replica, "int64"))
            key, variables = tf.stack([stream, step]), self.trainable_variables
            own = self.parameter_tensors, self.physics.losses, variables, training, apart
            losses |= group.losses(key, *own)
        if training:
            self.steps_taken.assign(step)
        return losses

    def groups(self) -> list[Group]:
        # Not in the constructor, since a subclass's functions may read layers that it adds later.
        if self.physics.groups is None:
            self.physics.groups = make_groups(self, self.physics.terms, self.physics.collocations)
        return self.physics.groups

    def parameter_tensors(self) -> dict[str, Tensor]:
        """Each unknown as a scalar that a tape can follow."""
        free, found = symbol("free"), {}
        for name, variable in zip(self.physics.unknowns, self.unconstrained, strict=True):
            expression = self.physics.unknowns[name].expression(free)
            found[name] = evaluate(expression, {free: tf.identity(variable)}, self.precision)
        return found

    def parameters(self) -> dict[str, float]:
        """Each unknown's present value, by name."""
        return {name: float(value) for name, value in self.parameter_tensors().items()}

    def distribution(self, inputs: Points) -> tfp.distributions.Distribution:
        """The law of a new target, as the compiled loss reads it from the network's output.

        Returns:
            A TFP distribution of batch shape `(N, fields)`, differentiable in tensor inputs.
        """
        with naming("The model's compiled `loss`"):
            loss = check_loss(self.loss)
        if not any(map(tf.is_tensor, keras.tree.flatten(inputs))):
            inputs = tf.constant(as_inputs(inputs, self.domain), self.precision)
        return loss.distribution(self(inputs))

    def export(
        self, filepath: str | os.PathLike[str], format: str = "tf_saved_model", **kwargs: Any
    ) -> None:
        """As in Keras. A SavedModel also has the endpoints `parameters` and `predictive`."""
        kwargs.setdefault("input_signature", None)
        spec = tf.TensorSpec([None, self.domain.dimension], self.precision, "inputs")
        if format == "tf_saved_model" and kwargs.keys() <= {"input_signature", "verbose"}:
            saving.export(self, filepath, kwargs["input_signature"] or [spec])
        else:
            kwargs["input_signature"] = kwargs["input_signature"] or [spec]
            super().export(filepath, format, **kwargs)

    def get_config(self) -> Config:
        return {"name": self.name, "trainable": self.trainable} | saving.to_config(self)

    @classmethod
    def from_config(cls, config: Config) -> PhysicsModel:
        return cls(**saving.from_config(config))

    def get_compile_config(self) -> Config:
        config = super().get_compile_config()
        return config and config | saving.terms_to_config(self.physics)

    def compile_from_config(self, config: Config) -> None:
        self.compile(**saving.compile_arguments(config))
        self.optimizer.build(self.trainable_variables)
