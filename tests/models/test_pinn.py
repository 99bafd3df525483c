"""The model as a Keras user meets it."""

import subprocess
import sys

import keras
import numpy as np
import pandas as pd
import pytest
import sympy as sp
import tensorflow_probability as tfp

import keras_pinn_uq as pq
from tests.problems import GRID, fitted, poisson, skip_network, u, x

CASE = poisson()
TRUTH = np.sin(np.pi * GRID)


@pytest.fixture(scope="module")
def run(method):
    model, seen = pq.PINN(CASE.problem, seed=0), []
    callback = keras.callbacks.LambdaCallback(on_epoch_end=lambda _, logs: seen.append(dict(logs)))
    history = model.fit(verbose=0, callbacks=[callback], validation_data=({x: GRID}, {"u": TRUTH}))
    return model, history, seen


@pytest.fixture(scope="module")
def model(run):
    return run[0]


def test_fit_meets_its_tolerance_and_says_so(model):
    report = model.report()
    assert report.converged
    assert CASE.error(model) / 5 < report.estimated_error["u"] < 1e-4
    assert CASE.error(model) < 1e-4
    assert all(word in str(report) for word in ("Converged", "poisson", "ends"))


def test_history_and_callbacks_see_each_term_and_the_validation(run):
    model, history, seen = run
    assert isinstance(history, keras.callbacks.History)
    for name in ("loss", "poisson_loss", "ends_loss", "val_loss"):
        assert history.history[name] == [logs[name] for logs in seen]
    last = seen[-1]
    assert last["loss"] == pytest.approx(last["poisson_loss"] + last["ends_loss"], abs=0)
    squared = np.mean((model.predict(GRID)["u"] - TRUTH) ** 2)
    assert last["val_loss"] == pytest.approx(squared, abs=0)


def test_evaluate(model):
    assert model.evaluate(GRID, {u: TRUTH + 2}, return_dict=True)["loss"] == pytest.approx(4, 1e-3)
    logs = model.evaluate(return_dict=True)
    assert list(logs) == ["loss", "poisson_loss", "ends_loss"]
    assert 0 < logs["loss"] < 1e-6
    with pytest.raises(ValueError, match="100 readings but 101 points"):
        model.evaluate(GRID, {"u": TRUTH[1:]})


def test_predict_takes_every_form_of_points(model):
    for points in (GRID, GRID[:, None], {"x": list(GRID)}, pd.DataFrame({x: GRID})):
        np.testing.assert_allclose(model.predict(points)["u"], TRUTH, atol=1e-4, strict=True)
    assert model.predict({x: 0.5})["u"].shape == ()
    assert model.predict({x: GRID[:6].reshape(2, 3)})["u"].shape == (2, 3)


def test_distributions_of_expressions(model):
    points = np.array([0.2, 0.7])
    law = model.distribution(u.diff(x) ** 2, points)
    assert isinstance(law, tfp.distributions.Distribution)
    assert law.batch_shape == (2,)
    np.testing.assert_allclose(law.mean(), (np.pi * np.cos(np.pi * points)) ** 2, 1e-3)
    joint = model.distribution(u, points, joint=True)
    assert joint.event_shape == (2,)
    spread = model.distribution("u", points).stddev()
    np.testing.assert_allclose(np.diag(joint.covariance()), spread**2, 1e-6)


def test_interval_on_two_points_gives_both_ends_of_each(model):
    """TFP broadcasts two probabilities against a batch of two."""
    law = model.distribution(u, [0.2, 0.7])
    low, high = model.interval(u, [0.2, 0.7], level=0.9)
    np.testing.assert_allclose([law.cdf(low), law.cdf(high)], [[0.05] * 2, [0.95] * 2], 1e-4)
    with pytest.raises(ValueError, match="level"):
        model.interval(u, [0.2], level=95)


def test_points_outside_the_domain_are_flagged(model):
    with pytest.warns(pq.ExtrapolationWarning):
        inside, outside = model.distribution(u, [0.5, 2.0]).stddev()
    assert outside > 100 * inside


def test_one_seed_gives_one_result_whatever_else_runs(model, method):
    twin, other = pq.PINN(CASE.problem, seed=0), pq.PINN(CASE.problem, seed=1)
    expected = model.predict(GRID)["u"]
    other.fit(verbose=0)
    twin.fit(verbose=0)
    np.testing.assert_array_equal(twin.predict(GRID)["u"], expected)
    np.testing.assert_array_equal(model.predict(GRID)["u"], expected)
    assert np.array_equal(other.predict(GRID)["u"], expected) == (method == "splines")


def test_ctrl_c_propagates_and_leaves_a_usable_model():
    def interrupt(batch, logs):
        if batch == 2:
            raise KeyboardInterrupt

    model = pq.PINN(CASE.problem, seed=0)
    with pytest.raises(KeyboardInterrupt):
        model.fit(verbose=0, callbacks=keras.callbacks.LambdaCallback(on_train_batch_end=interrupt))
    assert not model.report().converged
    assert np.all(model.distribution(u, GRID).stddev() > 0)
    model.fit(verbose=0)
    assert CASE.error(model) < 1e-4


def test_epochs_is_a_cap_and_the_full_logs_name_the_terms(capsys):
    model = pq.PINN(CASE.problem, pq.layers.MLP(), 0)
    assert model.fit(epochs=2, steps_per_epoch=1, verbose=2).epoch == [0, 1]
    assert int(model.optimizer.iterations.numpy()) == 2
    assert "poisson_loss" in capsys.readouterr().out


def test_backup_does_not_leave_its_epoch_to_the_next_fit(tmp_path):
    def interrupt(epoch, logs):
        if epoch == 1:
            raise KeyboardInterrupt

    model, options = pq.PINN(CASE.problem, pq.layers.MLP(), 0), {"steps_per_epoch": 1, "verbose": 0}
    backup = keras.callbacks.BackupAndRestore(str(tmp_path / "backup"))
    stop = keras.callbacks.LambdaCallback(on_epoch_begin=interrupt)
    with pytest.raises(KeyboardInterrupt):
        model.fit(epochs=2, callbacks=[backup, stop], **options)
    assert model.fit(epochs=2, callbacks=[backup], **options).epoch == [1]
    assert model.fit(epochs=1, **options).epoch == [0]


def test_levenberg_marquardt_refuses_float32_and_names_the_remedy():
    with pytest.raises(ValueError, match=r"float64.*adam"):
        fitted(CASE.problem, network=skip_network(dtype="float32"))


@pytest.mark.parametrize("activation", ["relu", "leaky_relu"])
def test_relu_under_a_second_derivative_is_refused(activation):
    with pytest.raises(ValueError, match=r"poisson.*zero almost everywhere"):
        pq.PINN(CASE.problem, network=pq.layers.MLP([4], activation=activation))


@pytest.mark.parametrize("options", [{"tolerance": 0}, {"batch_size": {"typo": 8}}, {"x": GRID}])
def test_bad_fit_arguments_are_refused(model, options):
    with pytest.raises((TypeError, ValueError), match=next(iter(options))):
        model.fit(**options)


def test_unknown_names_are_refused(model):
    with pytest.raises(ValueError, match="'v'"):
        model.distribution(sp.Function("v")(x), GRID)


def test_import_changes_no_global_state(pytestconfig):
    script = """
import os, random, sys, warnings
import keras, numpy as np, tensorflow as tf, tensorflow_probability as tfp
import pandas, scipy.linalg, scipy.optimize, scipy.special, scipy.stats, sympy, threadpoolctl
tfp.distributions.Normal

def state():
    return (
        keras.config.floatx(), keras.config.dtype_policy().name, random.getstate(),
        np.random.get_state()[1].tolist(), np.geterr(), dict(os.environ), list(warnings.filters),
        tf.config.functions_run_eagerly(), tf.get_logger().level, list(tf.get_logger().filters),
        "matplotlib.pyplot" in sys.modules,
    )

before = state()
import keras_pinn_uq
changed = [index for index, (a, b) in enumerate(zip(before, state())) if a != b]
assert not changed, changed
tf.config.threading.set_intra_op_parallelism_threads(1)  # raises once the runtime has started
"""
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=pytestconfig.rootpath, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr


def test_the_one_layer_that_is_not_float64_is_named():
    layers = keras.layers
    hidden, last = (layers.Dense(n, dtype="float64") for n in (4, 1))
    network = keras.Sequential([hidden, layers.Activation("tanh", name="forgotten"), last])
    network(np.zeros((1, CASE.problem.domain.dimension)))
    with pytest.raises(ValueError, match=r"'forgotten'\] compute in float32"):
        fitted(CASE.problem, network=network)


@pytest.mark.parametrize(("verbose", "counted"), [("auto", False), (2, True)])
def test_a_fit_shows_one_line_unless_asked_for_more(verbose, counted, capsys):
    x = sp.Symbol("x")
    problem = pq.Problem(pq.Box({x: (0, 1)}), {"sine": pq.Equation(sp.Function("u")(x), sp.sin(x))})
    pq.PINN(problem, seed=0).fit(verbose=verbose)
    output = capsys.readouterr().out
    assert ("Epoch 1/500" in output, len(output.splitlines()) > 1) == (counted, counted)
    assert "error" in output
