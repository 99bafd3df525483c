"""A `PhysicsModel`'s terms, grouped so that those on the same points share a network's pass."""

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from numbers import Integral

import keras
import numpy as np
import tensorflow as tf

from ...core import chunks
from ...core.arrays import Points, Tensor, naming
from ...derivatives import Channel, closure
from ...derivatives.dense import dense_adapter, refuse_piecewise_linear
from ...derivatives.network import jets, weights_dtype
from ...derivatives.residual import Derivative, ResidualFunction, TapeFunction
from ...domains import Domain, Region
from ...losses import DistributionLoss
from ...problem import Residual
from .collocation import Collocation
from .host import Host

type Losses = Mapping[str, keras.Loss | None]


class Group:
    def __init__(
        self,
        network: keras.Layer,
        fields: Sequence[str],
        points: Collocation,
        functions: Mapping[str, TapeFunction],
    ) -> None:
        self.network, self.fields, self.points, self.functions = network, fields, points, functions
        derivatives = [key for function in functions.values() for key in function.derivatives]
        self.channels = closure(channel for _, channel in derivatives)
        self.adapter, self.dtype = dense_adapter(network), weights_dtype(network)
        (self.function, *others), self.merged = functions.values(), list[Derivative]()
        self.divisible = bool(self.adapter and not others and self.function.pointwise)
        lower = {low for c in self.channels[1:] for low in itertools.combinations(c, len(c) - 1)}
        highest = [key for key in derivatives if key[1] not in lower]
        # Those of a Laplacian, say, can pass through the network as one weighted sum.
        alike = len(highest) > 1 == len(dict(highest))
        if self.divisible and alike and self.function.is_linear_in(highest):
            self.merged = highest

    def division(self, replicas: int) -> chunks.Division:
        if not (self.divisible and self.adapter):
            return chunks.Division()
        size = len(self.channels) * self.adapter.units * tf.as_dtype(self.dtype).size
        return chunks.divide(self.points.rows(replicas), size)

    def losses(
        self,
        key: Tensor,
        parameters: Callable[[], Mapping[str, Tensor]],
        losses: Losses,
        variables: Sequence[keras.Variable],
        training: bool,
        compiled: bool,
    ) -> dict[str, Tensor]:
        """Each term's mean over the points that `key` picks."""
        replicas = tf.distribute.get_strategy().num_replicas_in_sync
        rows, division = self.points.rows(replicas), self.division(replicas)
        points = tf.cast(self.points.draw(key, rows), self.dtype)

        def on_chunk(columns: Tensor, weights: Tensor) -> Tensor:
            at = dict(zip(self.function.coordinates, tf.unstack(columns), strict=True))
            values = at | {n: tf.fill(weights.shape, v) for n, v in parameters().items()}
            shares = self._shares(values) if self.merged else None
            found = jets(self.network, list(at.values()), self.channels, training, shares)
            each = [self._loss(f, losses[n], values, found) for n, f in self.functions.items()]
            return tf.linalg.matvec(tf.stack(each), weights)

        size = math.ceil(rows / math.prod(division))
        if division != (1, 1):
            size += -size % chunks.ALIGNMENT
        places = np.arange(math.prod(division) * size).reshape(*division, size)
        weights = tf.constant((places < rows) / rows, self.dtype)
        if division == (1, 1):
            found = on_chunk(points, weights[0, 0])
        else:
            dealt = tf.transpose(tf.gather(points, places % rows, axis=1), [1, 2, 0, 3])
            lanes = list(zip(tf.unstack(dealt), tf.unstack(weights), strict=True))
            found = chunks.summed(on_chunk, lanes, variables, compiled)
        return dict(zip(self.functions, tf.unstack(found), strict=True))

    def _shares(self, values: Mapping[str, Tensor]) -> dict[Channel, Tensor]:
        """At each point, the direction of the residual's slope in the merged derivatives."""
        probes = {key: tf.zeros_like(next(iter(values.values()))) for key in self.merged}
        with tf.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch(list(probes.values()))
            residual = self.function(values, probes.get)
        slopes = tf.stack(tape.gradient(residual, list(probes.values())))
        slopes = tf.math.divide_no_nan(slopes, tf.stop_gradient(tf.reduce_max(abs(slopes), 0)))
        # Where all are zero any direction will do, and the gradient has to stay finite.
        unit = tf.math.l2_normalize(slopes + 1e-10 * tf.cast(slopes == 0, self.dtype), 0)
        return {key[1]: share for key, share in zip(probes, tf.unstack(unit), strict=True)}

    def _loss(
        self,
        function: TapeFunction,
        loss: keras.Loss | None,
        values: Mapping[str, Tensor],
        found: Mapping[Channel, Sequence[Tensor]],
    ) -> Tensor:
        """At each point."""

        def derivative(key: Derivative) -> Tensor | None:
            return found[key[1]][self.fields.index(key[0])] if key[1] in found else None

        residual = tf.cast(function(values, derivative), self.dtype)
        if loss is None:
            return tf.square(residual)
        columns, count = [residual], len(self.fields)
        if isinstance(loss, DistributionLoss) and loss.columns_per_target:
            ranks = ((-len(channel), self.fields.index(f)) for f, channel in function.derivatives)
            read = min(ranks, default=(0, 0))[1]
            columns += found[()][count + read :: count]
        elif isinstance(loss, DistributionLoss):  # the user's own layout, of which means come first
            columns = [*columns * count, *found[()][count:]]
        output = tf.cast(tf.stack(columns, 1), loss.dtype)
        own_layout = isinstance(loss, DistributionLoss) and not loss.columns_per_target
        zeros = tf.zeros_like(output[:, : count if own_layout else 1])
        return tf.cast(tf.reshape(loss.call(zeros, output), residual.shape), self.dtype)


def as_residuals(
    residuals: Mapping[str, ResidualFunction | Residual], domain: Domain
) -> dict[str, Residual]:
    """Each as a `Residual` with its region."""
    if not isinstance(residuals, Mapping) or not all(isinstance(n, str) and n for n in residuals):
        raise TypeError(f"`residuals` must map names to functions. Received: {residuals!r}")
    checked = {}
    for name, term in residuals.items():
        term = term if isinstance(term, Residual) else Residual(term)
        region = domain if term.on is None else term.on
        with naming(f"Term '{name}'"):
            if not callable(term.function):
                raise TypeError(
                    "expected a function of (at, fields, tape), or a Residual. Equation and "
                    f"Observed belong to a Problem. Received: {term.function!r}"
                )
            if term.likelihood is not None:
                raise ValueError("a PhysicsModel takes no `likelihood`; use `residual_loss`.")
            if not isinstance(region, Region) or region.domain != domain:
                raise ValueError(f"`on` must be a region of the domain. Received: {region!r}")
        checked[name] = Residual(term.function, region)
    return checked


def collocations(
    residuals: Mapping[str, Residual], points: Mapping[str, Points], seed: int
) -> dict[Collocation, list[str]]:
    """The points of each group, and the names of its terms."""
    found: dict[object, Collocation] = {}
    names: dict[Collocation, list[str]] = {}
    for name, term in residuals.items():
        own = points[name]
        key = term.on, own if isinstance(own, Integral) else -id(own)
        with naming(f"Term '{name}'"):
            assert term.on is not None
            found[key] = found.get(key) or Collocation(term.on, own, seed + len(found))
        names.setdefault(found[key], []).append(name)
    return names


def make_groups(
    model: Host, residuals: Mapping[str, Residual], points: Mapping[Collocation, Sequence[str]]
) -> list[Group]:
    """Trace each function once, and refuse one that reads what the model would not train."""
    axes, groups, used = model.domain.axes, [], set[str]()
    fields, dtype = dict.fromkeys(model.fields, tuple(axes)), weights_dtype(model.network)
    for collocation, names in points.items():
        sample = dict(zip(axes, collocation.table[: collocation.count].T, strict=True))
        functions = {}
        for name in names:
            with naming(f"Term '{name}'"):
                function = residuals[name].function
                own = TapeFunction(function, sample, fields, model.parameters(), dtype)
                own.refuse_untrained(model.variables, "make it an attribute of the model")
                if any(len(channel) > 1 for _, channel in own.derivatives):
                    refuse_piecewise_linear(model.network)
                if not (own.derivatives or own.parameters or own.variables):
                    raise ValueError("it reads no field and no unknown, so it constrains nothing.")
            functions[name], used = own, used | {*own.parameters}
        groups.append(Group(model.network, model.fields, collocation, functions))
    for name in sorted(model.parameters().keys() - used):
        raise ValueError(f"The unknown '{name}' is used in no term.")
    return groups
