"""The rod's temperature is linear in its two unknowns, so its posterior has a closed form."""

import runpy
from pathlib import Path

import numpy as np
import pytest


def test_the_probability_matches_draws_from_the_exact_posterior():
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "exceedance.py"))

    def basis(x):  # T = 20 (1 - x) + heating x (1 - x) / 2 + right x
        return np.stack([x * (1 - x) / 2, x], 1)

    sensors, line = np.array(example["sensors"]), np.linspace(0, 1, 101)
    design, prior = basis(sensors), np.diag([15.0**-2, 3.0**-2])
    covariance = np.linalg.inv(prior + design.T @ design)
    mean = covariance @ (prior @ [60, 30] + design.T @ (example["readings"] - 20 * (1 - sensors)))
    draws = np.random.default_rng(0).multivariate_normal(mean, covariance, 100_000)
    above = 20 * (1 - line) + draws @ basis(line).T > example["LIMIT"]
    # Three standard errors of the two Monte Carlo estimates come to 0.01.
    assert example["anywhere"] == pytest.approx(above.any(axis=1).mean(), abs=0.01)
    assert 1 - example["below"].min() == pytest.approx(above.mean(axis=0).max(), abs=0.01)
