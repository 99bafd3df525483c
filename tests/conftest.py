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
