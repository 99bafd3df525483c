"""One term's noise within one model: its likelihood, and the network for its scale."""

import copy
import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from ..core.arrays import Array, Tensor, naming, rms
from ..core.curvature import Linearization
from ..core.graphs import graph
from ..derivatives import adapt
from ..derivatives.dense import last_layer
from ..expressions import evaluate
from ..layers.sigma import SigmaNetwork
from ..likelihoods import Evidential, Gaussian, Likelihood, likelihood_of
from ..optimizers import LevenbergMarquardt
from ..problem.problem import Term
from ..residuals import Trial

TRAINING_POINTS = 512


def with_own_network(term: Term) -> Term:
    """Its `SigmaNetwork` is a copy if another term or model, which must not change, has it."""
    network = term.likelihood.network if isinstance(term.likelihood, Likelihood) else None
    if network is None:
        return term
    if network.claimed:
        config, kept = network.get_config() | {"name": None}, _is_held(network) and network.built
        own = SigmaNetwork.from_config(config if kept else config | {"seed": None, "axes": None})
        if kept:
            own.build((None, network.body.dense[0].kernel.shape[0]))
            own.set_weights(network.get_weights())
            own.freeze()
        term = dataclasses.replace(term, likelihood=copy.copy(term.likelihood))
        term.likelihood.network = network = own
    network.claimed = True
    return term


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

    def shape(self, points: Tensor) -> Tensor:
        """The network's scale at `(N, d)` points, or ones."""
        points = tf.convert_to_tensor(points, "float64")
        if self.network is None:
            return tf.ones_like(points[:, 0])
        return tf.cast(self.network(0 * points if self.constant else points)[:, 0], "float64")

    @functools.cached_property
    def _imitation(self) -> tuple[Any, Any]:
        """The body's outputs and their Jacobian, as graphs of its weights and inputs."""
        assert self.network is not None
        adapter = adapt(self.network.body, self.network.body.compute_dtype)

        def forward(weights: Tensor, inputs: Tensor) -> Any:
            return adapter.forward(tf.cast(weights, adapter.dtype), inputs, ((),), False)

        def slopes(weights: Tensor, inputs: Tensor) -> Tensor:
            found = forward(weights, inputs)
            return tf.cast(tf.concat(found.gradients(tf.ones_like(found.jets)), 0), "float64")

        return graph(lambda *given: tf.cast(forward(*given).jets[0, 0], "float64")), graph(slopes)

    def imitate(self, unit_points: Array, log_scales: Array, within: float) -> None:
        """Fit the network to `TRAINING_POINTS` values of log sigma, by least squares."""
        assert self.network is not None
        body, self.network.axes = self.network.body, list(self.domain.axes.values())
        adapter = adapt(body, body.compute_dtype)
        inputs, centre = tf.constant(unit_points.T[None], adapter.dtype), log_scales.mean()
        self.network.unit.assign(np.exp(centre))
        targets = np.log(np.maximum(np.exp(log_scales - centre) - self.network.floor, 1e-3))
        weights, optimizer = tf.cast(adapter.read(), "float64"), LevenbergMarquardt(1e-1)
        optimizer.build([])
        values, slopes = self._imitation

        def misfit(step: Tensor) -> Tensor:
            return values(weights + step, inputs) - targets

        def block(_: int) -> tuple[Tensor, Tensor]:
            return values(weights, inputs) - targets, slopes(weights, inputs)

        for _ in range(50):
            step, left = optimizer.find_step(Linearization(block, 1, adapter.size), misfit, weights)
            weights = weights if step is None else weights + step
            if step is None or rms(left) < within:
                break
        adapter.write(tf.cast(weights, adapter.dtype))
