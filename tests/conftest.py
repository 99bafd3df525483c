"""Fixtures shared by the suite."""

import os
from pathlib import Path
from unittest import mock

import pytest
from hypothesis import settings

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")

settings.register_profile("quick", max_examples=40, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="module", autouse=True)
def environment():
    """The examples set variables, which must not reach other modules' subprocesses."""
    with mock.patch.dict(os.environ):
        yield


@pytest.fixture(scope="session")
def reference_data():
    folder = os.environ.get("PINN_UQ_REFERENCE_DATA")
    if not folder:
        pytest.skip("PINN_UQ_REFERENCE_DATA does not name the folder of reference data")
    return Path(folder)


def _default_method(name):
    from keras_pinn_uq.models import pinn  # only now, since TensorFlow reads the variable above

    suits = pinn.suits_splines if name == "splines" else lambda problem: False
    return mock.patch.object(pinn, "suits_splines", suits)


@pytest.fixture(scope="module")
def on_network():
    """For a module about the network: it is the default there."""
    with _default_method("network"):
        yield


@pytest.fixture(scope="module", params=["splines", "network"])
def method(request):
    """Each test runs with the usual default, and again with the network."""
    with _default_method(request.param):
        yield request.param
