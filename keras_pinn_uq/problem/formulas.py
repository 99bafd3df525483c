"""A term as a pointwise function of coordinates, parameters and the fields' derivatives."""

from collections.abc import Mapping, Sequence
from typing import Protocol

import sympy as sp
import tensorflow as tf

from ..core.arrays import Array, Tensor
from ..derivatives.residual import ResidualFunction, TapeFunction
from ..expressions import applied, atoms_of, evaluate, symbol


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
    """A user's `GradientTape` function, as a pointwise formula like any equation."""

    def __init__(
        self,
        function: ResidualFunction,
        fields: Mapping[str, Sequence[str]],
        starts: Mapping[str, float],
        sample: Mapping[str, Array],
    ) -> None:
        try:
            self.tape = TapeFunction(function, sample, fields, starts, "float64")
        except tf.errors.InvalidArgumentError as error:  # it may hold float32 constants
            try:
                self.tape = TapeFunction(function, sample, fields, starts, "float32")
            except tf.errors.InvalidArgumentError:
                raise ValueError(f"the function failed: {error.message}") from None
        self.tape.refuse_untrained([], "make it an Unknown, or use a PhysicsModel")
        self.function, self.leaves, axes = function, [*sample, *starts], list(sample)
        self.names = {*sample, *self.tape.parameters}
        self._atoms = {
            (field, channel): applied(
                field,
                [symbol(name) for name in fields[field]],
                [channel.count(axes.index(name)) for name in fields[field]],
            )
            for field, channel in self.tape.derivatives
        }
        self.atoms = list(self._atoms.values())

    def __call__(self, known: dict[sp.Basic, Tensor], dtype: str) -> Tensor:
        like = known[symbol(self.leaves[0])]
        values = {name: tf.cast(known.get(symbol(name), like), dtype) for name in self.leaves}
        derivatives = {key: tf.cast(known[atom], dtype) for key, atom in self._atoms.items()}
        return tf.cast(self.tape(values, derivatives.get), "float64")
