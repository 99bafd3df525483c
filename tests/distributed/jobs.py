"""Fits to run under a strategy, each in a process of its own, and again without one."""

import json
import os
import signal
import sys
from pathlib import Path

import keras
import numpy as np
import sympy as sp
import tensorflow as tf

import keras_pinn_uq as pq
from tests.models.physics import springs
from tests.problems import GRID, LEFT, LINE, u, x

JOBS = "second_order", "adam", "plain"


def problem(likelihood):
    rate, sites = sp.Symbol("rate"), np.linspace(0, 1, 1501)
    readings = np.exp(-2 * sites) + 0.01 * np.random.default_rng(0).standard_normal(len(sites))
    terms = {
        "decay": pq.Equation(u.diff(x), -rate * u, likelihood=likelihood),
        "start": pq.Equation(u, 1, on=LEFT, likelihood=likelihood),
        "sensor": pq.Observed(u, readings, at=sites, likelihood=likelihood),
    }
    return pq.Problem(LINE, terms, {rate: pq.Unknown(1, lower=0)})


def fit(job, strategy, callbacks=()):
    with strategy.scope():
        model = pq.PINN(problem(pq.likelihoods.SquaredError() if job == "plain" else None), seed=0)
    if job == "second_order":
        model.fit(verbose=0, batch_size=3000, callbacks=list(callbacks))
    else:
        model.compile("adam")
        model.fit(verbose=0, epochs=2, steps_per_epoch=20, batch_size=301)
    return model


def physics(strategy):
    """A `PhysicsModel`'s weights after a few steps on fixed points, with a frozen layer."""
    with strategy.scope():
        x = keras.Input((1,), dtype="float64")
        parts = pq.layers.MLP([4], seed=0), pq.layers.SigmaNetwork((2,), 1, seed=0)
        network = keras.Model(x, keras.layers.Concatenate(dtype="float64")([p(x) for p in parts]))
        model, loss = springs.model_of(network, points=GRID), pq.losses.GaussianNLL()
        model.compile(keras.optimizers.SGD(1e-3), loss, metrics=[pq.metrics.RMSE(loss)])
    data = springs.readings(32)
    logs = model.fit(*data, batch_size=16, epochs=3, validation_data=data, verbose=0).history
    last = [float(logs[name][-1]) for name in ("loss", "spring_loss", "rmse", "val_loss")]
    return [*last, model.parameters()["k"], *np.ravel(network(GRID[:3, None])).tolist()]


def outcome(model):
    return {
        "u": model.predict(GRID)["u"].tolist(),
        "rate": [float(end) for end in model.interval("rate")],
        "loss": model.history.history["loss"][-1],
        "last_epoch": model.history.epoch[-1],
    }


def count_blocks():
    """The devices on which Gram matrices are formed, one entry for each block."""
    devices, products = [], pq.core.curvature._normal_equations

    def counting(count):
        devices.append(tf.zeros(1).device)
        return products(count)

    pq.core.curvature._normal_equations = counting
    return devices


def on_two_devices(folder):
    (processor,) = tf.config.list_physical_devices("CPU")
    tf.config.set_logical_device_configuration(
        processor, [tf.config.LogicalDeviceConfiguration()] * 2
    )
    strategy, devices = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"]), count_blocks()
    models = {job: fit(job, strategy) for job in JOBS}
    models["second_order"].save(folder / "model.keras")
    found = {job: outcome(model) for job, model in models.items()}
    return found | {
        "physics": physics(strategy),
        "devices": sorted({device[-5:] for device in devices}),
    }


def as_worker(folder, stage):
    """At the first `stage`, worker 1 is killed in mid-fit; at the second, both start again."""
    strategy, devices = tf.distribute.MultiWorkerMirroredStrategy(), count_blocks()
    index = strategy.cluster_resolver.task_id
    callbacks = [keras.callbacks.BackupAndRestore(folder / f"backup{index}")]
    if stage == "resumed":
        model = fit("second_order", strategy, callbacks)
        blocks, first = len(devices), model.history.epoch[0]
        if index == 0:  # a query is no collective call, so one worker may make it alone
            model.update("sensor", model.problem.terms["sensor"].readings.values)
            model.report()
        return {"second_order": outcome(model), "blocks": blocks, "first_epoch": first}

    def die(epoch, logs):
        if epoch == 2 and index == 1:
            os.kill(os.getpid(), signal.SIGKILL)

    with strategy.scope():
        seed = pq.PINN(problem(None)).seed
    found = {"adam": outcome(fit("adam", strategy)), "seed": seed, "physics": physics(strategy)}
    (folder / f"before{index}.json").write_text(json.dumps(found))
    fit("second_order", strategy, [*callbacks, keras.callbacks.LambdaCallback(on_epoch_begin=die)])


if __name__ == "__main__":
    output, stage = Path(sys.argv[1]), sys.argv[2]
    found = on_two_devices(output.parent) if stage == "devices" else as_worker(output.parent, stage)
    output.write_text(json.dumps(found))
