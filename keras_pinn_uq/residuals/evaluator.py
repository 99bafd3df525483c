"""The one place where formulas are evaluated on the networks."""

import functools
import itertools
from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import sympy as sp
import tensorflow as tf

from ..core.arrays import Tensor
from ..core.graphs import trace
from ..derivatives import Channel, DenseAdapter, Representation, closure
from ..derivatives.layerwise import Shares, total
from ..expressions import evaluate, symbol
from ..problem.formulas import Formula
from ..problem.given_values import given_value
from .networks import internal_symbol, unit_symbol
from .pointwise import Pointwise, Slopes, Slot
from .state import Layout
from .structure import mergeable
from .trial import Trial

type Site = tuple[sp.Expr, ...]
type Known = dict[sp.Basic, Tensor]


class Block(NamedTuple):
    """Rows `weights * (formula - targets)`, grouped by formula, then padding."""

    points: Tensor  # (d, n)
    counts: Tensor  # the rows of each formula, and lastly of the padding
    weights: Tensor
    targets: Tensor


class Evaluator:
    """Evaluates several formulas, each on its own points, with one pass through each network.

    `compiled` runs the networks under XLA, which needs blocks of a fixed size.
    """

    def __init__(self, trial: Trial, formulas: Sequence[Formula], compiled: bool) -> None:
        self.trial, self.formulas, self.compiled = trial, formulas, compiled
        self.coordinates = tuple(symbol(name) for name in trial.domain.axes)
        self.sites: dict[Slot, dict[int, Site]] = {}
        self.reads: list[dict[sp.Expr, Slot]] = []
        needed: list[set[Channel]] = [set() for _ in trial.parts]
        for index, formula in enumerate(formulas):
            own: dict[tuple[int, Site], Slot] = {}
            self.reads.append({})
            for atom in (a for a in formula.atoms if a.name in trial.part_of):
                part, site = trial.part_of[atom.name], self._site(atom)
                slot = own.setdefault((part, site), (part, sum(p == part for p, _ in own)))
                self.sites.setdefault(slot, {})[index] = site
                self.reads[index][atom] = slot
                needed[part].update(c for _, c in trial.jets_in(trial.physical(atom)))
        self.channels = [closure(channels) for channels in needed]
        self._traced: dict[Hashable, Callable[..., Tensor]] = {}
        self._calls = Counter[Hashable]()

    @functools.cached_property
    def pointwise(self) -> Pointwise:
        return Pointwise(self)

    def traced(
        self, method: Callable[..., Tensor], layout: Layout, *arguments: Tensor, sized: bool = True
    ) -> Tensor:
        """Call a method as a graph, traced once per layout."""
        sized &= self.compiled and not layout.resizable
        key = method.__name__, layout, arguments[1].points.shape if sized else 0
        self._calls[key] += 1
        brief = self.compiled and self._calls[key] <= layout.parts[0].eager_calls
        if brief and tf.executing_eagerly():
            return method(layout, *arguments)
        if key not in self._traced:
            specs = tf.nest.map_structure(tf.TensorSpec.from_tensor, arguments)
            if not sized:
                row = tf.TensorSpec([None], "float64")
                points = tf.TensorSpec([arguments[1].points.shape[0], None], "float64")
                vector = row if layout.resizable else specs[0]
                specs = (vector, Block(points, specs[1].counts, row, row), *specs[2:])

            def flat(*tensors: Tensor) -> Tensor:
                return method(layout, *tf.nest.pack_sequence_as(specs, tensors))

            self._traced[key] = trace(flat, tf.nest.flatten(specs))
        return self._traced[key](*tf.nest.flatten(arguments))

    def jets_per_row(self, layout: Layout) -> int:
        """How many numbers the networks' layers hold for each row."""
        return sum(len(self.channels[part]) * layout.parts[part].units for part, _ in self.sites)

    def block(self, points: Tensor) -> Block:
        """`(n, d)` points for an evaluator of one formula, within a graph."""
        ones = tf.ones_like(points[:, 0])
        return Block(tf.transpose(points), tf.stack([tf.size(ones), 0]), ones, tf.zeros_like(ones))

    def values(self, layout: Layout, vector: Tensor, block: Block, merge: bool = False) -> Tensor:
        """`merge` saves channels in the networks, for some more work at each point."""
        *weights, parameters, offsets, sizes = layout.split(vector)
        scalars = self._per_point(parameters, offsets, block)
        shares = self._shares(scalars, sizes, block) if merge else {}
        jets = {}
        for slot in self.sites:
            network, own = layout.parts[slot[0]], shares.get(slot)
            arguments = self._arguments(network, slot, weights, block)
            if own and isinstance(network, DenseAdapter):
                own = {channel: tf.cast(share, network.dtype) for channel, share in own.items()}
                outputs = network.merged_jets(*arguments, own)
            else:
                outputs = network.forward(*arguments, self.compiled).jets
            jets[slot] = self._jets(slot[0], outputs, offsets, sizes)
        return self._pointwise(jets, scalars, sizes, block)

    def slopes(self, layout: Layout, vector: Tensor, block: Block, columns: Tensor) -> Slopes:
        *weights, parameters, offsets, sizes = layout.split(vector)
        passes, jets = {}, {}
        for slot in self.sites:
            network = layout.parts[slot[0]]
            arguments = self._arguments(network, slot, weights, block)
            passes[slot] = network.forward(*arguments, self.compiled)
            jets[slot] = self._jets(slot[0], passes[slot].jets, offsets, sizes)
        scalars = self._per_point(parameters, offsets, block)
        values, cotangents, by_scalar = self._differentiate(jets, scalars, sizes, block)

        def jacobian_of(part: int, chosen: Tensor | None) -> list[Tensor]:
            """Bands of the Jacobian, which are joined only once."""
            network = layout.parts[part]
            found = [
                passes[slot].gradients(
                    tf.cast(self._for_network(part, cotangents[slot], sizes), network.dtype), chosen
                )
                for slot in self.sites
                if slot[0] == part and network.size
            ]
            bands = [tf.cast(total(band), "float64") for band in zip(*found, strict=True)]
            empty = [network.size if chosen is None else chosen.shape[0], tf.size(values)]
            return bands or [tf.zeros(empty, "float64")]

        def jacobian_at_columns(part: int) -> Tensor:
            """Zero at those of the other networks."""
            own = columns - sum(layout.sizes[:part])
            inside = tf.clip_by_value(own, 0, layout.sizes[part] - 1)
            return jacobian_of(part, inside)[0] * tf.cast(own == inside, "float64")[:, None]

        thinned = layout.solved_parts if columns.shape[0] < layout.solved else 0
        pieces = [b for part in range(thinned, len(layout.parts)) for b in jacobian_of(part, None)]
        if thinned:
            pieces.insert(
                0, tf.add_n([jacobian_at_columns(p) for p in range(thinned) if layout.sizes[p]])
            )
        jacobian = tf.concat([*pieces, tf.stack(by_scalar)], 0)
        return Slopes(values, jacobian, self._sensitivity(cotangents, values))

    def inferred_jets(self, layout: Layout, vector: Tensor, block: Block) -> list[Tensor]:
        """For each slot of an inferred field, `(channels, 1 + weights, n)`: jets and Jacobians."""
        *weights, _, offsets, sizes = layout.split(vector)
        found = []
        for slot in (slot for slot in self.sites if slot[0] >= layout.solved_parts):
            network, rows = layout.parts[slot[0]], []
            own = network.forward(*self._arguments(network, slot, weights, block), False)
            jets = self._jets(slot[0], own.jets, offsets, sizes)
            for channel, unit in enumerate(np.eye(len(self.channels[slot[0]]))):
                bands = own.gradients(tf.ones_like(jets) * unit[:, None, None])
                rows.append(tf.concat([jets[channel], *bands], 0))
            found.append(tf.stack(rows))
        return found

    def parameters_in(self, index: int) -> list[str]:
        trial = self.trial
        return sorted((self.formulas[index].names | trial.ansatz_names) & set(trial.parameters))

    def formula(
        self, index: int, points: Sequence[Tensor], scalars: Known, jets: Mapping[Any, Known]
    ) -> Tensor:
        """One formula. `scalars` and each slot's `jets` are keyed by the trial's own symbols."""
        trial, formula, shared = self.trial, self.formulas[index], dict(scalars)
        for name in self.parameters_in(index):
            value = trial.problem.unknowns[name].expression(internal_symbol("free", name))
            shared[symbol(name)] = evaluate(value, shared)
        known = shared | dict(zip(self.coordinates, points, strict=True))
        at_slot: dict[Slot, Known] = {}
        for atom, slot in self.reads[index].items():
            if slot not in at_slot:
                site = self._moved(self.sites[slot][index], known)
                at_slot[slot] = shared | dict(zip(self.coordinates, site, strict=True)) | jets[slot]
            known[atom] = evaluate(trial.physical(atom), at_slot[slot])
        for atom in (atom for atom in formula.atoms if atom not in known):
            known[atom] = given_value(trial.problem, atom, known, points)
        value = formula(known, trial.dtype)
        return value if value.shape.rank else tf.broadcast_to(value, tf.shape(points[0]))

    def _site(self, atom: sp.Expr) -> Site:
        moved = dict(zip(self.trial.problem.fields[atom.name], atom.args, strict=True))
        return tuple(moved.get(coordinate.name, coordinate) for coordinate in self.coordinates)

    def _per_point(self, parameters: Tensor, offsets: Tensor, block: Block) -> list[Tensor]:
        """A copy of each scalar for each point, so that one backward pass gives every row."""
        scalars = tf.unstack(tf.concat([parameters, offsets], 0))
        return [tf.broadcast_to(scalar, tf.shape(block.weights)) for scalar in scalars]

    def _moved(self, site: Site, known: Known) -> list[Tensor]:
        like = known[self.coordinates[0]]
        return [
            known[c] if c.is_Symbol else tf.broadcast_to(evaluate(c, known), tf.shape(like))
            for c in site
        ]

    def _inputs(self, slot: Slot, block: Block, located: bool) -> Tensor:
        """The jets of a network's inputs, at each formula's site."""
        points, sites = block.points[: len(self.coordinates)], self.sites[slot]
        if any(site != self.coordinates for site in sites.values()):
            pieces = tf.split(points, block.counts, axis=1, num=len(self.formulas) + 1)
            for index, site in sites.items():
                known = dict(zip(self.coordinates, tf.unstack(pieces[index]), strict=True))
                pieces[index] = tf.stack(self._moved(site, known))
            points = tf.concat(pieces, 1)
        known, shape = self.trial.coordinates(tf.unstack(points)), tf.shape(block.weights)
        features, channels = self.trial.parts[slot[0]].features, self.channels[slot[0]]
        features += tuple(map(unit_symbol, self.trial.domain.axes)) * located
        derivatives = [[self.trial.feature(f, channel) for f in features] for channel in channels]
        rows = {
            d: tf.broadcast_to(evaluate(d, known), shape)
            for d in dict.fromkeys(itertools.chain(*derivatives))
        }
        inputs = tf.stack([rows[derivative] for row in derivatives for derivative in row])
        inputs = tf.reshape(inputs, [len(channels), len(features), -1])
        return tf.ensure_shape(inputs, [None, None, block.weights.shape[0]])

    def _arguments(
        self, network: Representation, slot: Slot, weights: Sequence[Tensor], block: Block
    ) -> tuple[Tensor, Tensor, tuple[Channel, ...]]:
        own, inputs = weights[slot[0]], self._inputs(slot, block, network.located)
        return tf.cast(own, network.dtype), tf.cast(inputs, network.dtype), self.channels[slot[0]]

    def _jets(self, part: int, outputs: Tensor, offsets: Tensor, sizes: Tensor) -> Tensor:
        """A network's outputs as the scaled fields."""
        jets, columns = tf.cast(outputs, "float64"), self.trial.columns(part)
        jets = jets[:, : len(columns)] if self.trial.parts[part].outputs > len(columns) else jets
        if not self.trial.parts[part].scaled:
            is_value = np.eye(len(self.channels[part]), 1)[..., None]
            jets -= tf.gather(offsets, columns)[:, None] * is_value
        return self._unscaled(part, jets, sizes)

    def _shares(self, scalars: list[Tensor], sizes: Tensor, block: Block) -> dict[Slot, Shares]:
        """For the channels that can be merged: the direction of each row's slope in them."""
        merged = {
            s: mergeable(self.trial, self.formulas, s[0], self.channels[s[0]]) for s in self.sites
        }
        if not any(merged.values()):
            return {}
        shapes = {
            s: [len(self.channels[s[0]]), len(self.trial.columns(s[0])), 1] for s in self.sites
        }
        ones = tf.ones_like(block.weights)
        jets = {slot: tf.zeros(shape, "float64") * ones for slot, shape in shapes.items()}
        slopes = self._differentiate(jets, scalars, sizes, block._replace(weights=ones))[1]
        found: dict[Slot, Shares] = {}
        for slot, channels in ((slot, own) for slot, own in merged.items() if own):
            rows = [self.channels[slot[0]].index(channel) for channel in channels]
            own = tf.reduce_sum(tf.gather(slopes[slot], rows), 1)
            unit = tf.math.l2_normalize(own, 0, epsilon=1e-200)
            found[slot] = dict(zip(channels, tf.unstack(unit), strict=True))
        return found

    def _unscaled(self, part: int, tensor: Tensor, sizes: Tensor) -> Tensor:
        """Divide by the sizes where a network works in physical units."""
        if self.trial.parts[part].scaled:
            return tensor
        return tensor / tf.gather(sizes, self.trial.columns(part))[:, None]

    def _for_network(self, part: int, cotangent: Tensor, sizes: Tensor) -> Tensor:
        unused = self.trial.parts[part].outputs - len(self.trial.columns(part))
        cotangent = self._unscaled(part, cotangent, sizes)
        return tf.pad(cotangent, [(0, 0), (0, unused), (0, 0)]) if unused else cotangent

    def _differentiate(
        self, jets: dict[Slot, Tensor], scalars: list[Tensor], sizes: Tensor, block: Block
    ) -> tuple[Tensor, dict[Slot, Tensor], list[Tensor]]:
        with tf.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch((jets, scalars))
            values = self._pointwise(jets, scalars, sizes, block)
        return values, *tape.gradient(values, (jets, scalars), unconnected_gradients="zero")

    def _sensitivity(self, cotangents: dict[Slot, Tensor], like: Tensor) -> Tensor:
        totals = [tf.zeros_like(like)] * len(self.trial.fields)
        for (part, _), cotangent in cotangents.items():
            squares = tf.unstack(
                tf.reduce_sum(tf.square(cotangent), 0), len(self.trial.columns(part))
            )
            for column, square in zip(self.trial.columns(part), squares, strict=True):
                totals[column] += square
        return tf.stack(totals)

    def _pointwise(
        self, jets: dict[Slot, Tensor], scalars: list[Tensor], sizes: Tensor, block: Block
    ) -> Tensor:
        trial, count = self.trial, len(self.formulas) + 1

        def split(row: Tensor) -> list[Tensor]:
            return tf.split(row, block.counts, num=count)

        points = [split(row) for row in tf.unstack(block.points)]
        names = [internal_symbol("free", name) for name in trial.parameters]
        names += [internal_symbol("offset", field) for field in trial.fields]
        per_point = dict(zip(names, map(split, scalars), strict=True))
        size_symbols = [internal_symbol("size", field) for field in trial.fields]
        constants = dict(zip(size_symbols, tf.unstack(sizes), strict=True))
        leaves = {}
        for slot, tensor in jets.items():
            fields, channels = trial.parts[slot[0]].fields, self.channels[slot[0]]
            keys = [trial.jet(field, channel) for channel in channels for field in fields]
            rows = tf.unstack(tf.reshape(tensor, [len(keys), -1]), len(keys))
            leaves[slot] = dict(zip(keys, map(split, rows), strict=True))

        results = []
        for index in range(len(self.formulas)):
            shared = constants | {key: pieces[index] for key, pieces in per_point.items()}
            own = {s: {key: pieces[index] for key, pieces in leaves[s].items()} for s in leaves}
            results.append(self.formula(index, [row[index] for row in points], shared, own))
        values = tf.concat([*results, tf.zeros_like(points[0][-1])], 0)
        return block.weights * (tf.ensure_shape(values, block.weights.shape) - block.targets)
