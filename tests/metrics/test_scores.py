"""Scores of distributions, against closed forms."""

import numpy as np
import pytest
import tensorflow_probability as tfp
from scipy import stats

from keras_pinn_uq import metrics

tfd = tfp.distributions
SCORES = [
    metrics.coverage,
    metrics.calibration_error,
    metrics.crps,
    metrics.interval_score,
    metrics.nll,
]
MEAN, SCALE, Z = np.array([0.0, 3, -1]), np.array([1.0, 0.2, 4]), np.array([0.3, -2.5, 1.1])
EVEN = stats.norm.ppf((np.arange(20000) + 0.5) / 20000)
LAWS = {
    "normal": lambda: tfd.Normal(MEAN, SCALE),
    "float32": lambda: tfd.Normal(np.float32(MEAN), np.float32(SCALE)),
    "draws": lambda: tfd.Empirical(MEAN[:, None] + SCALE[:, None] * EVEN),
}


@pytest.mark.parametrize("kind", LAWS)
def test_normal_closed_forms(kind):
    law, truth, end = LAWS[kind](), MEAN + SCALE * Z, stats.norm.ppf(0.95)
    crps = SCALE * (Z * (2 * stats.norm.cdf(Z) - 1) + 2 * stats.norm.pdf(Z) - np.pi**-0.5)
    winkler = SCALE * (2 * end + 20 * np.maximum(abs(Z) - end, 0))
    assert metrics.coverage(truth, law) == pytest.approx(2 / 3)
    assert metrics.coverage(truth[:, None], law, 0.5) == pytest.approx(1 / 3)
    assert metrics.crps(truth, law) == pytest.approx(crps.mean(), rel=3e-4)
    assert metrics.sharpness(truth, law, 0.9) == pytest.approx(2 * end * SCALE.mean(), rel=1e-3)
    assert metrics.interval_score(truth, law, 0.9) == pytest.approx(winkler.mean(), rel=1e-3)
    nll = -stats.norm.logpdf(truth, MEAN, SCALE).mean()
    assert metrics.nll(truth, law) == pytest.approx(nll, abs=0.03 if kind == "draws" else 1e-5)


def test_crps_of_a_skewed_law_and_of_few_draws():
    exponential = 0.7 + 2 * np.exp(-2 * 0.7) / 2 - 3 / (2 * 2)
    assert metrics.crps(0.7, tfd.Exponential(np.float64(2))) == pytest.approx(exponential, rel=3e-4)
    draws = np.array([4.0, -1, 0.5, 0.5])
    exact = abs(draws - 1).mean() - abs(draws - draws[:, None]).mean() / 2
    assert metrics.crps(1, tfd.Empirical(draws)) == pytest.approx(exact)


def test_calibration_error_of_a_right_and_a_narrow_law():
    truth, levels = EVEN.reshape(100, 200), np.arange(1, 100) / 100
    assert metrics.calibration_error(truth, tfd.Normal(0 * truth, 1)) < 1e-4
    covered = 2 * stats.norm.cdf(stats.norm.ppf((1 + levels) / 2) / 2) - 1
    narrow = metrics.calibration_error(truth, tfd.Normal(0 * truth, 0.5))
    assert narrow == pytest.approx((levels - covered).mean(), abs=1e-4)
    assert metrics.crps(truth, tfd.Normal(0 * truth, 1)) == pytest.approx(np.pi**-0.5, rel=1e-3)


@pytest.mark.parametrize("score", SCORES)
def test_a_failed_fit_scores_nan(score):
    assert np.isnan(score(Z, tfd.Normal(MEAN * [1, np.nan, 1], SCALE)))
    assert np.isnan(score(Z * [1, np.nan, 1], LAWS["draws"]()))


@pytest.mark.parametrize("score", [*SCORES, metrics.sharpness])
def test_mismatches_are_refused(score):
    with pytest.raises(ValueError, match="shape"):
        score(Z[:2], LAWS["normal"]())
    with pytest.raises(ValueError, match="joint"):
        score(Z, tfd.MultivariateNormalDiag(MEAN, SCALE))
    with pytest.raises(TypeError, match="TFP distribution"):
        score(Z, MEAN)


def test_a_percentage_is_no_level():
    with pytest.raises(ValueError, match="between 0 and 1"):
        metrics.coverage(Z, LAWS["normal"](), 95)
