"""The fixed table of operations, and the evaluation of expressions with it."""

import functools
import operator
from collections.abc import Callable, Mapping

import sympy as sp
import tensorflow as tf
from sympy.core.function import AppliedUndef

from ..core.arrays import Tensor


def _fold(combine: Callable[[Tensor, Tensor], Tensor]) -> Callable[..., Tensor]:
    return lambda *operands: functools.reduce(combine, operands)


def _acot(x: Tensor) -> Tensor:
    """atan(1 / x), as in SymPy, with a finite gradient at zero."""
    side = tf.where(x < 0, -tf.ones_like(x), 1)
    return tf.atan2(side, side * x)


OPERATIONS: dict[type, Callable[..., Tensor]] = {
    sp.Add: _fold(operator.add),
    sp.Mul: _fold(operator.mul),
    sp.Pow: tf.pow,
    sp.Max: _fold(tf.maximum),
    sp.Min: _fold(tf.minimum),
    sp.exp: tf.exp,
    sp.log: tf.math.log,
    sp.sin: tf.sin,
    sp.cos: tf.cos,
    sp.tan: tf.tan,
    sp.cot: lambda x: 1 / tf.tan(x),
    sp.sec: lambda x: 1 / tf.cos(x),
    sp.csc: lambda x: 1 / tf.sin(x),
    sp.asin: tf.asin,
    sp.acos: tf.acos,
    sp.atan: tf.atan,
    sp.atan2: tf.atan2,
    sp.acot: _acot,
    sp.asec: lambda x: tf.acos(1 / x),
    sp.acsc: lambda x: tf.asin(1 / x),
    sp.sinh: tf.sinh,
    sp.cosh: tf.cosh,
    sp.tanh: tf.tanh,
    sp.coth: lambda x: 1 / tf.tanh(x),
    sp.sech: lambda x: 1 / tf.cosh(x),
    sp.csch: lambda x: 1 / tf.sinh(x),
    sp.asinh: tf.asinh,
    sp.acosh: tf.acosh,
    sp.atanh: tf.atanh,
    sp.acoth: lambda x: tf.atanh(1 / x),
    sp.asech: lambda x: tf.acosh(1 / x),
    sp.acsch: lambda x: tf.asinh(1 / x),
    sp.erf: tf.math.erf,
    sp.erfc: tf.math.erfc,
    sp.loggamma: tf.math.lgamma,
    sp.Abs: tf.abs,
    sp.sign: tf.sign,
    sp.floor: tf.floor,
    sp.ceiling: tf.math.ceil,
    sp.Mod: tf.math.floormod,
    sp.Heaviside: lambda x, at_zero: tf.where(x == 0, at_zero, (1 + tf.sign(x)) / 2),
    sp.StrictLessThan: operator.lt,
    sp.LessThan: operator.le,
    sp.StrictGreaterThan: operator.gt,
    sp.GreaterThan: operator.ge,
    sp.Equality: tf.equal,
    sp.Unequality: tf.not_equal,
    sp.And: _fold(tf.logical_and),
    sp.Or: _fold(tf.logical_or),
    sp.Not: tf.logical_not,
    sp.ITE: tf.where,
}


def is_constant(expression: sp.Basic) -> bool:
    return isinstance(expression, sp.Expr) and bool(expression.is_number)


def evaluate(expression: sp.Basic, known: dict[sp.Basic, Tensor], dtype: str = "float64") -> Tensor:
    """Evaluate with the tensors in `known`, which also collects every subexpression."""
    if expression not in known:
        known[expression] = _compute(expression, known, dtype)
    return known[expression]


def _compute(node: sp.Basic, known: dict[sp.Basic, Tensor], dtype: str) -> Tensor:
    if node in (sp.true, sp.false):
        return tf.constant(bool(node))
    if is_constant(node):
        return tf.constant(float(node), dtype)
    if isinstance(node, sp.Piecewise):
        return _piecewise(node, known, dtype)
    if isinstance(node, sp.Pow) and is_constant(node.exp):
        return _power(evaluate(node.base, known, dtype), float(node.exp))
    return OPERATIONS[type(node)](*(evaluate(child, known, dtype) for child in node.args))


def _power(base: Tensor, exponent: float) -> Tensor:
    """Products where possible: `tf.pow` is slow, and its derivatives are NaN at zero."""
    if exponent < 0:
        return 1 / _power(base, -exponent)
    if exponent == 0.5:
        return tf.sqrt(base)
    if exponent in range(1, 9):
        return functools.reduce(operator.mul, [base] * int(exponent))
    return tf.pow(base, tf.constant(exponent, base.dtype))


def _piecewise(node: sp.Piecewise, known: Mapping[sp.Basic, Tensor], dtype: str) -> Tensor:
    shared = dict(known)
    remaining = tf.constant(True)
    result = tf.constant(float("nan"), dtype)
    for branch, condition in node.args:
        holds = evaluate(condition, shared, dtype)
        chosen, remaining = remaining & holds, remaining & ~holds
        # Without this gate, a NaN in a branch that is not chosen would reach the gradient.
        gated = {
            leaf: tf.where(chosen, known[leaf], tf.stop_gradient(known[leaf]))
            for leaf in sorted(branch.atoms(sp.Symbol, AppliedUndef), key=sp.default_sort_key)
            if leaf in known
        }
        result = tf.where(chosen, evaluate(branch, gated, dtype), result)
    return result
