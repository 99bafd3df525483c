"""A term as a pointwise function of coordinates, parameters and the fields' derivatives."""

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

import numpy as np
import sympy as sp
import tensorflow as tf

from ..arrays import Array, Tensor
from ..expressions import applied, atoms_of, evaluate, symbol
from ..expressions.atoms import MAX_ORDER
from ..graphs import quiet


class Formula(Protocol):
    atoms: list[sp.Expr]  # the functions and derivatives that it reads
    names: set[str]  # the coordinates and parameters that it reads

    def __hash__(self) -> int: ...

    def __call__(self, known: dict[sp.Basic, Tensor], dtype: str) -> Tensor:
        """Evaluate in float64. `dtype` is the type that a user's own function is given."""


class SymbolicFormula:
    def __init__(self, expression: sp.Expr) -> None:
        self.expression = expression
        self.atoms = atoms_of(expression)
        self.names = {free.name for free in expression.free_symbols}

    def __call__(self, known: dict[sp.Basic, Tensor], dtype: str) -> Tensor:
        return evaluate(self.expression, known)


class TapeFormula:
    """A user's `GradientTape` function.

    It is handed each field as its Taylor polynomial about each point. Its tape then finds the
    same derivatives as from the network, and it becomes a pointwise function like any equation.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        fields: Mapping[str, Sequence[str]],
        starts: Mapping[str, float],
        sample: Mapping[str, Array],
    ) -> None:
        self.function, self.fields = function, fields
        self.coordinates, self.parameters = list(sample), list(starts)
        leaves = dict(sample) | {n: np.full(_count(sample), v) for n, v in starts.items()}
        # The order is found first, along one line, so that few derivatives need a trial.
        self.atoms = self._probe(leaves, self._order(leaves))

    def __call__(self, known: dict[sp.Basic, Tensor], dtype: str) -> Tensor:
        def polynomial(field: str, shifts: Mapping[str, Tensor]) -> Tensor:
            terms = [
                tf.cast(known[atom], dtype) * _monomial(shifts, self.fields[field], atom.orders)
                for atom in self.atoms
                if atom.name == field
            ]
            return sum(terms)

        leaves = {n: tf.cast(known[symbol(n)], dtype) for n in self.coordinates + self.parameters}
        return tf.cast(self._run(leaves, polynomial), "float64")

    def _run(self, leaves: Mapping[str, Tensor], polynomial: Callable[..., Tensor]) -> Tensor:
        at = {name: tf.identity(leaves[name]) for name in self.coordinates}
        # TensorFlow advises against gradients inside a tape, but higher derivatives need them.
        with quiet("persistent tape"), tf.GradientTape(persistent=True) as tape:
            tape.watch(list(at.values()))
            shifts = {name: x - tf.stop_gradient(x) for name, x in at.items()}
            # A smooth zero keeps every further derivative a tensor instead of None.
            zero = 0 * tf.exp(sum(shifts.values()))
            fields = {name: polynomial(name, shifts) + zero for name in self.fields}
            result = self.function(at, fields | {n: leaves[n] for n in self.parameters}, tape)
        if not tf.is_tensor(result) or result.shape[1:] not in ([], [1]) or not result.shape.rank:
            raise ValueError(
                "the function must return one tensor of shape (N,); give each equation a term "
                f"of its own. Received: {getattr(result, 'shape', result)!r}"
            )
        return tf.reshape(result, [-1])

    def _used(self, leaves: Mapping[str, Array], keys: Sequence[Any], build: Any) -> list[Any]:
        """The `keys` and parameters that change the result; a gradient would miss `u > 0`."""
        rng, count = np.random.default_rng(0), _count(leaves)

        def draw() -> Array:
            return rng.choice([-1, 1, 1], count) * 10 ** rng.uniform(-2, 3, count)

        def run(values: Mapping[Any, Array], dtype: str) -> Array:
            tensors = {key: tf.constant(value, dtype) for key, value in values.items()}
            return self._run(tensors, lambda field, shifts: build(tensors, field, shifts)).numpy()

        values = dict(leaves) | {key: draw() for key in keys}
        errors = []
        for dtype in ("float64", "float32"):  # the function may hold constants of either type
            try:
                base = run(values, dtype)
            except tf.errors.InvalidArgumentError as error:
                errors.append(error)
                continue
            return [
                key
                for key in [*keys, *self.parameters]
                if not np.array_equal(base, run(values | {key: draw()}, dtype), equal_nan=True)
            ]
        raise ValueError(f"the function failed: {errors[0].message}")

    def _order(self, leaves: Mapping[str, Array]) -> int:
        direction = dict(zip(self.coordinates, np.geomspace(0.5, 1, len(leaves)), strict=False))
        orders = range(MAX_ORDER + 1)

        def ridge(tensors: Mapping[Any, Tensor], field: str, shifts: Mapping[str, Any]) -> Tensor:
            along = sum(float(direction[name]) * shifts[name] for name in self.fields[field])
            total = 0
            for order in reversed(orders):
                total = total * along + tensors[field, order]
            return total

        used = self._used(leaves, list(itertools.product(self.fields, orders)), ridge)
        return max((key[1] for key in used if isinstance(key, tuple)), default=0)

    def _probe(self, leaves: Mapping[str, Array], order: int) -> list[sp.Expr]:
        atoms = [
            applied(field, [symbol(name) for name in names], [axes.count(name) for name in names])
            for field, names in self.fields.items()
            for degree in range(order + 1)
            for axes in itertools.combinations_with_replacement(names, degree)
        ]

        def full(tensors: Mapping[Any, Tensor], field: str, shifts: Mapping[str, Any]) -> Tensor:
            own = [atom for atom in atoms if atom.name == field]
            return sum(tensors[a] * _monomial(shifts, self.fields[field], a.orders) for a in own)

        used = self._used(leaves, atoms, full)
        self.names = {*self.coordinates, *(key for key in used if isinstance(key, str))}
        return [key for key in used if not isinstance(key, str)]


def _count(columns: Mapping[str, Array]) -> int:
    return len(next(iter(columns.values())))


def _monomial(shifts: Mapping[str, Tensor], names: Sequence[str], orders: Sequence[int]) -> Tensor:
    pairs = zip(names, orders, strict=True)
    return math.prod(shifts[name] / k for name, order in pairs for k in range(1, order + 1))
