"""Fixtures shared by the suite."""

import os
from pathlib import Path

import pytest
from hypothesis import settings

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")

settings.register_profile("quick", max_examples=40, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def reference_data():
    folder = os.environ.get("PINN_UQ_REFERENCE_DATA")
    if not folder:
        pytest.skip("PINN_UQ_REFERENCE_DATA does not name the folder of reference data")
    return Path(folder)
