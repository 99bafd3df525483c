import numpy as np
import pytest
from scipy import signal

from keras_pinn_uq.estimation.regression import CORRELATIONS, STRETCH, Prior, Regression, Source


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


def test_a_long_series_gives_generalised_least_squares():
    rng, count, index = np.random.default_rng(0), 2 * STRETCH + 5, 5
    design, misfit = rng.standard_normal((count, 3)), rng.standard_normal(count)
    triangle, _ = Source(design, misfit, np.ones(count), None, np.arange(count) > 0).reduced(index)
    rows, correlation = np.c_[design, misfit], CORRELATIONS[index]
    white = np.vstack([rows[0], (rows[1:] - correlation * rows[:-1]) / np.sqrt(1 - correlation**2)])
    np.testing.assert_allclose(triangle.T @ triangle, white.T @ white, 1e-9)


def test_a_free_mode_gets_the_width_of_a_parameter_under_drift():
    times, rng = np.linspace(0, 1, 15), np.random.default_rng(0)
    noise = signal.lfilter([0.01], [1, -0.9], rng.standard_normal(15))
    widths = []
    for typical in (None, 1.0):
        source = Source(np.ones((15, 1)), noise, np.ones(15), 1e-9, times > 0)
        prior = Prior(np.zeros(1), lambda _: np.ones((1, 1)), typical)
        widths.append(np.linalg.norm(Regression([source], [prior]).solve().factor))
    assert widths[1] == pytest.approx(widths[0], rel=0.02)
