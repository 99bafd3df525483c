"""However a graph is run, it computes what its function does."""

import numpy as np
import pytest
import tensorflow as tf

from keras_pinn_uq.core.graphs import graph


@tf.function(autograph=False)
def traced_beforehand(x):
    return tf.cond(x[0] > 0, lambda: 2 * x, lambda: x)


@pytest.mark.parametrize(
    "double",
    [
        lambda x: 2 * x,
        lambda x: tf.map_fn(lambda each: 2 * each, x),
        lambda x: tf.switch_case(tf.cast(x[0], "int32"), [lambda: x, lambda: 2 * x]),
        lambda x: tf.numpy_function(lambda each: 2 * each, [x], "float64"),
        lambda x: tf.py_function(lambda each: 2 * each, [x], "float64"),
        traced_beforehand,
    ],
)
def test_a_users_function_may_branch_loop_or_call_python(double):
    found = graph(lambda x: {"twice": double(x)})(tf.constant([1.0, 3.0], "float64"))
    np.testing.assert_array_equal(found["twice"], [2, 6])


def test_a_graph_reads_and_writes_variables_as_they_are_now():
    total = tf.Variable(1.0)

    def add(amount):
        total.assign_add(amount)

    add, read = graph(add), graph(lambda: total + 0)
    assert read() == 1
    assert add(tf.constant(2.0)) is None
    assert read() == 3
