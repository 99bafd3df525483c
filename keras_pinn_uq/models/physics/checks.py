"""What a `PhysicsModel` refuses, because it would otherwise be ignored or misread."""

from collections.abc import Callable, Collection, Mapping, Sequence
from numbers import Integral
from typing import Any

import keras
import numpy as np

from ...core.arrays import Config, Points, Tensor, naming
from ...derivatives.dense import last_layer
from ...derivatives.network import weights_dtype
from ...domains import Domain
from ...layers import NormalInverseGamma
from ...losses import DistributionLoss
from ...problem import Residual, Unknown
from ...problem.points import as_points, columns_of
from .host import Host

type LossLike = keras.Loss | Callable[[Tensor, Tensor], Tensor] | str | None

POINTS = 1000


def check_statement(
    network: keras.Layer, domain: Domain, fields: Sequence[str], unknowns: Mapping[str, Unknown]
) -> int:
    """Build the network, and return the number of its columns."""
    if not isinstance(network, keras.Layer):
        raise TypeError(f"`network` must be a Keras model or layer. Received: {network!r}")
    if not isinstance(domain, Domain):
        raise TypeError(f"`domain` must be a domain such as a Box. Received: {domain!r}")
    names = [*fields, *unknowns, *domain.axes]
    if len(set(names)) < len(names) or not fields:
        raise ValueError(f"Fields, unknowns and coordinates each need a name of their own: {names}")
    for name, unknown in unknowns.items():
        if not isinstance(unknown, Unknown):
            raise TypeError(f"'{name}' must map to Unknown(start). Received: {unknown!r}")
        if unknown.prior is not None:
            raise ValueError(
                f"'{name}' has a `prior`, which a PhysicsModel cannot weigh against a batch. Add "
                "its penalty as a residual, or use a PINN."
            )
    points = np.resize(domain.sample(8, np.random.default_rng(0)), (8, domain.dimension))
    with naming(f"The network, on the coordinates {list(domain.axes)}"):
        output = network(points)
        shape = keras.tree.map_structure(lambda tensor: list(tensor.shape), output)
        if not keras.ops.is_tensor(output) or len(shape) != 2 or shape[1] < len(fields):
            raise ValueError(f"expected one array with a column for each of {fields}, not {shape}.")
        head = last_layer(network)
        if isinstance(head, NormalInverseGamma) and head.units != len(fields):
            raise ValueError(f"its head has {head.units} units, but `fields` are {list(fields)}.")
        _check_periods(network, domain, points)
    return int(shape[1])


def _check_periods(network: keras.Layer, domain: Domain, points: np.ndarray) -> None:
    for column, (name, axis) in enumerate(domain.axes.items()):
        if axis.periodic:
            shift = (axis.high - axis.low) * np.eye(domain.dimension)[column]
            here, there = np.asarray(network(points)), np.asarray(network(points + shift))
            if np.abs(here - there).max() > 1e-2 * np.abs(here).max():
                raise ValueError(
                    f"'{name}' is periodic, but the network is not. Begin it with the sine and "
                    "cosine of that coordinate; or use a plain range, and a residual for the ends."
                )


def by_term[T](
    value: T | Mapping[str, T], terms: Collection[str], default: T, what: str
) -> dict[str, T]:
    if not isinstance(value, Mapping):
        return dict.fromkeys(terms, value)
    if not value.keys() <= {*terms}:
        raise ValueError(f"`{what}` names {list(value)}, but the terms are {list(terms)}.")
    return {name: value.get(name, default) for name in terms}


def points_by_term(points: Any, terms: Mapping[str, Residual]) -> dict[str, Points]:
    """A count or an array for each. One array for all serves the terms on the whole domain."""
    domains = [term.on.domain for term in terms.values() if term.on]
    columns = columns_of(points) or {}
    if not domains or (isinstance(points, Mapping) and not {*domains[0].axes} <= {*columns}):
        return by_term(points, terms, POINTS, "points")
    if isinstance(points, Integral):
        return dict.fromkeys(terms, points)
    if np.ndim(points) == 0 and not columns:
        raise TypeError(f"`points` must be a whole number or an array. Received: {points!r}")
    with naming("`points`"):
        table = as_points(points, domains[0])[0]
    return {name: table if term.on == domains[0] else len(table) for name, term in terms.items()}


def as_loss(loss: LossLike, term: str, model: Host) -> keras.Loss | None:
    if loss is None:
        return None
    loss = keras.losses.get(loss)
    with naming(f"The `residual_loss` of '{term}'"):
        if not isinstance(loss, keras.Loss):
            return FunctionLoss(loss, dtype=weights_dtype(model.network))
        if loss.reduction not in ("sum_over_batch_size", "mean"):
            raise ValueError(f"it is averaged, so it takes no `reduction`='{loss.reduction}'.")
        _check_width(loss, model)
    return loss


@keras.saving.register_keras_serializable("keras_pinn_uq")
class FunctionLoss(keras.Loss):
    def __init__(self, function: LossLike, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.call = self.function = keras.losses.get(function)

    def get_config(self) -> Config:
        return super().get_config() | {"function": keras.losses.serialize(self.function)}


def check_scores(model: Host) -> None:
    """Keras's own losses and metrics would take every column of a law for a prediction."""
    _check_width(model.loss, model)
    head = isinstance(last_layer(model.network), NormalInverseGamma)
    if not (head or getattr(model.loss, "columns_per_target", None)):
        return
    given = model.requested()
    for score in keras.tree.flatten([given[n] for n in ("loss", "metrics", "weighted_metrics")]):
        if isinstance(score, str) or getattr(score, "__module__", "").startswith("keras."):
            name = getattr(score, "name", getattr(score, "__name__", score))
            raise ValueError(
                f"Keras's '{name}' would score the spread's columns as predictions. Use pq.losses, "
                "and pq.metrics.RMSE(loss), NLL, CRPS or Coverage."
            )


def _check_width(loss: object, model: Host) -> None:
    if isinstance(loss, DistributionLoss) and loss.columns_per_target:
        needed = loss.columns_per_target * len(model.fields)
        if model.width != needed:
            raise ValueError(
                f"{type(loss).__name__} needs {needed} columns for the fields "
                f"{list(model.fields)}, but the network gives {model.width}."
            )
        output = model.network(model.domain.sample(64, np.random.default_rng(0)))
        if np.any(np.asarray(output)[:, len(model.fields) :] < 0):
            raise ValueError(
                f"{type(loss).__name__} needs positive columns after the means. End the network "
                "with layers.NormalInverseGamma, or take the scales from a layers.SigmaNetwork."
            )
