"""Networks too large for dense algebra, and jobs too large for memory."""

import numpy as np
import pytest
import sympy as sp
import tensorflow as tf

import keras_pinn_uq as pq
from keras_pinn_uq.core import curvature, memory
from keras_pinn_uq.residuals import Batch, Evaluator, Rows, State
from tests.problems import GRID, LINE, poisson, skip_network, u, x


@pytest.mark.parametrize("optimizer", [None, "adam"])
def test_too_many_points_are_refused_with_the_estimate(optimizer):
    model = pq.PINN(poisson().problem, seed=0)
    model.compile(optimizer)
    before = model.get_weights()
    with pytest.raises(ValueError, match=r"about [\d,.]+ GiB.*collocation points \(`batch_size`\)"):
        model.fit(batch_size=10**11)
    np.testing.assert_equal(model.get_weights(), before)


def test_a_containers_limit_counts(monkeypatch, tmp_path):
    monkeypatch.setattr(memory, "CONTAINER_LIMIT", tmp_path / "memory.max")
    memory.CONTAINER_LIMIT.write_text("max\n")
    memory.require({"a trifle": 1e6})
    memory.CONTAINER_LIMIT.write_text("1000\n")
    with pytest.raises(ValueError, match="a trifle"):
        memory.require({"a trifle": 1e6})


@pytest.mark.parametrize("compiled", [False, True])
def test_chosen_columns_are_those_of_the_whole_jacobian(compiled):
    v = sp.Function("v")(x)
    problem = pq.Problem(
        LINE, {"a": pq.Equation(u.diff(x, 2), v), "b": pq.Equation(v.diff(x), u**2)}
    )
    model = pq.PINN(problem, {u: pq.layers.MLP([4, 3]), v: skip_network()}, seed=0)
    formulas = [term.formula for term in problem.terms.values()]
    evaluator = Evaluator(model.engine.trial, formulas, compiled)
    whole = model.engine.trial.layout().state()
    rows = dict.fromkeys(range(2), Rows(GRID[:, None]))
    expected = Batch(evaluator, rows).dense(whole)[1]
    some = State(whole.layout, whole.vector, whole.columns[::3])
    found = Batch(Evaluator(model.engine.trial, formulas, compiled), rows).dense(some)[1]
    np.testing.assert_allclose(found, expected[:, some.directions], 1e-9, 1e-12)


def test_jacobians_that_are_not_kept_are_formed_again(monkeypatch):
    jacobians = np.random.default_rng(0).standard_normal((3, 4, 5))
    monkeypatch.setattr(curvature, "KEPT_BYTES", jacobians[0].nbytes)
    ones = tf.ones(5, "float64")
    linear = curvature.DenseLinearization(lambda i: (ones, tf.constant(jacobians[i])), 3, 4)
    whole, rows = np.hstack(jacobians), np.arange(15.0)
    np.testing.assert_allclose(linear.gram, whole @ whole.T)
    np.testing.assert_allclose(linear.transposed(tf.constant(rows)), whole @ rows)


def test_a_network_past_the_dense_limit_converges_with_a_band():
    case = poisson()
    model = pq.PINN(case.problem, pq.layers.MLP([64, 64]), seed=0)
    model.fit(verbose=0, batch_size=1000, steps_per_epoch=5, tolerance=1e-3)
    points, truth = case.sample()
    assert model.engine.trial.layout().state().solved < model.networks[0].count_params()
    assert model.report().converged
    assert case.error(model) < 1e-3
    assert pq.metrics.coverage(truth, model.distribution(u, points)) > 0.9


def test_a_band_on_very_many_points_is_the_same(monkeypatch):
    model, points = pq.PINN(poisson().problem, seed=0), np.linspace(0, 1, 2500)
    expected = model.distribution(u.diff(x), points)
    monkeypatch.setattr(pq.posteriors.queries, "COMPILED_POINTS", 2000)
    found = model.distribution(u.diff(x), points)
    np.testing.assert_allclose(found.mean(), expected.mean(), 1e-9)
    np.testing.assert_allclose(found.stddev(), expected.stddev(), 1e-6)
