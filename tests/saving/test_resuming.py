import signal
import subprocess
import sys
from pathlib import Path

import keras
import numpy as np
import pytest

import keras_pinn_uq as pq
from tests.problems import poisson
from tests.saving.models import decay

EPOCHS = 7


def start(optimizer):
    model = pq.PINN(
        decay(pq.likelihoods.Gaussian(pq.layers.SigmaNetwork((4,)))), pq.layers.MLP(), 3
    )
    model.compile(optimizer)
    return model


class Grow(keras.callbacks.Callback):
    def on_epoch_begin(self, epoch, logs=None):
        if epoch == 1:
            self.model.networks[0].grow(np.random.default_rng(0))


def assert_same_weights(model, other):
    for ours, theirs in zip(model.get_weights(), other.get_weights(), strict=True):
        np.testing.assert_array_equal(ours, theirs)


@pytest.fixture(scope="module", params=[None, "adam"])
def unbroken(request):
    model = start(request.param)
    model.fit(epochs=EPOCHS, verbose=0, callbacks=[Grow()])
    assert len(model.history.epoch) > 3
    return request.param, model


def test_a_killed_run_resumes_to_the_same_weights(unbroken, tmp_path):
    optimizer, expected = unbroken
    code = f"""
import os, keras
from tests.saving.test_resuming import *
die = lambda epoch, logs: epoch == 3 and os.kill(os.getpid(), 9)
kill = keras.callbacks.LambdaCallback(on_epoch_begin=die)
backup = keras.callbacks.BackupAndRestore({str(tmp_path)!r})
start({optimizer!r}).fit(epochs=EPOCHS, verbose=0, callbacks=[Grow(), backup, kill])
"""
    done = subprocess.run([sys.executable, "-c", code], cwd=Path(__file__).parents[2])
    assert done.returncode == -signal.SIGKILL
    model = start(optimizer)
    history = model.fit(
        epochs=EPOCHS, verbose=0, callbacks=[keras.callbacks.BackupAndRestore(tmp_path)]
    )
    assert history.epoch[0] == 3
    assert_same_weights(model, expected)
    assert model.fit(epochs=1, verbose=0).epoch == [0]


def test_a_checkpoint_goes_on_as_the_unbroken_run_did(unbroken, tmp_path):
    optimizer, expected = unbroken
    callbacks = [
        Grow(),
        keras.callbacks.ModelCheckpoint(tmp_path / "model.keras"),
        keras.callbacks.TensorBoard(tmp_path / "logs"),
    ]
    start(optimizer).fit(epochs=3, verbose=0, callbacks=callbacks)
    assert list((tmp_path / "logs" / "train").glob("events.*"))
    model = keras.saving.load_model(tmp_path / "model.keras")
    model.fit(epochs=EPOCHS - 3, verbose=0)
    assert_same_weights(model, expected)


def test_the_best_weights_come_back_from_before_the_network_grew():
    problem = poisson().problem
    first, model = pq.PINN(problem, seed=0), pq.PINN(problem, seed=0)
    first.fit(epochs=1, verbose=0, tolerance=1e-9)
    worst = keras.callbacks.EarlyStopping("loss", mode="max", patience=2, restore_best_weights=True)
    model.fit(verbose=0, tolerance=1e-9, callbacks=[Grow(), worst])
    points = np.linspace(0, 1, 5)
    assert_same_weights(model, first)
    np.testing.assert_allclose(*(m.distribution("u", points).stddev() for m in (model, first)))
