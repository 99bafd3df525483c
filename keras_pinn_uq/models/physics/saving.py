"""A `PhysicsModel`'s statement, and its way into `.keras` files and exports."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from numbers import Integral
from typing import Protocol

import keras
import numpy as np
import tensorflow as tf

from ...core.arrays import Coefficient, Config, Points, naming, value_of
from ...derivatives.residual import ResidualFunction
from ...domains import config as regions
from ...layers import Predictive
from ...losses import DistributionLoss
from ...problem import Residual, Unknown
from ...problem.points import as_points
from ...saving.export import writing_saved_model
from ...saving.keras_objects import function_from_name, object_from_config
from ...saving.limits import check_size
from .collocation import Collocation
from .host import Host
from .residuals import Group

FORMAT_VERSION = 1


@dataclass
class Physics:
    """Held apart, so that Keras does not wrap these mappings, nor read users' names as its keys."""

    terms: dict[str, Residual]
    points: dict[str, Points]
    unknowns: dict[str, Unknown]
    collocations: dict[Collocation, list[str]] = field(default_factory=dict)
    groups: list[Group] | None = None
    weights: dict[str, Coefficient] = field(default_factory=dict)
    losses: dict[str, keras.Loss | None] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.losses = dict.fromkeys(self.terms)


class Stated(Host, Protocol):
    physics: Physics


def to_config(model: Stated) -> Config:
    physics, terms, named = model.physics, [], keras.saving.get_custom_objects().copy()
    for name, term in physics.terms.items():
        points = physics.points[name]
        if not isinstance(points, Integral):
            points = as_points(points, model.domain)[0]
        with naming(f"Term '{name}'"):
            function = _function_to_config(term.function, named)
        terms.append([name, function, regions.to_config(term.on), np.asarray(points).tolist()])
    return {
        "format": FORMAT_VERSION,
        "network": keras.saving.serialize_keras_object(model.network),
        "domain": regions.to_config(model.domain),
        "terms": terms,
        "fields": list(model.fields),
        "seed": model.seed,
        "unknowns": [[n, u.start, u.lower, u.upper] for n, u in physics.unknowns.items()],
    }


def _function_to_config(function: ResidualFunction, named: dict[str, object]) -> str | Config:
    """A layer's config, or a name under which no other function goes."""
    if isinstance(function, keras.Layer):
        return keras.saving.serialize_keras_object(function)
    name = keras.saving.get_registered_name(function) if hasattr(function, "__name__") else "<"
    if name.startswith("<") or named.setdefault(name, function) != function:
        raise ValueError(
            "its function needs a name of its own to be saved. Define it once, and decorate it "
            "with @keras.saving.register_keras_serializable(); or make it a Keras layer."
        )
    return name


def _function_from_config(config: str | Config) -> ResidualFunction:
    if isinstance(config, str):
        return function_from_name(config)
    return object_from_config(config, keras.Layer)


def from_config(config: Config) -> Config:
    """The constructor's arguments; any that a subclass has added are passed on."""
    check_size(dict(config))
    arguments = dict(config)
    if (version := arguments.pop("format", None)) != FORMAT_VERSION:
        raise ValueError(f"The file has format version {version!r}. Upgrade keras_pinn_uq.")
    terms = arguments.pop("terms")
    # Terms that had one array share it again, and with it the network's pass.
    points = [term[3] for term in terms]
    return arguments | {
        "network": object_from_config(config["network"], keras.Layer),
        "domain": regions.from_config(config["domain"]),
        "residuals": {
            n: Residual(_function_from_config(f), regions.from_config(on)) for n, f, on, _ in terms
        },
        "points": {term[0]: points[points.index(term[3])] for term in terms},
        "unknowns": {name: Unknown(*numbers) for name, *numbers in config["unknowns"]},
    }


def terms_to_config(physics: Physics) -> Config:
    losses = map(keras.saving.serialize_keras_object, physics.losses.values())
    weights = map(value_of, physics.weights.values())
    return {"terms": [list(term) for term in zip(physics.terms, losses, weights, strict=True)]}


def compile_arguments(config: Config) -> Config:
    arguments = keras.saving.deserialize_keras_object(config)
    terms = arguments.pop("terms")
    return arguments | {
        "residual_loss": {name: loss for name, loss, _ in terms},
        "residual_weight": {name: weight for name, _, weight in terms},
    }


def export(model: Stated, path: str | os.PathLike[str], signature: Sequence[tf.TensorSpec]) -> None:
    archive = keras.export.ExportArchive()
    archive.track(model)
    archive.add_endpoint("serve", lambda inputs: model(inputs), signature)
    if model.physics.unknowns:
        archive.add_endpoint("parameters", model.parameter_tensors, [])
    if isinstance(model.loss, DistributionLoss) and model.loss.columns_per_target:
        band = Predictive(model.loss)
        archive.add_endpoint("predictive", lambda inputs: band(model(inputs)), signature)
    with writing_saved_model(path) as folder:
        options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
        archive.write_out(os.fspath(folder), options, verbose=False)
