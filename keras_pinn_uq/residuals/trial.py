"""The trial solution: fields in physical units, as functions of the networks' scaled outputs."""

import copy
from collections.abc import Hashable, Mapping, Sequence

import keras
import numpy as np
import sympy as sp
import tensorflow as tf

from ..analysis import Plan
from ..core.arrays import Array, Tensor, naming
from ..derivatives import Channel, Representation, adapt
from ..derivatives.splines import SplineAdapter
from ..expressions import symbol
from ..expressions.lowering import check_operations
from ..layers import Splines
from ..problem import Problem
from .networks import build_part, float_type, internal_symbol, unit_symbol
from .state import Layout, Scalars, State


class Trial:
    """Networks are differentiated in the unit coordinates; SymPy supplies the chain rule."""

    def __init__(
        self,
        problem: Problem,
        networks: Mapping[tuple[str, ...], keras.Layer],
        scalars: Scalars,
        scale: bool,
        plan: Plan,
    ) -> None:
        self.problem, self.domain = problem, problem.domain
        parts = [
            build_part(problem, own, net, scale, plan.features, plan.added)
            for own, net in networks.items()
        ]
        self.parts = sorted(parts, key=lambda part: part.inferred)
        self.splines = isinstance(self.parts[0].network, Splines)
        self.exact_parts = plan.exact_parts  # added to the fields
        self.ansatz_names = {s.name for form in problem.ansatz.values() for s in form.free_symbols}
        self.fields = list(problem.fields)
        self.parameters = problem.parameters
        self.part_of = {f: index for index, part in enumerate(self.parts) for f in part.fields}
        self.dtype = min(float_type(part.network) for part in self.parts)
        self.scalars = scalars
        self._jets: dict[sp.Symbol, tuple[str, Channel]] = {}
        self._physical: dict[tuple[str, Channel], sp.Expr] = {}
        self._layouts: dict[Hashable, Layout] = {}

    def without_bounds(self, fields: Sequence[str]) -> Trial:
        """The same networks, whose columns for these fields are taken as they are."""
        other, problem = copy.copy(self), copy.copy(self.problem)
        problem.unknowns = {n: u for n, u in problem.unknowns.items() if n not in fields}
        other.problem, other._physical = problem, {}
        return other

    def layout(self, parts: Sequence[Representation] = ()) -> Layout:
        """By default, for the networks' present widths and trainable layers."""
        parts = parts or [self._adapt(part.network) for part in self.parts]
        key = tuple(part.signature for part in parts)
        if key not in self._layouts:
            solved = sum(not part.inferred for part in self.parts)
            self._layouts[key] = Layout(parts, solved, self.scalars)
        return self._layouts[key]

    def _adapt(self, network: keras.Layer) -> Representation:
        if isinstance(network, Splines):
            return SplineAdapter(network, network.form, self.domain.scale.tolist())
        return adapt(network, float_type(network))

    def state_of(self, parts: Sequence[tuple[Representation, Array]], scalars: Scalars) -> State:
        representations, weights = zip(*parts, strict=True)
        vector = tf.constant(np.concatenate([*weights, *scalars]))
        return self.layout(representations).state(vector=vector)

    def columns(self, part: int) -> list[int]:
        """Where its fields stand among all."""
        return [self.fields.index(field) for field in self.parts[part].fields]

    def coordinates(self, columns: Sequence[Tensor]) -> dict[sp.Basic, Tensor]:
        """The tensors for the coordinates' symbols, physical and unit."""
        known = {}
        for (name, axis), column in zip(self.domain.axes.items(), columns, strict=True):
            known[symbol(name)], known[unit_symbol(name)] = column, axis.to_unit(column)
        return known

    def jet(self, field: str, channel: Channel) -> sp.Symbol:
        """A derivative of the network's column for `field`."""
        jet = internal_symbol("jet", field, channel)
        self._jets[jet] = field, channel
        return jet

    def jets_in(self, expression: sp.Expr) -> list[tuple[str, Channel]]:
        return sorted(self._jets[s] for s in expression.free_symbols if s in self._jets)

    def physical(self, atom: sp.Expr) -> sp.Expr:
        """A field's derivative in terms of jets, coordinates, its offset and its size."""
        axes = [self.domain.names.index(name) for name in self.problem.fields[atom.name]]
        return self._derive(atom.name, tuple(sorted(np.repeat(axes, atom.orders).tolist())))

    def feature(self, feature: sp.Expr, channel: Channel) -> sp.Expr:
        """A derivative of a network's input in the unit coordinates."""
        for axis in channel:
            name = self.domain.names[axis]
            slope = self.domain.axes[name].slope(symbol(name))
            feature = feature.diff(unit_symbol(name)) + feature.diff(symbol(name)) / slope
        return feature

    def _derive(self, field: str, channel: Channel) -> sp.Expr:
        if (field, channel) not in self._physical:
            if channel:
                found = self._total_derivative(self._derive(field, channel[:-1]), channel[-1])
                if field in self.problem.ansatz:
                    order = len(channel)
                    with naming(f"The ansatz for '{field}' needs a derivative of order {order}"):
                        check_operations(found)
            else:
                found = self._value(field)
            self._physical[field, channel] = found
        return self._physical[field, channel]

    def _value(self, field: str) -> sp.Expr:
        offset, size = internal_symbol("offset", field), internal_symbol("size", field)
        latent = offset + size * self.jet(field, ())
        unknown = self.problem.unknowns.get(field)
        if unknown and unknown.bounded:
            value = unknown.expression(latent)
        else:
            value = latent + self.exact_parts.get(field, 0)
        plain = self.problem.field(field)
        return self.problem.ansatz.get(field, plain).xreplace({plain: value})

    def _total_derivative(self, expression: sp.Expr, axis: int) -> sp.Expr:
        name = self.domain.names[axis]
        through_jets = sum(
            expression.diff(self.jet(field, channel))
            * self.jet(field, tuple(sorted((*channel, axis))))
            for field, channel in self.jets_in(expression)
        )
        slope = self.domain.axes[name].slope(symbol(name))
        return expression.diff(symbol(name)) + slope * through_jets
