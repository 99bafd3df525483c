"""A `Residual` on the user's own Keras model, under both kinds of optimizer."""

import keras
import numpy as np
import pytest
import tensorflow as tf

import keras_pinn_uq as pq
from tests.problems import GRID, LEFT, LINE, poisson, relative_error, skip_network, u

TRUTH = 1 / (1 + GRID)


def riccati(at, fields, tape):
    return tape.gradient(fields["u"], at["x"]) + fields["u"] ** 2


@pytest.mark.parametrize(
    ("optimizer", "dtype", "accuracy"), [(None, "float64", 1e-4), ("adam", "float32", 3e-2)]
)
def test_it_trains_and_gets_a_band(optimizer, dtype, accuracy):
    terms = {"riccati": pq.Residual(riccati), "start": pq.Equation(u, 1, on=LEFT)}
    network = skip_network(dtype=dtype)
    before = network.get_weights()
    model = pq.PINN(pq.Problem(LINE, terms, fields=[u]), network=network, seed=0)
    model.compile(optimizer and keras.optimizers.Adam(1e-2))
    model.fit(epochs=6, verbose=0)
    values = model.predict(GRID)["u"]
    assert relative_error(values, TRUTH) < accuracy
    low, high = model.interval(u, GRID)
    assert np.mean((low < TRUTH) & (high > TRUTH)) > 0.8
    assert np.mean(high - low) < 10 * accuracy * TRUTH.std()
    for old, new in zip(before, network.get_weights(), strict=True):
        assert old.shape == new.shape
        assert not np.array_equal(old, new)


def test_a_first_order_step_is_traced_once_and_is_one_xla_program():
    """XLA compiles anew at every step if it needs a weight's value while compiling."""
    model = pq.PINN(poisson().problem, seed=0)
    model.compile("adam")
    traces, train_step = [], model.train_step

    def counting(data):
        traces.append(tf.executing_eagerly())
        return train_step(data)

    model.train_step = counting
    losses = model.fit(epochs=3, steps_per_epoch=4, verbose=0).history["loss"]
    assert traces == [False]
    assert losses[-1] < losses[0]
    (step,) = model.engine.traces.values()
    assert step.function_def.attr["_XlaMustCompile"].b
    nested = step.graph.as_graph_def().library.function
    assert not [f.signature.name for f in nested if f.attr["_XlaMustCompile"].b]
