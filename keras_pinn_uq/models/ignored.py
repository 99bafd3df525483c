"""Keras features that the solver would silently ignore, and so refuses."""

from collections.abc import Iterator, Sequence

import keras
import numpy as np

from ..core.private import sublayers
from ..estimation import Discretization
from ..training.settings import Settings

_SCHEDULES = keras.callbacks.LearningRateScheduler | keras.callbacks.ReduceLROnPlateau


def refuse_ignored(
    discrete: Discretization,
    settings: Settings,
    callbacks: Sequence[keras.callbacks.Callback],
    recipe: bool,
) -> None:
    networks = [(part.network, len(part.features)) for part in discrete.trial.parts]
    networks = networks[discrete.trial.splines :]
    for network, inputs in networks:
        for name in _training_behaviour(network, inputs):
            raise ValueError(
                f"The network has {name}, which a PINN would not apply: it fits one fixed function "
                "to the equations. Remove it, or train the network with a PhysicsModel."
            )
    noises = [noise.network for noise in discrete.noises if noise.network is not None]
    # A paper's recipe applies both kinds, and any first-order optimizer applies constraints.
    for network in [] if recipe else [*(network for network, _ in networks), *noises]:
        constrained = not settings.second_order and network not in noises
        for variable in network.trainable_variables:
            # A noise network's own constraint, which freezes it, wraps the user's.
            constraint = getattr(variable.constraint, "inner", variable.constraint)
            if variable.regularizer or (constraint and not constrained):
                kind = "regularizer" if variable.regularizer else "constraint"
                raise ValueError(
                    f"'{variable.path}' has a `{variable.name}_{kind}`, which this fit would not "
                    "apply. Remove it, or train the network with a PhysicsModel."
                )
    for callback in callbacks:
        if settings.second_order and isinstance(callback, _SCHEDULES):
            raise ValueError(
                f"Levenberg-Marquardt has no learning rate for {type(callback).__name__} to set. "
                "Drop the callback, or use model.compile(optimizer='adam')."
            )


def _training_behaviour(network: keras.Layer, inputs: int) -> Iterator[str]:
    for layer in sublayers(network):
        random = any(isinstance(v, keras.random.SeedGenerator) for v in vars(layer).values())
        batched = isinstance(layer, keras.layers.BatchNormalization) and layer.trainable
        if batched or (random and getattr(layer, "rate", 1)):
            yield f"the {type(layer).__name__} layer '{layer.name}'"
        if layer.activity_regularizer is not None:
            yield f"an `activity_regularizer` on '{layer.name}'"
    points = np.linspace(-1, 1, 4 * inputs).reshape(4, inputs)
    with keras.StatelessScope(collect_losses=True) as scope:
        trained, predicted = (network(points, training=mode) for mode in (True, False))
    if scope.losses:
        yield "a layer that calls `add_loss`"
    if not np.array_equal(trained, predicted, equal_nan=True):
        yield "a layer that acts differently when `training`"
