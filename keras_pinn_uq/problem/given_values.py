"""Evaluating the functions that are not fields."""

from collections.abc import Sequence

import numpy as np
import sympy as sp
import tensorflow as tf

from ..core.arrays import Tensor
from ..derivatives import closure
from ..derivatives.tape import tape_derivatives
from ..expressions import evaluate
from .given import NORMAL, Table
from .problem import Problem


def given_value(
    problem: Problem, atom: sp.Expr, known: dict[sp.Basic, Tensor], points: Sequence[Tensor]
) -> Tensor:
    """`known` holds the fields and coordinates; `points` are the latter, in order."""
    if atom.name == NORMAL:
        key = sp.Symbol(NORMAL)
        if key not in known:
            known[key] = problem.domain.normals(tf.stack(points, 1))
        return known[key][:, problem.domain.names.index(atom.args[0].name)]
    function = problem.given[atom.name]
    arguments = [evaluate(argument, known) + tf.zeros_like(points[0]) for argument in atom.args]
    if isinstance(function, Table):
        return function(arguments[0], atom.orders[0])

    def call(columns: list[Tensor]) -> Tensor:
        return tf.reshape(tf.cast(function(tf.stack(columns, 1)), "float64"), [-1, 1])

    channel = tuple(np.repeat(range(len(arguments)), atom.orders).tolist())
    return tape_derivatives(call, arguments, closure([channel]))[channel][0]
