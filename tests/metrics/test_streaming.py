"""The Keras metrics and the `Predictive` layer, against SciPy."""

import keras
import numpy as np
import pytest
import tensorflow as tf
import tensorflow_probability as tfp
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, stats

import keras_pinn_uq as pq

OUTPUT, TARGETS = np.array([[0.0, 1, 1.5, 1], [1, 2, 40, 0.5]]), np.array([0.3, 1.4])
MEAN, NU, ALPHA, BETA = OUTPUT.T
LOGISTIC = pq.losses.NegativeLogLikelihood(lambda o: tfp.distributions.Logistic(o[:, 0], o[:, 1]))
CASES = [
    (
        pq.losses.EvidentialRegression(),
        4,
        stats.t(2 * ALPHA, MEAN, np.sqrt(BETA / ALPHA * (1 + 1 / NU))),
    ),
    (pq.losses.GaussianNLL(), 2, stats.norm(MEAN, NU)),
    (LOGISTIC, 2, stats.logistic(MEAN, NU)),
]


@pytest.mark.parametrize(("loss", "columns", "truth"), CASES)
def test_each_metric_is_its_weighted_mean_over_batches(loss, columns, truth):
    def logged(metric):
        for row, weight in enumerate([1.0, 3.0]):
            metric.update_state(TARGETS[[row]], OUTPUT[[row], :columns], [weight])
        return float(metric.result())

    crps = integrate.quad_vec(
        lambda z: truth.cdf(TARGETS - z) ** 2 + truth.sf(TARGETS + z) ** 2, 0, np.inf
    )[0]
    shares, inside = np.array([0.25, 0.75]), np.abs(truth.cdf(TARGETS) - 0.5) < 0.1
    assert logged(pq.metrics.RMSE(loss)) == pytest.approx(np.sqrt(shares @ (TARGETS - MEAN) ** 2))
    assert logged(pq.metrics.NLL(loss)) == pytest.approx(-shares @ truth.logpdf(TARGETS))
    assert logged(pq.metrics.CRPS(loss)) == pytest.approx(shares @ crps, 2e-3)
    assert logged(pq.metrics.Coverage(loss, 0.2)) == shares @ inside
    band = pq.layers.Predictive(loss, 0.8)(OUTPUT[:, :columns])
    found = [np.ravel(band[name]) for name in ("mean", "stddev", "lower", "upper")]
    np.testing.assert_allclose(found, [truth.mean(), truth.std(), *truth.interval(0.8)])


@given(st.floats(-2, 8), st.floats(-50, 50))
def test_the_evidential_loss_is_students_log_density_at_any_alpha(exponent, target):
    alpha = 10**exponent
    found = pq.losses.EvidentialRegression(0)([target], np.array([[0, 1, alpha, alpha / 2]]))
    assert float(found) == pytest.approx(-stats.t.logpdf(target, 2 * alpha), 1e-9)


def test_a_plain_model_logs_and_serves_its_band(tmp_path):
    loss, x = pq.losses.EvidentialRegression(), np.linspace(0, 1, 8, dtype="float32")[:, None]
    model = keras.Sequential([keras.Input((1,)), pq.layers.NormalInverseGamma(1)])
    model.compile("adam", loss, metrics=[pq.metrics.RMSE(loss)])
    assert "rmse" in model.fit(x, x, verbose=0).history
    keras.Model(model.inputs[0], pq.layers.Predictive(loss)(model.outputs[0])).save(
        tmp_path / "a.keras"
    )
    keras.saving.load_model(tmp_path / "a.keras").export(tmp_path / "1", verbose=False)
    loaded = tf.saved_model.load(tmp_path / "1")
    served = loaded.serve(x)
    np.testing.assert_allclose(served["lower"], loss.distribution(model(x)).quantile(0.025), 1e-5)


def test_large_targets_are_exact_in_float64():
    keras.config.set_floatx("float64")
    try:
        model = keras.Sequential([keras.layers.Identity(dtype="float64")])
        model.compile(loss=pq.losses.GaussianNLL())
        found = model.evaluate(np.array([[1e8, 1]]), np.array([1e8 + 1]), verbose=0)
    finally:
        keras.config.set_floatx("float32")
    assert found == pytest.approx(-stats.norm.logpdf(1))
