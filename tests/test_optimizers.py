"""Levenberg-Marquardt by itself, on least-squares problems with known answers."""

import numpy as np
import pytest
import tensorflow as tf
from scipy import optimize

from keras_pinn_uq.core.curvature import DenseLinearization
from keras_pinn_uq.optimizers import LevenbergMarquardt

TIMES = np.linspace(0, 3, 20)


def rosenbrock(w):
    return tf.stack([10 * (w[1] - w[0] ** 2), 1 - w[0]])


def decay(w):
    return w[0] * tf.exp(-w[1] * TIMES) - 2 * np.exp(-TIMES) - 0.05 * np.cos(9 * TIMES)


def step_from(optimizer, residuals, weights, trial=None):
    with tf.GradientTape() as tape:
        tape.watch(weights)
        values = residuals(weights)
    block = values, tf.transpose(tape.jacobian(values, weights))
    linear = DenseLinearization(lambda _: block, 1, len(weights))
    return optimizer.find_step(linear, trial or (lambda s: residuals(weights + s)), 0 * weights)


@pytest.mark.parametrize("residuals", [rosenbrock, decay])
def test_it_reaches_scipys_minimum_and_never_climbs(residuals):
    weights, optimizer = tf.constant([-1.2, 1.0], "float64"), LevenbergMarquardt()
    best = optimize.least_squares(
        lambda w: np.array(residuals(tf.constant(w))), weights, xtol=1e-14
    )
    losses = []
    for _ in range(15):
        step, left = step_from(optimizer, residuals, weights)
        weights = weights if step is None else weights + step
        np.testing.assert_allclose(left, residuals(weights), atol=1e-14)
        losses.append(np.sum(left**2))
    assert (np.diff(losses) <= 0).all()
    np.testing.assert_allclose(weights, best.x, 1e-5)


def test_on_a_linear_problem_its_step_is_the_ridge_solution():
    rng = np.random.default_rng(0)
    matrix, target = rng.normal(size=(9, 3)), rng.normal(size=9)
    zero = tf.zeros(3, "float64")
    step, _ = step_from(
        LevenbergMarquardt(2.0), lambda w: tf.linalg.matvec(matrix, w) - target, zero
    )
    np.testing.assert_allclose(
        step, np.linalg.solve(matrix.T @ matrix + 2 * np.eye(3), target @ matrix)
    )


def test_where_every_trial_is_not_finite_it_stays_and_damps_more():
    optimizer, start = LevenbergMarquardt(), tf.zeros(2, "float64")
    assert step_from(optimizer, rosenbrock, start, lambda step: step * np.nan)[0] is None
    assert optimizer.damping.numpy() > 1
