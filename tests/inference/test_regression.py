import numpy as np
import pytest
from scipy import signal

from keras_pinn_uq.inference.regression import Prior, Regression, Source


@pytest.mark.parametrize(("correlation", "least", "most"), [(0, 0.93, 0.99), (0.9, 0.87, 0.97)])
def test_intervals_hold_on_a_short_series(correlation, least, most):
    rng, times, covered = np.random.default_rng(0), np.linspace(0, 1, 18), []
    design = np.column_stack([times * np.exp(-2 * times), np.exp(-2 * times)])
    priors = [Prior(np.zeros(1), lambda _: np.array([[5.0]]))] * 2
    for _ in range(300):
        fresh = 0.01 * np.sqrt(1 - correlation**2) * rng.standard_normal(100)
        noise = signal.lfilter([1], [1, -correlation], fresh)[-len(times) :]
        source = Source(design, noise, np.ones(len(times)), 1e-9, times > 0)
        found = Regression([source], priors).solve()
        covered.append(np.abs(found.mean) < 1.96 * np.linalg.norm(found.factor, axis=1))
    assert least < np.mean(covered) < most
