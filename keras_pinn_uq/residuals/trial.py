"""The trial solution: fields in physical units, as functions of the networks' scaled outputs."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import sympy as sp

from ..core.arrays import Tensor, naming
from ..derivatives import Channel, adapt
from ..expressions import symbol
from ..expressions.lowering import check_operations
from ..problem import Problem
from .networks import build_part, float_type, internal_symbol, unit_symbol
from .state import Layout


class Trial:
    """Networks are differentiated in the unit coordinates; SymPy supplies the chain rule.

    `scalars` holds the variables for the unconstrained parameters, the offsets and the sizes.
    """

    def __init__(
        self,
        problem: Problem,
        networks: Mapping[tuple[str, ...], Any],
        scale: bool,
        exact_parts: Mapping[str, sp.Expr] | None = None,
        features: Sequence[sp.Expr] = (),
        added: Sequence[sp.Expr] = (),
    ) -> None:
        self.problem, self.domain = problem, problem.domain
        parts = [
            build_part(problem, own, net, scale, features, added) for own, net in networks.items()
        ]
        self.parts = sorted(parts, key=lambda part: part.inferred)
        self.exact_parts = dict(exact_parts or {})  # added to the fields
        self.ansatz_names = {s.name for form in problem.ansatz.values() for s in form.free_symbols}
        self.fields = list(problem.fields)
        self.parameters = problem.parameters
        self.part_of = {f: index for index, part in enumerate(self.parts) for f in part.fields}
        self.dtype = min(float_type(part.network) for part in self.parts)
        self.scalars: list[Any] = []
        self._jets: dict[sp.Symbol, tuple[str, Channel]] = {}
        self._physical: dict[tuple[str, Channel], sp.Expr] = {}
        self._layouts: dict[tuple[Any, ...], Layout] = {}

    def layout(self) -> Layout:
        """The layout for the networks' present widths and trainable layers."""
        adapters = [adapt(part.network, float_type(part.network)) for part in self.parts]
        key = tuple(adapter.signature for adapter in adapters)
        if key not in self._layouts:
            solved = sum(not part.inferred for part in self.parts)
            self._layouts[key] = Layout(adapters, solved, self.scalars)
        return self._layouts[key]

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
