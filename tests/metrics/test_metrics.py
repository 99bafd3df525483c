"""The metrics against values worked out directly, and against adaptive quadrature."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, special, stats

from keras_pinn_uq import metrics

TESTED_APART = "scores", "streaming"
everything = [getattr(metrics, name) for name in metrics.__all__]
each_metric = pytest.mark.parametrize(
    "metric", [each for each in everything if not each.__module__.endswith(TESTED_APART)]
)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("max_error", 7),
        ("mse", 25),
        ("rmse", 5),
        ("nrmse", 5 / 14),
        ("relative_l2", 50**0.5 / 10),
        ("mean_residual", 4),
    ],
)
def test_errors(name, expected):
    assert getattr(metrics, name)([-6, 8], [[-5], [1]]) == pytest.approx(expected)


@given(st.floats(-4, 4), st.floats(-6, 6))
def test_jensen_shannon_matches_quadrature(exponent, mean):
    scale = 10**exponent
    y = np.unique(np.outer([1, scale], np.linspace(-10, 10, 20001)) + np.array([[0], [mean]]))
    p, q = stats.norm.pdf(y), stats.norm.pdf(y, mean, scale)
    m = (p + q) / 2 + 1e-300
    expected = integrate.trapezoid(special.rel_entr(p, m) + special.rel_entr(q, m), y) / 2
    assert metrics.jensen_shannon(1, scale, means=(0, mean)) == pytest.approx(expected, abs=1e-6)


def test_jensen_shannon_averages_over_points():
    estimate = np.repeat([2.0, 1e-30], [3000, 1000])
    assert metrics.jensen_shannon(np.full(4000, 2), estimate) == pytest.approx(np.log(2) / 4)


@each_metric
def test_shapes_are_not_broadcast(metric):
    for other in (1.0, np.ones(2), np.ones((1, 3)), np.ones((3, 3))):
        with pytest.raises(ValueError, match=r"shape \(3,\)"):
            metric([1, 2, 3], other)
    with pytest.raises(ValueError, match="no values"):
        metric([], [])


@each_metric
def test_a_failed_prediction_scores_nan(metric):
    assert np.isnan(metric([1, 2], [1, np.nan]))


@pytest.mark.parametrize("metric", [metrics.nrmse, metrics.relative_l2, metrics.jensen_shannon])
def test_a_truth_of_zero_is_refused_where_it_divides(metric):
    with pytest.raises(ValueError, match=r"constant|zero|positive"):
        metric([0, 0], [1, 2])
