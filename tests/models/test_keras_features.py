"""In a `PINN`, each feature of Keras and TFP acts, or is refused by name."""

import keras
import numpy as np
import pytest
import sympy as sp
import tensorflow as tf
import tensorflow_probability as tfp

import keras_pinn_uq as pq
from keras_pinn_uq.likelihoods import Evidential, Gaussian
from tests.problems import GRID, LEFT, LINE, u, x

a, SITES = sp.Symbol("a"), np.linspace(0, 1, 200)
SIGMA = 0.02 + 0.2 * SITES


def decay(likelihood=None, equation=None):
    values = np.random.default_rng(0).normal(np.exp(-2 * SITES), SIGMA)
    terms = {
        "decay": equation or pq.Equation(u.diff(x), -a * u),
        "start": pq.Equation(u, 1, on=LEFT),
        "probe": pq.Observed(u, values, at={x: SITES}, likelihood=likelihood),
    }
    return pq.Problem(LINE, terms, {a: pq.Unknown(1, lower=0)}, fields=[u])


def forward(likelihood=None):
    terms = {
        "decay": pq.Equation(u.diff(x), -u, None, likelihood),
        "start": pq.Equation(u, 1, LEFT),
    }
    return pq.Problem(LINE, terms)


def network(*inner, last=None, **options):
    keras.utils.set_random_seed(0)
    first = keras.layers.Dense(12, "tanh", dtype="float64", **options)
    last = last or keras.layers.Dense(1, dtype="float64")
    return keras.Sequential([keras.Input((1,), dtype="float64"), first, *inner, last])


def test_a_long_freeze_is_waited_out():
    model = pq.PINN(decay(Gaussian(pq.layers.SigmaNetwork(frozen_epochs=50))), seed=0)
    assert len(model.fit(verbose=0).epoch) > 50
    assert model.report().converged
    np.testing.assert_allclose(model.uncertainty("probe", SITES).aleatoric, SIGMA, atol=0.04)


def test_a_frozen_network_keeps_its_values_in_every_model(tmp_path):
    sigma = pq.layers.SigmaNetwork(hidden=(), floor=1e-9)
    sigma.build((None, 1))
    sigma.body.set_weights([np.array([[2.0]]), np.array([-3.0])])
    sigma.freeze()
    models = [pq.PINN(decay(Gaussian(sigma)), seed=0) for _ in range(2)]
    models[1].fit(verbose=0)
    models[1].save(tmp_path / "a.keras")
    for model in (*models, keras.saving.load_model(tmp_path / "a.keras")):
        assert model.noise_networks["probe"].frozen
        found = model.uncertainty("probe", SITES).aleatoric
        np.testing.assert_allclose(found, np.exp(2 * SITES - 3), 1e-6)


@pytest.mark.parametrize(
    ("make", "name"),
    [
        (lambda: network(keras.layers.Dropout(0.1, dtype="float64")), "Dropout"),
        (lambda: network(keras.layers.BatchNormalization(dtype="float64")), "BatchNormalization"),
        (lambda: network(kernel_regularizer="l2"), "kernel_regularizer"),
        (lambda: network(activity_regularizer="l2"), "activity_regularizer"),
        (lambda: network(kernel_constraint="non_neg"), "kernel_constraint"),
    ],
)
def test_what_a_network_would_not_get_is_refused(make, name):
    with pytest.raises(ValueError, match=f"{name}.*PhysicsModel"):
        pq.PINN(forward(), make()).fit()


def test_loss_scaling_leaves_the_step_as_it_is():
    found = []
    for wrap in (lambda optimizer: optimizer, keras.optimizers.LossScaleOptimizer):
        model = pq.PINN(forward(), network(), seed=0)
        model.compile(wrap(keras.optimizers.SGD(0.01)))
        model.fit(epochs=1, steps_per_epoch=5, verbose=0)
        found.append(model.predict(GRID)["u"])
    np.testing.assert_allclose(*found, 1e-6)


def test_the_verdict_is_about_the_moving_average():
    model = pq.PINN(forward(), network(), seed=0)
    model.compile(keras.optimizers.Adam(1e-2, use_ema=True))
    model.fit(tolerance=1e-2, verbose=0)
    assert model.report().converged
    np.testing.assert_allclose(model.predict(GRID)["u"], np.exp(-GRID), atol=5e-3)


def test_a_variable_is_followed_or_refused():
    coefficient, output = keras.Variable(0.0), np.array([[0.0, 1, 2, 1]])
    loss = tf.function(pq.losses.EvidentialRegression(coefficient))
    before = loss(np.ones(1), output)
    coefficient.assign(0.5)
    assert float(loss(np.ones(1), output) - before) == pytest.approx(2)
    for scale in (tf.Variable(0.1), keras.Variable(0.1)):
        with pytest.raises(TypeError, match="variable"):
            pq.PINN(decay(tfp.distributions.Normal(0.0, scale)))
        with pytest.raises(TypeError, match="variable"):
            Gaussian(scale)
    layer = keras.layers.Dense(1, dtype="float64", name="law")
    residual = pq.Residual(lambda at, f, tape: f["a"] * f["u"] - layer(at["x"][:, None])[:, 0])
    with pytest.raises(ValueError, match=r"'law/.*not be trained"):
        decay(equation=residual)
    layer.trainable = False
    assert "decay" in decay(equation=residual).terms


def test_datasets_and_the_usual_arguments_work(tmp_path):
    model, truth = pq.PINN(forward(), pq.layers.MLP(), 0), {"u": np.exp(-GRID)}
    pairs = tf.data.Dataset.from_tensor_slices((GRID[:, None], truth)).batch(7)
    stop = keras.callbacks.EarlyStopping("estimated_error", min_delta=1, patience=1)
    logs = model.fit(tolerance=1e-13, validation_data=pairs, callbacks=[stop], verbose=0).history
    assert len(logs["val_loss"]) == 2
    assert model.evaluate(pairs) == model.evaluate(GRID, truth, batch_size=5)
    np.testing.assert_array_equal(model.predict(pairs)["u"], model.predict(GRID)["u"])
    with pytest.raises(ValueError, match="format"):
        model.export(tmp_path / "1", format="onnx")
    with pytest.raises(ValueError, match="ReduceLROnPlateau"):
        model.fit(callbacks=[keras.callbacks.ReduceLROnPlateau()])


@pytest.mark.parametrize("term", ["probe", "decay"])
def test_an_evidential_head_is_fitted_and_reported(term, tmp_path):
    net = network(last=pq.layers.NormalInverseGamma(1, dtype="float64"))
    model = pq.PINN((decay if term == "probe" else forward)(Evidential()), net, seed=0)
    model.fit(verbose=0)
    model.save(tmp_path / "a.keras")
    assert model.report().converged
    for each in (model, keras.saving.load_model(tmp_path / "a.keras")):
        law = each.evidence(term, SITES)
        found = np.stack([law.nu, law.alpha, law.beta], 1)
        np.testing.assert_allclose(found, net(2 * SITES[:, None] - 1)[:, 1:], 1e-6)
    spread = np.sqrt(law.aleatoric_variance())
    if term == "probe":
        assert np.sqrt(np.mean(np.log(spread / SIGMA) ** 2)) < 0.25
    else:
        assert 0.5 < np.sqrt(np.mean((law.gamma / spread) ** 2)) < 2
