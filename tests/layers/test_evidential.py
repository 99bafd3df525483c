"""The evidential layer, alone and under its loss."""

import itertools

import keras
import numpy as np
import pytest
import tensorflow as tf

import keras_pinn_uq as pq


def passing_logits_through(units, dtype):
    layer = pq.layers.NormalInverseGamma(units, dtype=dtype)
    layer.build((None, 4 * units))
    layer.dense[0].kernel.assign(np.eye(4 * units))
    return layer


@pytest.mark.parametrize("leading", [(3,), (2, 3), (2, 1, 3)])
def test_columns_are_grouped_by_parameter(leading):
    logits = np.random.default_rng(0).normal(size=(*leading, 8))
    output = passing_logits_through(2, "float64")(logits).numpy()
    np.testing.assert_array_equal(output[..., :2], logits[..., :2])
    expected = np.logaddexp(0, logits[..., 2:]) + np.array([0, 0, 1, 1, 0, 0])
    np.testing.assert_allclose(output[..., 2:], expected, atol=2e-6, rtol=0)


@pytest.mark.parametrize("regularizer", ["amini", "meinert"])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_extreme_logits_and_targets_stay_finite(dtype, regularizer):
    rows = np.array(list(itertools.product(*[[-100, 0, 100]] * 4, [0, 100, -1e5, 1e5])))
    layer, logits = passing_logits_through(1, dtype), tf.constant(rows[:, :4], dtype)
    loss = pq.losses.EvidentialRegression(1, regularizer, reduction=None)
    with tf.GradientTape() as tape:
        tape.watch(logits)
        output = layer(logits)
        values = loss(rows[:, 4], output)
    gradients = tape.gradient(values, [logits, *layer.trainable_variables])
    variance = pq.distributions.NormalInverseGamma.from_output(output).epistemic_variance()
    assert all(np.isfinite(array).all() for array in [values, variance, *gradients])


def test_mixed_precision_keeps_alpha_above_one():
    assert passing_logits_through(1, "mixed_float16")(-100 * keras.ops.ones((1, 4)))[0, 2] > 1


@pytest.mark.parametrize("units", [0, 1.5])
def test_bad_units_are_refused(units):
    with pytest.raises(ValueError, match="positive integer"):
        pq.layers.NormalInverseGamma(units)
