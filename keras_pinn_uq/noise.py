"""One term's noise within one model: its likelihood, and the network for its scale."""

import functools
import weakref
from typing import Any

import numpy as np
import tensorflow as tf

from .arrays import Array, Tensor, rms
from .curvature import Linearization
from .derivatives import adapt
from .expressions import evaluate
from .graphs import graph
from .layers.sigma import SigmaNetwork
from .likelihoods import Evidential, Gaussian, likelihood_of
from .optimizers import LevenbergMarquardt
from .problem.problem import Term, naming
from .residuals import Trial

TRAINING_POINTS = 512
_CLAIMED: weakref.WeakSet[SigmaNetwork] = weakref.WeakSet()


class Noise:
    def __init__(self, term: Term, trial: Trial, seed: int) -> None:
        self.trial, self.domain = trial, trial.domain
        with naming(f"Term '{term.name}'"):
            self.likelihood = likelihood_of(term.likelihood)
            self.head_field = self._find_head(term)
        network = self.likelihood.network
        learned = isinstance(self.likelihood, Gaussian)
        # The published constant scale is trained like a network: one that sees no input.
        self.constant = network is None and learned and self.likelihood.objective is not None
        if self.constant:
            network = SigmaNetwork(hidden=())
        elif (
            network is not None and network in _CLAIMED
        ):  # by another term or model, which must stay unaffected
            network = SigmaNetwork.from_config(network.get_config() | {"name": None, "seed": None})
        if network is not None:
            _CLAIMED.add(network)
            if not network.built:
                network.body.seed = seed if network.body.seed is None else network.body.seed
                network(np.zeros((1, self.domain.dimension)))
        self.network: Any = network

    @property
    def evidential(self) -> bool:
        return isinstance(self.likelihood, Evidential)

    def _find_head(self, term: Term) -> str | None:
        """The field whose evidential outputs a published objective trains."""
        if not (self.evidential and self.likelihood.objective):
            return None
        for atom in (atom for atom in term.formula.atoms if atom.name in self.trial.part_of):
            part = self.trial.parts[self.trial.part_of[atom.name]]
            if part.outputs > len(part.fields):
                return atom.name
        raise ValueError(
            f"the objective '{self.likelihood.objective}' needs a network that ends in "
            "layers.NormalInverseGamma."
        )

    def head(self, points: Tensor) -> Tensor:
        """`(N, 4)`: gamma, nu, alpha and beta from the solution's own network."""
        part = self.trial.parts[self.trial.part_of[self.head_field or ""]]
        known = self.trial.coordinates(tf.unstack(points, self.domain.dimension, axis=1))
        inputs = [evaluate(feature, known) + 0 * points[:, 0] for feature in part.features]
        outputs = tf.cast(part.network(tf.stack(inputs, 1)), "float64")
        return outputs[:, part.fields.index(self.head_field or "") :: len(part.fields)]

    def loss(self, misfit: Tensor, points: Tensor) -> Tensor:
        """The term's share of a plain sum of losses."""
        if not self.likelihood.objective:
            return tf.reduce_mean(tf.square(misfit))
        if self.head_field:
            return self.likelihood.loss(misfit, self.head(points))
        return self.likelihood.loss(misfit, self.shape(points))

    def shape(self, points: Tensor) -> Tensor:
        """The network's scale at `(N, d)` points, or ones."""
        points = tf.convert_to_tensor(points, "float64")
        if self.network is None:
            return tf.ones_like(points[:, 0])
        inputs = self.domain.to_unit(points) * (0.0 if self.constant else 1.0)
        return tf.cast(self.network(inputs)[:, 0], "float64")

    @functools.cached_property
    def _imitation(self) -> tuple[Any, Any]:
        """The body's outputs and their Jacobian, as graphs of its weights and inputs."""
        adapter = adapt(self.network.body, self.network.body.compute_dtype)

        def forward(weights: Tensor, inputs: Tensor) -> Any:
            return adapter.forward(tf.cast(weights, adapter.dtype), inputs, ((),), False)

        def slopes(weights: Tensor, inputs: Tensor) -> Tensor:
            found = forward(weights, inputs)
            return tf.cast(tf.concat(found.gradients(tf.ones_like(found.jets)), 0), "float64")

        return graph(lambda *given: tf.cast(forward(*given).jets[0, 0], "float64")), graph(slopes)

    def imitate(self, unit_points: Array, log_scales: Array, within: float) -> None:
        """Fit the network to `TRAINING_POINTS` values of log sigma, by least squares."""
        body = self.network.body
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
