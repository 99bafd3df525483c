"""The losses against closed forms, SciPy and finite differences, and inside Keras."""

import keras
import numpy as np
import pytest
import tensorflow as tf
import tensorflow_probability as tfp
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

from keras_pinn_uq.layers import NormalInverseGamma
from keras_pinn_uq.losses import (
    EvidentialRegression,
    GaussianNLL,
    NegativeLogLikelihood,
    evidential_terms,
)

positive = st.floats(-3, 3).map(lambda exponent: 10**exponent)
OUTPUT = np.array([[0.3, 0.7, 2.5, 1.1], [-1.0, 4.0, 300.0, 90.0], [2.0, 0.1, 1.1, 0.2]])
TARGETS = np.array([0.1, 0.4, -3.0])


@keras.saving.register_keras_serializable("tests")
def laplace(predictions):
    return tfp.distributions.Laplace(predictions[..., 0], predictions[..., 1])


LOSSES = {
    "evidential": (EvidentialRegression(0.3, "meinert"), 4),
    "gaussian": (GaussianNLL(), 2),
    "own": (NegativeLogLikelihood(laplace), 2),
}
each_loss = pytest.mark.parametrize(("loss", "width"), LOSSES.values(), ids=LOSSES)


@given(st.floats(-50, 50), positive, positive, positive)
def test_terms_match_the_closed_form_and_scipy(r, nu, excess, beta):
    alpha, omega = 1 + excess, 2 * beta * (1 + nu)
    output, scale = np.array([[0, nu, alpha, beta]]), np.sqrt(omega / (2 * nu * alpha))
    closed = np.log(np.pi / nu) / 2 - alpha * np.log(omega)
    closed += (alpha + 0.5) * np.log(r**2 * nu + omega)
    closed += special.gammaln(alpha) - special.gammaln(alpha + 0.5)
    nll, amini = (term.numpy().item() for term in evidential_terms([r], output))
    assert nll == pytest.approx(closed, rel=1e-10, abs=1e-10)
    assert nll == pytest.approx(-stats.t.logpdf(r, 2 * alpha, 0, scale), rel=1e-10, abs=1e-10)
    assert amini == pytest.approx(abs(r) * (2 * nu + alpha))
    total = EvidentialRegression(0.5, "meinert")([r], output).numpy()
    assert total == pytest.approx(closed + 0.5 * (r / scale) ** 2 * (2 * nu + alpha))


@pytest.mark.parametrize("regularizer", ["amini", "meinert"])
@pytest.mark.parametrize(("dtype", "rtol"), [("float64", 1e-6), ("float32", 1e-4)])
def test_gradients_match_finite_differences(regularizer, dtype, rtol):
    for term in (0, 1):
        output = tf.Variable(OUTPUT, dtype=dtype)
        with tf.GradientTape() as tape:
            value = evidential_terms(TARGETS, output, regularizer)[term]
        for column, gradient in enumerate(tape.gradient(value, output).numpy().T):
            step = 1e-5 * OUTPUT * np.eye(4)[column]
            up, down = (
                evidential_terms(TARGETS, OUTPUT + s, regularizer)[term] for s in (step, -step)
            )
            expected = (up - down).numpy()[:, 0] / (2 * step[:, column])
            np.testing.assert_allclose(gradient, expected, rtol=rtol)


def test_gaussian_matches_scipy_without_rounding():
    means, scales = 1e9 + np.array([[0.5, 0.1]]), np.array([[0.3, 2.0]])
    targets = means + np.array([0.25, -1.0])
    expected = -stats.norm.logpdf(targets, means, scales).mean()
    assert GaussianNLL()(targets, np.c_[means, scales]).numpy() == pytest.approx(expected, 1e-6)


def test_any_distribution_gives_one_loss_per_sample():
    tfd, means, targets = tfp.distributions, OUTPUT[:, :2], OUTPUT[:, 2:] / 100
    expected = -stats.norm.logpdf(targets, means)
    joint = NegativeLogLikelihood(tfd.MultivariateNormalDiag, reduction=None)
    np.testing.assert_allclose(joint(targets, means), expected.sum(1))
    apart = NegativeLogLikelihood(lambda p: tfd.Normal(p, 1), reduction=None)
    np.testing.assert_allclose(apart(targets, means), expected.mean(1))
    classes = NegativeLogLikelihood(tfd.Categorical, reduction=None)
    np.testing.assert_allclose(classes([1, 1, 1], means), -special.log_softmax(means, 1)[:, 1])


@each_loss
def test_targets_and_weights_pair_up_by_row(loss, width):
    output, weights = OUTPUT[:, :width], np.array([2.0, 0.0, 0.5])
    rows = [loss(TARGETS[i : i + 1], output[i : i + 1]).numpy() for i in range(3)]
    for targets in (TARGETS, TARGETS[:, None]):
        for given_weights in (weights, weights[:, None]):
            assert loss(targets, output, given_weights).numpy() == pytest.approx(weights @ rows / 3)
    for shape in [(1,), (3, 3), (1, 3), ()]:
        with pytest.raises(ValueError, match="Expected targets of shape"):
            loss(np.zeros(shape), output)


@each_loss
def test_a_model_trains_and_survives_saving(loss, width, tmp_path):
    keras.utils.set_random_seed(0)
    head = NormalInverseGamma() if width == 4 else keras.layers.Dense(2, "softplus")
    net = keras.Sequential([keras.Input((1,)), head])
    net.compile(keras.optimizers.SGD(0.01), loss=loss)
    data = TARGETS[:, None] / 3, TARGETS, np.array([1.0, 2.0, 0.5])
    before = net.train_on_batch(*data)
    net.save(tmp_path / "net.keras")
    loaded = keras.saving.load_model(tmp_path / "net.keras")
    after = loss(TARGETS, net(data[0]), data[2]).numpy()
    assert after < before
    assert loaded.loss.dtype == "float64"
    assert loaded.loss(TARGETS, loaded(data[0]), data[2]).numpy() == after


def test_bad_arguments_are_refused():
    with pytest.raises(ValueError, match="amini"):
        EvidentialRegression(regularizer="l2")
    with pytest.raises(ValueError, match="negative"):
        EvidentialRegression(-1)
    with pytest.raises(ValueError, match="means, then the scales"):
        GaussianNLL()(TARGETS, OUTPUT[:, :3])
    with pytest.raises(TypeError, match="function from predictions"):
        NegativeLogLikelihood(tfp.distributions.Normal(0, 1))
