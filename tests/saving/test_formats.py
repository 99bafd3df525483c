"""A file of each format version, written by the release that introduced it, still opens whole."""

from pathlib import Path

import keras
import numpy as np
import pytest

import keras_pinn_uq as pq
from keras_pinn_uq.saving.archive import FORMAT_VERSION
from tests.saving.models import moments

FOLDER = Path(__file__).parent / "formats"


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_it_gives_what_it_gave_when_it_was_saved_and_trains_on(version):
    model = keras.saving.load_model(FOLDER / f"{version}.keras")
    expected = np.load(FOLDER / f"{version}.npz")
    for name, found in moments(model).items():
        np.testing.assert_allclose(found, expected[name], rtol=1e-7, atol=1e-10, err_msg=name)
    assert len(model.problem.terms["probe"].readings.values) == 250
    assert model.report().converged
    assert len(model.fit(verbose=0).epoch) <= 2


if __name__ == "__main__":  # writes the present format's file, on the problem of the one before it
    model = keras.saving.load_model(FOLDER / f"{FORMAT_VERSION - 1}.keras")
    model = pq.PINN(model.problem, pq.layers.Splines())
    model.fit(verbose=0)
    model.save(FOLDER / f"{FORMAT_VERSION}.keras")
    np.savez(FOLDER / f"{FORMAT_VERSION}.npz", **moments(model))
