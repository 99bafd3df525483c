"""One term's noise within one model: its likelihood, and the network for its scale."""

import copy
import dataclasses
import functools
from collections.abc import Callable, Sequence

import keras
import numpy as np
import tensorflow as tf

from ..core.arrays import Array, Tensor, naming, rms
from ..core.curvature import DenseLinearization
from ..core.graphs import graph
from ..derivatives import Representation, adapt
from ..derivatives.dense import last_layer
from ..derivatives.representation import Jets
from ..expressions import evaluate
from ..layers.sigma import SigmaNetwork
from ..likelihoods import Evidential, Gaussian, Likelihood, likelihood_of
from ..optimizers import LevenbergMarquardt
from ..problem.problem import Term
from ..residuals import Trial

TRAINING_POINTS = 512


def with_own_network(term: Term) -> Term:
    """Its `SigmaNetwork` is a copy if another term or model, which must not change, has it."""
    likelihood = term.likelihood
    if not isinstance(likelihood, Likelihood) or (network := likelihood.network) is None:
        return term
    if network.claimed:
        config, kept = network.get_config() | {"name": None}, _is_held(network) and network.built
        own = SigmaNetwork.from_config(config if kept else config | {"seed": None, "axes": None})
        if kept:
            own.build((None, network.body.dense[0].kernel.shape[0]))
            own.set_weights(network.get_weights())
            own.freeze()
        likelihood = copy.copy(likelihood)
        likelihood.network = network = own
    network.claimed = True
    return dataclasses.replace(term, likelihood=likelihood)


def make_noises(terms: Sequence[Term], trial: Trial, seed: int) -> list[Noise]:
    """A field's evidential head describes one term: readings if it has any."""
    noises, taken = [Noise(term, trial, seed + i) for i, term in enumerate(terms)], set()
    for _, noise in sorted(zip(terms, noises, strict=True), key=lambda p: p[0].readings is None):
        if noise.head_field in taken and not noise.likelihood.objective:
            noise.head_field = None
        taken.add(noise.head_field)
    return noises


def _is_held(network: SigmaNetwork) -> bool:
    return network.held_by_user or not network.trainable


class Noise:
    def __init__(self, term: Term, trial: Trial, seed: int) -> None:
        self.trial, self.domain = trial, trial.domain
        with naming(f"Term '{term.name}'"):
            self.likelihood = likelihood_of(term.likelihood)
            self.head_field = self._find_head(term)
            network = self.likelihood.network
            # The published constant scale is trained like a network: one that sees no input.
            published = isinstance(self.likelihood, Gaussian) and self.likelihood.objective
            self.constant = bool(network is None and published)
            self.network = SigmaNetwork(hidden=()) if self.constant else network
            if self.network is not None:
                self._build(self.network, seed)

    def _build(self, network: SigmaNetwork, seed: int) -> None:
        if not network.built:
            network.body.seed = seed if network.body.seed is None else network.body.seed
            network.axes = None if self.constant else list(self.domain.axes.values())
            network.build((None, self.domain.dimension))
        found = network.body.dense[0].kernel.shape[0], network.units
        if found != (self.domain.dimension, 1):
            raise ValueError(
                f"its SigmaNetwork must map the coordinates {list(self.domain.axes)} to one scale, "
                f"but it has {found[0]} inputs and {found[1]} `units`."
            )

    @property
    def evidential(self) -> bool:
        return isinstance(self.likelihood, Evidential)

    @property
    def known(self) -> bool:
        """Whether the scale is used as it stands, and not up to a learned multiple."""
        network = self.network
        if network is None:
            return self.likelihood.known_scale is not None
        trained = network.axes is None or network.unit.numpy() != 1
        return self.likelihood.objective is not None or (_is_held(network) and trained)

    def _find_head(self, term: Term) -> str | None:
        """The first field of an evidential term that has evidential outputs."""
        if not self.evidential:
            return None
        for atom in (atom for atom in term.formula.atoms if atom.name in self.trial.part_of):
            part = self.trial.parts[self.trial.part_of[atom.name]]
            if part.outputs > len(part.fields):
                return atom.name
        if self.likelihood.objective:
            raise ValueError(
                f"the objective '{self.likelihood.objective}' needs a network that ends in "
                "layers.NormalInverseGamma."
            )
        return None

    @property
    def head_layer(self) -> keras.layers.Dense:
        part = self.trial.parts[self.trial.part_of[self.head_field or ""]]
        return last_layer(part.network).dense[0]

    @property
    def head_columns(self) -> slice:
        """Those of gamma, nu, alpha and beta in the head's output."""
        part = self.trial.parts[self.trial.part_of[self.head_field or ""]]
        return slice(part.fields.index(self.head_field or ""), None, len(part.fields))

    def head(self, points: Tensor, weights: Array | None = None) -> Tensor:
        """`(N, 4)` from the solution's own network; or with other `weights`, the bias last."""
        part = self.trial.parts[self.trial.part_of[self.head_field or ""]]
        known = self.trial.coordinates(tf.unstack(points, self.domain.dimension, axis=1))
        inputs = tf.stack([evaluate(f, known) + 0 * points[:, 0] for f in part.features], 1)
        if weights is None:
            return tf.cast(part.network(inputs), "float64")[:, self.head_columns]
        layer, every_field = self.head_layer, weights.repeat(len(part.fields), 1)
        with keras.StatelessScope(
            [(layer.kernel, every_field[:-1]), (layer.bias, every_field[-1])]
        ):
            return self.head(points)

    def loss(self, misfit: Tensor, points: Tensor) -> Tensor:
        """The term's share of a plain sum of losses."""
        if not self.likelihood.objective:
            return tf.reduce_mean(tf.square(misfit))
        law = self.head(points) if self.head_field else self.shape(points)
        return self.likelihood.loss(misfit, law)

    def assign_head(self, weights: Array) -> None:
        layer = self.head_layer
        for variable, values in ((layer.kernel, weights[:-1]), (layer.bias, weights[-1])):
            whole = variable.numpy()
            whole[..., self.head_columns] = values
            variable.assign(whole if layer.trainable else variable)

    def shape(self, points: Tensor, weights: Array | None = None) -> Tensor:
        """The network's scale at `(N, d)` points, or ones; or that for `weights` from `fitted`."""
        points = tf.convert_to_tensor(points, "float64")
        if self.network is None:
            return tf.ones_like(points[:, 0])
        if weights is None:
            return tf.cast(self.network(0 * points if self.constant else points)[:, 0], "float64")
        inputs = tf.transpose(self.domain.to_unit(points))
        return weights[-1] * self.network.positive(self._exponent(weights[:-1], inputs))

    @functools.cached_property
    def _body(self) -> Representation:
        assert self.network is not None
        return adapt(self.network.body, self.network.body.variable_dtype)

    def _forward(self, weights: Tensor, inputs: Tensor) -> Jets:
        weights, inputs = (tf.cast(tensor, self._body.dtype) for tensor in (weights, inputs[None]))
        return self._body.forward(weights, inputs, ((),), False)

    def _exponent(self, weights: Tensor, inputs: Tensor) -> Tensor:
        return tf.cast(self._forward(weights, inputs).jets[0, 0], "float64")

    @functools.cached_property
    def _graphs(self) -> tuple[Callable[..., Tensor], Callable[..., Tensor]]:
        def jacobian(weights: Tensor, inputs: Tensor) -> Tensor:
            found = self._forward(weights, inputs)
            return tf.cast(tf.concat(found.gradients(tf.ones_like(found.jets)), 0), "float64")

        return graph(self._exponent), graph(jacobian)

    def fitted(
        self, unit_points: Array, log_scales: Array, within: float, start: Array | None = None
    ) -> Array:
        """The weights, and lastly the unit, that fit values of log sigma by least squares."""
        assert self.network is not None
        inputs, centre = tf.constant(unit_points.T), log_scales.mean()
        targets = np.log(np.maximum(np.exp(log_scales - centre) - self.network.floor, 1e-3))
        weights = tf.cast(self._body.read() if start is None else start, "float64")
        (values, jacobian), optimizer = self._graphs, LevenbergMarquardt(1e-1)

        def misfit(step: Tensor) -> Tensor:
            return values(weights + step, inputs) - targets

        def block(_: int) -> tuple[Tensor, Tensor]:
            return values(weights, inputs) - targets, jacobian(weights, inputs)

        for _ in range(50):
            linear = DenseLinearization(block, 1, self._body.size)
            step, left = optimizer.find_step(linear, misfit, weights)
            weights = weights if step is None else weights + step
            if step is None or rms(left) < within:
                break
        return np.append(weights, np.exp(centre))

    def assign(self, weights: Array) -> None:
        assert self.network is not None
        self.network.axes = list(self.domain.axes.values())
        self.network.unit.assign(weights[-1])
        self._body.write(tf.cast(weights[:-1], self._body.dtype))
