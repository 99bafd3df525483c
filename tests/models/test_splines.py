"""Splines inside Keras: weights that grow, files, and the way back to a network."""

import keras
import numpy as np
import pytest
import sympy as sp
import tensorflow as tf

import keras_pinn_uq as pq
from tests.problems import GRID, fitted, hot_rod, poisson
from tests.saving.models import decay, moments


def test_the_layer_trains_in_a_plain_model():
    network = keras.Sequential([keras.Input((1,), dtype="float64"), pq.layers.Splines()])
    network.compile(keras.optimizers.Adam(0.05), "mse", steps_per_execution=300)
    at = 2 * GRID[:, None] - 1
    pairs = tf.data.Dataset.from_tensors((at, np.sin(3 * at))).repeat()
    network.fit(pairs, steps_per_epoch=300, verbose=0)
    np.testing.assert_allclose(network(at), np.sin(3 * at), atol=0.01)


def test_weights_move_between_meshes(tmp_path):
    case = hot_rod()
    model = fitted(case.problem)
    assert model.report().method == "splines"
    model.save_weights(tmp_path / "rod.weights.h5")
    first, second, blank = (pq.PINN(case.problem) for _ in range(3))
    first.set_weights(model.get_weights())
    second.load_weights(tmp_path / "rod.weights.h5")
    assert all(case.error(own) == case.error(model) for own in (first, second))
    assert first.report().converged
    model.set_weights(blank.get_weights())
    assert not model.report().converged
    with pytest.raises(ValueError, match=r"(?s)unchanged"):
        pq.PINN(poisson().problem).load_weights(tmp_path / "rod.weights.h5")


@pytest.mark.parametrize("other", [poisson(length=2), poisson(factor=-1, origin=1e-9)])
def test_weights_from_another_domain_have_not_converged(other):
    model = pq.PINN(other.problem)
    model.set_weights(fitted(poisson().problem).get_weights())
    assert not model.report().converged


def test_changed_weights_get_their_true_error():
    case = poisson()
    model = fitted(case.problem)
    model.networks[0].coefficients.assign(1.01 * model.networks[0].coefficients.numpy())
    assert not model.report().converged
    assert model.report().numerical_error["u"] == pytest.approx(case.error(model), rel=0.05)


def test_a_file_and_an_export_give_the_same(tmp_path):
    model = fitted(decay())
    model.save(tmp_path / "decay.keras")
    model.export(tmp_path / "1", {"slope": sp.Function("ux")(sp.Symbol("θ")).diff()})
    loaded = keras.saving.load_model(tmp_path / "decay.keras")
    np.testing.assert_equal(moments(loaded), moments(model))
    assert str(loaded.report()) == str(model.report())
    served = tf.saved_model.load(tmp_path / "1").signatures["serving_default"](θ=tf.constant(GRID))
    law = model.distribution("ux", GRID)
    np.testing.assert_allclose([served["ux"], served["ux_stddev"]], [law.mean(), law.stddev()])
    np.testing.assert_allclose(
        served["slope"], -model.report().parameters["a"][0] * law.mean(), 1e-4
    )


def test_an_interrupted_fit_resumes_to_the_same_weights(tmp_path):
    def interrupt(epoch, logs):
        if epoch == 2:
            raise KeyboardInterrupt

    def fit(*callbacks):
        model = pq.PINN(
            decay(pq.likelihoods.Gaussian(pq.layers.SigmaNetwork((4,), frozen_epochs=3))), seed=0
        )
        model.fit(verbose=0, callbacks=list(callbacks))
        return model

    backup = keras.callbacks.BackupAndRestore(tmp_path)
    with pytest.raises(KeyboardInterrupt):
        fit(backup, keras.callbacks.LambdaCallback(on_epoch_begin=interrupt))
    resumed = fit(backup)
    assert resumed.history.epoch[0] == 2
    np.testing.assert_equal(resumed.get_weights(), fit().get_weights())


def test_a_network_takes_over_where_only_it_will_do(tmp_path):
    case = poisson()
    model = fitted(case.problem)
    model.compile("adam")
    assert model.report().method == "network"
    assert case.error(model) < 1e-4
    assert len(model.weights) == len(pq.PINN(case.problem, pq.layers.MLP()).weights)
    fitted(case.problem, batch_size=200).save_weights(tmp_path / "net.weights.h5")
    other = pq.PINN(case.problem)
    other.load_weights(tmp_path / "net.weights.h5")
    assert case.error(other) < 1e-4
    with pytest.raises(ValueError, match="Splines take no optimizer"):
        pq.PINN(case.problem, pq.layers.Splines()).compile("adam")
