"""An evaluator's formulas at jets that are handed in, and their slopes in those jets."""

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import tensorflow as tf

from ..analysis.statement import value_at
from ..core.arrays import Array, Tensor
from ..core.graphs import trace
from ..core.spline import Spline
from ..derivatives import Channel
from .networks import internal_symbol
from .state import State

if TYPE_CHECKING:
    from .evaluator import Evaluator

type Slot = tuple[int, int]  # a part, and which of the sites at which one formula reads that part
SIGN_DRAWS = 8


class Slopes(NamedTuple):
    values: Tensor  # (n,)
    jacobian: Tensor  # (directions, n)
    sensitivity: Tensor  # (fields, n): the squared norm of the gradient in each field's jets


class Leaf(NamedTuple):
    """One input of one formula: a derivative of a field, or with no `slot`, a parameter."""

    formula: int
    slot: Slot | None
    name: str
    channel: Channel = ()


class Pointwise:
    """Inputs and slopes are flat: for each of the `leaves` in turn, its formula's rows."""

    def __init__(self, evaluator: Evaluator) -> None:
        self.evaluator, self.trial = evaluator, evaluator.trial
        trial, found = self.trial, list[Leaf]()
        for index, reads in enumerate(evaluator.reads):
            for atom, slot in reads.items():
                found += [Leaf(index, slot, *jet) for jet in trial.jets_in(trial.physical(atom))]
            found += [Leaf(index, None, name) for name in evaluator.parameters_in(index)]
        self.leaves = list(dict.fromkeys(found))
        self.owners = np.array([leaf.formula for leaf in self.leaves], int)

    def __call__(
        self, points: Array, counts: Array, inputs: Array, scales: Array
    ) -> tuple[Array, Array]:
        """The rows and the slopes, at `(d, n)` points. `scales` are the offsets, then the sizes."""
        lengths = np.concatenate([np.tile(counts, len(points)), counts[self.owners]], dtype="int32")
        flat = np.concatenate([points.ravel(), inputs, scales])
        found = np.asarray(self._graph(tf.constant(flat), tf.constant(lengths)))
        return found[: points.shape[1]], found[points.shape[1] :]

    @functools.cached_property
    def _graph(self) -> Callable[[Tensor, Tensor], Tensor]:
        evaluator, trial, count = self.evaluator, self.trial, len(self.evaluator.formulas)
        first = count * trial.domain.dimension
        pieces = first + len(self.leaves)
        names = [internal_symbol(kind, f) for kind in ("offset", "size") for f in trial.fields]

        def both(flat: Tensor, lengths: Tensor) -> Tensor:
            *rows, scales = tf.split(flat, tf.concat([lengths, [-1]], 0), num=pieces + 1)
            points, inputs = rows[:first], rows[first:]
            constants = dict(zip(names, tf.unstack(scales, len(names)), strict=True))
            given: list[dict[Slot | None, dict]] = [{None: {}} for _ in range(count)]
            for (index, slot, name, channel), tensor in zip(self.leaves, inputs, strict=True):
                key = trial.jet(name, channel) if slot else internal_symbol("free", name)
                given[index].setdefault(slot, {})[key] = tensor
            with tf.GradientTape(watch_accessed_variables=False) as tape:
                tape.watch(inputs)
                values = [
                    evaluator.formula(index, points[index::count], constants | own[None], own)
                    for index, own in enumerate(given)
                ]
            slopes = inputs and tape.gradient(values, inputs, unconnected_gradients="zero")
            return tf.concat([*values, *slopes], 0)

        return trace(both, [tf.TensorSpec([None], "float64"), tf.TensorSpec([pieces], "int32")])

    def on_spline(self, state: State, points: Array, counts: Array) -> Slopes:
        """As `Evaluator.slopes`, for splines alone. It saves tracing their own graph."""
        trial, ends, scalars = self.trial, np.cumsum([0, *counts]), state.scalars
        spline, domain = Spline.unpacked(np.asarray(state.vector)), trial.domain
        leaves, inputs = [leaf for leaf in self.leaves if counts[leaf.formula]], []
        for index, slot, name, channel in leaves:
            rows = points[:, ends[index] : ends[index + 1]].T
            columns = np.zeros((len(rows), 1 + len(state.directions)))
            if slot is None:
                place = trial.parameters.index(name)
                columns[:, [0, 1 + state.parameter_span.start + place]] = (
                    scalars.parameters[place],
                    1,
                )
            else:
                sites = zip(self.evaluator.sites[slot][index], domain.axes.values(), strict=True)
                at = [axis.chart(value_at(trial.problem, site, rows)) for site, axis in sites]
                orders, field = (
                    np.array([channel.count(a) for a in range(len(at))]),
                    trial.fields.index(name),
                )
                found = spline.at(at, orders.tolist(), field) * np.prod(domain.scale**orders)
                columns[:, : found.shape[1]] = found / scalars.sizes[field]
            inputs.append(columns)
        flat = np.concatenate([columns[:, 0] for columns in inputs])
        values, slopes = self(points, counts, flat, np.concatenate(scalars[1:]))
        jacobian, squares = (
            np.zeros((n, ends[-1])) for n in (len(state.directions), len(trial.fields))
        )
        pieces = np.split(slopes, np.cumsum([len(columns) for columns in inputs])[:-1])
        with np.errstate(all="ignore"):
            for leaf, columns, piece in zip(leaves, inputs, pieces, strict=True):
                span = slice(*ends[leaf.formula : leaf.formula + 2])
                jacobian[:, span] += piece * columns[:, 1:].T
                if leaf.slot:
                    squares[trial.fields.index(leaf.name), span] += piece**2
        return Slopes(values, jacobian, squares)

    @functools.cached_property
    def _signs(self) -> dict[Leaf, Array]:
        """For each jet: as many draws of 1 as of -1, the same in every formula."""
        rng, drawn = np.random.default_rng(0), dict[tuple[object, ...], Array]()
        for slot in self.evaluator.sites:
            channels, fields = self.evaluator.channels[slot[0]], self.trial.parts[slot[0]].fields
            signs = np.tile([1.0, -1.0], (len(channels), len(fields), SIGN_DRAWS // 2))
            for channel, rows in zip(channels, rng.permuted(signs, axis=2), strict=True):
                drawn |= {(slot, f, channel): row for f, row in zip(fields, rows, strict=True)}
        return {leaf: drawn[leaf[1:]] for leaf in self.leaves if leaf.slot}

    def at_random_jets(
        self, points: Array, counts: Array, scalars: Array, amplitudes: Array
    ) -> Slopes:
        """At SIGN_DRAWS fixed draws of the jets, each plus or minus its field's amplitude.

        The last axes are `(rows, draws)`, and the Jacobian is in the parameters and offsets.
        """
        trial, ends, count = self.trial, np.cumsum([0, *counts]), len(self.trial.parameters)
        rows = {name: row for row, name in enumerate([*trial.parameters, *trial.fields])}
        draws = [
            amplitudes[rows[leaf.name] - count] * self._signs[leaf]
            if leaf.slot
            else np.full(SIGN_DRAWS, scalars[rows[leaf.name]])
            for leaf in self.leaves
        ]
        inputs = np.repeat(draws, counts[self.owners], axis=0).ravel()
        repeated = points.repeat(SIGN_DRAWS, 1), counts * SIGN_DRAWS
        values, slopes = self(*repeated, inputs, scalars[count:])
        jacobian, squares = np.zeros((2, len(rows), ends[-1], SIGN_DRAWS))
        pieces = np.split(slopes.reshape(-1, SIGN_DRAWS), np.cumsum(counts[self.owners])[:-1])
        with np.errstate(all="ignore"):
            for leaf, piece in zip(self.leaves, pieces, strict=True):
                place = rows[leaf.name], slice(*ends[leaf.formula : leaf.formula + 2])
                squares[place] += piece**2
                if not leaf.channel:  # a field is its offset + its size * the jet of its value
                    size = scalars[place[0] + len(trial.fields)] if leaf.slot else 1
                    jacobian[place] += piece / size
        return Slopes(values.reshape(-1, SIGN_DRAWS), jacobian, squares[count:])
