"""A sample of `benchmarks/generated.py`: one random problem of each kind."""

import importlib
from pathlib import Path

import pytest


@pytest.fixture
def generated(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "benchmarks")
    return importlib.import_module("generated")


@pytest.mark.parametrize("seed", range(11))
def test_the_default_is_right_or_says_what_is_missing(generated, seed):
    row = generated.measure(seed, "default")
    assert not row["wrong"]
    if row["kind"] != "curved_growth":  # waves cannot always tell steep growth from freedom
        assert row["converged"] == (row["kind"] != "missing")
    assert row["coverage"] >= 0.9
    if row["converged"] and row["error"] > generated.ROUNDING:
        assert 1 / 1.5 < row["estimated/true"] < 1.5 and row["width/error"] < 4


@pytest.mark.parametrize("seed", [2, 5, 8])
def test_a_fit_that_is_stopped_early_is_covered(generated, seed):
    row = generated.measure(seed, "stopped")
    assert not row["converged"] and row["coverage"] >= 0.9 and row["width/error"] < 100
