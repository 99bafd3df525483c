"""Freezing a noise network, against what `trainable = False` does."""

import keras
import numpy as np
import pytest
import tensorflow as tf

import keras_pinn_uq as pq

X = np.linspace(-1, 1, 8)[:, None]


def model_with(sigma, optimizer):
    inputs = keras.Input((1,), dtype="float64")
    outputs = [pq.layers.MLP([3], seed=0)(inputs), sigma(inputs)]
    model = keras.Model(inputs, keras.layers.Concatenate(dtype="float64")(outputs))
    model.compile(optimizer, pq.losses.GaussianNLL())
    return model


def test_a_frozen_network_trains_as_one_that_is_not_trainable():
    found = []
    for hold in (pq.layers.SigmaNetwork.freeze, lambda s: setattr(s, "trainable", False)):
        sigma = pq.layers.SigmaNetwork((4,), frozen_epochs=1, seed=0, kernel_regularizer="l2")
        optimizer = keras.optimizers.SGD(0.1, 0.9, global_clipnorm=0.1, weight_decay=0.1)
        hold(sigma)
        model = model_with(sigma, optimizer)
        sigma.set_weights([weight + 0.1 for weight in sigma.get_weights()])
        schedule = pq.callbacks.FreezeSchedule()
        model.fit(X, 5 * X, epochs=3, callbacks=[schedule], shuffle=False, verbose=0)
        assert sigma.frozen
        found.append(model(X))
    np.testing.assert_allclose(*found, 1e-12)


def test_a_step_written_by_hand_follows_the_gate_with_no_new_trace():
    sigma = pq.layers.SigmaNetwork(units=2, seed=0)
    before = sigma(X)

    @tf.function
    def step():
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(sigma(X))
        variables = sigma.trainable_variables
        for variable, slope in zip(variables, tape.gradient(loss, variables), strict=True):
            variable.assign_sub(0.01 * slope)

    sigma.freeze()
    step()
    np.testing.assert_array_equal(sigma(X), before)
    sigma.unfreeze()
    step()
    assert np.sum(sigma(X)) < np.sum(before)


def test_it_is_saved_frozen(tmp_path):
    (sigma := pq.layers.SigmaNetwork()).freeze()
    model_with(sigma, "adam").save(tmp_path / "a.keras")
    assert keras.saving.load_model(tmp_path / "a.keras").get_layer(sigma.name).frozen


@pytest.mark.parametrize("kind", ["MLP", "SigmaNetwork", "NormalInverseGamma", "Spectral"])
def test_each_layer_takes_the_arguments_of_dense(kind):
    options = {"kernel_initializer": "ones", "kernel_regularizer": keras.regularizers.L1(1.0)}
    layer = getattr(pq.layers, kind)(*[[2]] * (kind == "MLP"), **options)
    layer = type(layer).from_config(layer.get_config())
    layer(X)
    kernels = [w.numpy() for w in layer.trainable_weights if w.name == "kernel"]
    assert all((kernel == 1).all() for kernel in kernels)
    assert float(sum(layer.losses)) == sum(kernel.size for kernel in kernels) > 0


def test_a_schedule_goes_on_from_one_fit_to_the_next():
    sigma, frozen = pq.layers.SigmaNetwork((2,), frozen_epochs=2), []
    model = model_with(sigma, "sgd")
    for _ in range(4):
        model.fit(X, X, callbacks=[pq.callbacks.FreezeSchedule()], verbose=0)
        frozen.append(sigma.frozen)
    assert frozen == [True, True, False, False]
