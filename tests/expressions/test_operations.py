"""Expressions evaluate as SymPy evaluates them."""

import numpy as np
import pytest
import sympy as sp
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from keras_pinn_uq.expressions import evaluate, lower, symbol
from keras_pinn_uq.expressions.operations import OPERATIONS

x, y = symbol("x"), symbol("y")
POINTS = np.array([[-0.7, 0.3, 0.9], [0.6, -1.3, 0.2]])


def assert_like_sympy(expression, points=POINTS):
    known = dict(zip((x, y), map(tf.constant, points), strict=True))
    expected = [float(expression.subs({x: a, y: b})) for a, b in points.T]
    np.testing.assert_allclose(evaluate(lower(expression), known), expected, 1e-11, 1e-13)


FUNCTIONS = [f for f in OPERATIONS if issubclass(f, sp.Function) and f.nargs == {1}]


@pytest.mark.parametrize("function", FUNCTIONS)
def test_each_function(function):
    positive = function in (sp.log, sp.acosh, sp.loggamma, sp.asec, sp.acsc, sp.acoth)
    points = 1 / (POINTS + 2) if function is sp.asech else POINTS + 2 * positive
    assert_like_sympy(function(x), points)


@pytest.mark.parametrize(
    "expression",
    [
        sp.atan2(x, y),
        sp.Mod(x, y),
        sp.Heaviside(x - 0.3) + sp.Heaviside(y),
        x**-3 + y**11 + sp.sqrt(x + 1) + (x + 1) ** y + 0.1 * 2**x,
        sp.Piecewise((x, (x > 0) & (y > 0)), (y, (x <= -0.7) | (y >= 5)), (3, True)),
    ],
    ids=str,
)
def test_other_operations(expression):
    assert_like_sympy(expression)


def grow(inner):
    unary = st.sampled_from([sp.sin, sp.tanh, sp.Abs, lambda a: 1 / (1 + a**2)])
    binary = st.sampled_from([sp.Add, sp.Mul, lambda a, b: a - b])
    return st.builds(lambda f, a: f(a), unary, inner) | st.builds(
        lambda f, a, b: f(a, b), binary, inner, inner
    )


@given(st.recursive(st.sampled_from([x, y, sp.pi, sp.Float(0.1), sp.S.Half]), grow, max_leaves=8))
def test_random_expressions(expression):
    assert_like_sympy(expression)


def test_a_branch_that_is_not_chosen_leaves_the_gradient_finite():
    values = tf.constant([-1.0, 4.0], "float64")
    with tf.GradientTape() as tape:
        tape.watch(values)
        result = evaluate(lower(sp.Piecewise((sp.sqrt(x), x > 0), (x, True))), {x: values})
    np.testing.assert_array_equal(tape.gradient(result, values), [1, 0.25])
