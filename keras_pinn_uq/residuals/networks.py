"""Which network computes which field, from which inputs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import keras
import numpy as np
import sympy as sp

from ..core.arrays import Name, naming
from ..core.private import sublayers
from ..derivatives.dense import last_layer, refuse_piecewise_linear
from ..expressions import name_of, symbol
from ..layers import MLP, NormalInverseGamma, Spectral, Splines
from ..layers.mlp import GrowingMLP
from ..problem import Problem

type Networks = keras.Layer | Mapping[Name, keras.Layer] | None


@dataclass(frozen=True)
class Part:
    """One network. It is `inferred` if readings set its weights, and not the equations."""

    network: keras.Layer
    fields: tuple[str, ...]
    features: tuple[sp.Expr, ...]
    outputs: int  # four for each field if the network ends in NormalInverseGamma
    scaled: bool = True
    inferred: bool = False


def unit_symbol(coordinate: str) -> sp.Symbol:
    """A coordinate mapped to [-1, 1]."""
    return internal_symbol("unit", coordinate)


def internal_symbol(*name: object) -> sp.Symbol:
    """Users' symbols are made `real`, so none can equal this one."""
    return sp.Symbol(repr(name), finite=True)


def choose_networks(
    problem: Problem, network: Networks, seed: int
) -> dict[tuple[str, ...], keras.Layer]:
    """The user's networks and our defaults, keyed by the fields of their columns."""
    undriven = undriven_fields(problem)
    groups: dict[frozenset[str], list[str]] = {}
    for field, coordinates in problem.fields.items():
        groups.setdefault(frozenset(coordinates), []).append(field)
    chosen: dict[tuple[str, ...], keras.Layer] = {}
    if isinstance(network, Splines):
        chosen[tuple(field for field in problem.fields if field not in undriven)] = network
    elif isinstance(network, Mapping):
        for key, given in network.items():
            if name_of(key) not in problem.fields:
                raise ValueError(f"`network` names '{key}', not a field {list(problem.fields)}.")
            if any(given is other for other in chosen.values()):
                raise ValueError(f"'{key}' shares its network; give that alone, as `network`.")
            chosen[name_of(key),] = given
    elif isinstance(network, MLP) and not network.built and network.units is None:
        driven = [[f for f in group if f not in undriven] for group in groups.values()]
        candidates = [group for group in driven if group] or list(groups.values())
        chosen[tuple(max(candidates, key=lambda group: len(problem.fields[group[0]])))] = network
    elif network is not None:
        if len(groups) > 1:
            raise ValueError(
                f"The fields depend on different coordinates ({problem.fields}), so they cannot "
                "share a network. Give `network` as a mapping from field to network."
            )
        chosen[tuple(problem.fields)] = network
    for group in groups.values():
        left = [field for field in group if not any(field in taken for taken in chosen)]
        chosen.update({(field,): Spectral() for field in left if field in undriven})
        if solved := tuple(field for field in left if field not in undriven):
            chosen[solved] = GrowingMLP()
    for index, (fields, layer) in enumerate(chosen.items()):
        if not isinstance(layer, keras.Layer):
            raise TypeError(f"`network` must be a Keras model or layer. Received: {layer!r}")
        if isinstance(layer, MLP) and not layer.built:
            layer.units = layer.units or len(fields)
            if layer.seed is None:
                layer.seed = int(np.random.default_rng([seed, index]).integers(2**31))
    driven_groups = [fields for fields in chosen if not isinstance(chosen[fields], Spectral)]
    for fields in (fields for fields, layer in chosen.items() if isinstance(layer, Splines)):
        if driven_groups != [fields] or undriven & {*fields}:
            raise ValueError("Splines solve for all the fields at once: give `network=Splines()`.")
    return chosen


def undriven_fields(problem: Problem) -> set[str]:
    """The fields left for readings to determine, when fields outnumber the inner equations."""
    if all(term.readings is None for term in problem.terms.values()):
        return set()
    equations = [term for term in problem.terms.values() if term.region is not None]
    inner = [t for t in equations if t.region and t.region.dimension == problem.domain.dimension]

    def claim(field: str) -> tuple[int, ...]:
        orders = [sum(a.orders) for t in inner for a in t.formula.atoms if a.name == field]
        uses = sum(any(a.name == field for a in t.formula.atoms) for t in equations)
        coordinates = len(problem.fields[field])
        return max(orders, default=-1), coordinates, uses, field not in problem.unknowns

    ranked = sorted(problem.fields, key=claim, reverse=True)
    return {f for rank, f in enumerate(ranked) if rank >= len(inner) or claim(f)[0] < 0}


def build_part(
    problem: Problem,
    fields: tuple[str, ...],
    network: keras.Layer,
    scale: bool,
    extra: Sequence[sp.Expr],
    added: Sequence[sp.Expr],
) -> Part:
    """Build a network on its inputs, and refuse one that cannot serve.

    Ours also get the `extra` inputs, and a trainable multiple of each `added` in their outputs.
    """
    if isinstance(network, Splines):
        return _spline_part(problem, fields, network)
    scaled = scale or isinstance(network, GrowingMLP | Spectral)
    own = problem.fields[fields[0]]
    features = _features(problem, own, scaled)
    if isinstance(network, GrowingMLP):
        extra, added = (
            [f for f in fs if {s.name for s in f.free_symbols} <= {*own}] for fs in (extra, added)
        )
        features += [*extra, *added]
        network.bypass = len(added)
    expected = network.inputs[0].shape[-1] if getattr(network, "inputs", None) else None
    if expected == problem.domain.dimension > len(features):
        features = [
            _features(problem, [name], scaled)[0] if name in own else sp.S.Zero
            for name in problem.domain.axes
        ]
    subject = f"The network for {list(fields)}"
    if expected not in (None, len(features)):
        raise ValueError(
            f"{subject} takes {expected} inputs but will be given {len(features)}: one for each "
            f"of {list(own)}, and two for a periodic one."
        )
    if isinstance(network, MLP | Spectral) and not network.built:
        network.build((1, len(features)))
    output = network(np.zeros((2, len(features))))
    outputs = len(fields) * (4 if isinstance(last_layer(network), NormalInverseGamma) else 1)
    if getattr(output, "shape", None) != (2, outputs):
        raise ValueError(
            f"{subject} must return one array of shape (N, {outputs}) for its fields. "
            f"For N = 2 it gave: {keras.tree.map_structure(lambda o: tuple(o.shape), output)}"
        )
    for term in problem.terms.values():
        if any(sum(atom.orders) > 1 and atom.name in fields for atom in term.formula.atoms):
            with naming(f"Term '{term.name}'"):
                refuse_piecewise_linear(network)
    undriven = isinstance(network, Spectral) and fields[0] in undriven_fields(problem)
    return Part(network, fields, tuple(features), outputs, scaled, undriven)


def _spline_part(problem: Problem, fields: tuple[str, ...], layer: Splines) -> Part:
    axes = problem.domain.axes
    if not layer.built:
        layer.units = layer.units or len(fields)
        layer.build((None, len(axes)))
    if (len(layer.form.axes), layer.form.fields) != (len(axes), len(fields)):
        raise ValueError(f"The splines must map the coordinates {list(axes)} to {list(fields)}.")
    features = [sp.log(symbol(name)) if axis.log else symbol(name) for name, axis in axes.items()]
    return Part(layer, fields, tuple(features), len(fields), scaled=False)


def float_type(network: keras.Layer) -> str:
    """The narrowest float type in which any layer computes; a model's own policy is no guide."""
    return "float32" if narrow_layers(network) else "float64"


def narrow_layers(network: keras.Layer) -> list[str]:
    """The names of the inputs and layers that compute in less than float64."""
    layers = [layer for layer in sublayers(network) if not sublayers(layer)[1:]]
    types = [(x.name, x.dtype) for x in getattr(network, "inputs", None) or ()]
    types += [(a.name, a.compute_dtype) for a in layers if type(a).__name__ != "InputLayer"]
    return [name for name, dtype in types if dtype != "float64"]


def _features(problem: Problem, coordinates: Sequence[str], scaled: bool) -> list[sp.Expr]:
    features = []
    for name, axis in problem.domain.axes.items():
        if name in coordinates and axis.periodic:
            features += [sp.cos(sp.pi * unit_symbol(name)), sp.sin(sp.pi * unit_symbol(name))]
        elif name in coordinates:
            features.append(unit_symbol(name) if scaled else symbol(name))
    return features
