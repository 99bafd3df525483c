"""Each private name that we use still does what we take it to. Exports are tested with saving."""

import keras
import numpy as np
import tensorflow as tf
import tensorflow_probability as tfp

from keras_pinn_uq.core import private


def test_tapes_can_be_told_of_an_operation_and_be_paused():
    x = tf.constant(1.0)
    assert not private.could_possibly_record()
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(x)
        assert private.could_possibly_record()
        private.record_operation("Ours", [told := tf.zeros([1])], [x], lambda _: [tf.constant(7.0)])
        with private.stop_recording():
            hidden = 2 * x
    assert (tape.gradient(told, x), tape.gradient(hidden, x)) == (7, None)


def test_layers_and_chains_are_seen():
    inputs, layer = keras.Input((1,)), keras.layers.Dense(1)
    once, twice = keras.Model(inputs, layer(inputs)), keras.Model(inputs, layer(layer(inputs)))
    assert layer in private.sublayers(keras.Sequential([once]))
    assert (private.is_chain(once), private.is_chain(twice)) == (True, False)


def test_moving_averages_are_those_that_keras_ends_on():
    variable = keras.Variable(1.0)
    optimizer = keras.optimizers.LossScaleOptimizer(keras.optimizers.SGD(use_ema=True))
    optimizer.build([variable])
    ((found, average),) = private.moving_averages(optimizer)
    average.assign(5)
    optimizer.finalize_variable_values([variable])
    assert found.numpy() == 5


def test_a_marked_metric_can_be_monitored_and_a_fit_resumed():
    model = keras.Sequential([keras.layers.Dense(1)])
    metric = private.lower_is_better(keras.metrics.MeanMetricWrapper(lambda y, p: p, name="ours"))
    model.compile("sgd", "mse", metrics=[metric])
    private.BuiltModel.resumed_epoch.fset(model, 2)
    stop = keras.callbacks.EarlyStopping("ours")
    assert model.fit(np.ones((2, 1)), np.ones(2), epochs=3, callbacks=[stop], verbose=0).epoch == [
        2
    ]
    private.force_jit_compile(model, True)
    assert model.jit_compile is model.get_compile_config()["jit_compile"] is True


def test_discrete_laws_and_names_are_recognised():
    assert isinstance(tfp.distributions.Poisson(1.0), private.DiscreteDistributionMixin)
    assert private.sanitize_arg_name("a b") == private.sanitize_arg_name("a_b")
