import contextlib
import json

import numpy as np
import pytest
import sympy as sp
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

from keras_pinn_uq.expressions import evaluate, lower, symbol
from keras_pinn_uq.expressions.operations import OPERATIONS
from keras_pinn_uq.expressions.tree import from_tree, to_tree

x = sp.Symbol("x")
names = st.sampled_from([*(kind.__name__ for kind in OPERATIONS), "Piecewise", "eval", "number"])
children = st.lists(st.integers(-1, 5), max_size=4)
junk = st.recursive(
    st.none() | st.floats() | st.integers() | st.text(max_size=3), st.lists, max_leaves=4
)
nodes = st.one_of(
    st.tuples(names, children).map(list),
    st.tuples(st.just("apply"), st.just("u"), children, children).map(list),
    st.tuples(names | st.just("symbol"), junk).map(list),
    junk,
)
LEAVES = [["symbol", "x"], ["number", 1e300], ["StrictLessThan", [0, 1]], ["boolean", True]]


@settings(max_examples=600)
@given(st.lists(nodes, min_size=1, max_size=3))
def test_any_tree_is_refused_or_survives_a_round_trip(extra):
    try:
        expression = from_tree([*LEAVES, *extra])
    except ValueError:
        return
    assert from_tree(to_tree(expression)) == expression
    with contextlib.suppress(KeyError):  # it holds a field, for which we give no value
        assert tf.is_tensor(evaluate(expression, {symbol("x"): tf.ones(2, "float64")}))


@pytest.mark.parametrize(
    "expression",
    [
        sp.sqrt(2) * x / sp.pi + sp.exp(-(x**2)) / 3,
        sp.Piecewise((x, (x > 0.2) & (x < 0.7)), (sp.Abs(x - 1), True)),
        sp.Max(x, 0.5) * sp.Heaviside(x - 0.4) + sp.atan2(x, 2),
    ],
)
def test_a_saved_expression_keeps_its_values(expression):
    points = np.linspace(0.05, 0.95, 10)
    loaded = from_tree(json.loads(json.dumps(to_tree(lower(expression)))))
    assert loaded == lower(expression)
    values = evaluate(loaded, {symbol("x"): tf.constant(points)})
    np.testing.assert_allclose(values, [float(expression.subs(x, p)) for p in points], 1e-13)


@pytest.mark.parametrize(
    "tree",
    [
        [["symbol", "x"], *(["Add", [i, i]] for i in range(60))],  # 2^60 nodes, once expanded
        [["symbol", "x"], *(["sin", [i]] for i in range(200))],
        [["number", 9e99], ["Pow", [0, 0]]],
    ],
)
def test_trees_that_would_take_for_ever_are_refused(tree):
    with pytest.raises(ValueError, match=r"limit|one number"):
        from_tree(tree)
