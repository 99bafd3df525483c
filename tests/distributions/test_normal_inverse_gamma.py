"""The normal-inverse-gamma law against SciPy and its own draws."""

import numpy as np
import pytest
import tensorflow as tf
from scipy import stats

from keras_pinn_uq.distributions import NormalInverseGamma


def test_log_prob_matches_scipy():
    law = NormalInverseGamma([0.1, -2.0], 0.7, 3.3, 1.9)
    expected = stats.norm.logpdf(0.4, [0.1, -2], np.sqrt(1.3 / 0.7))
    expected += stats.invgamma.logpdf(1.3, 3.3, scale=1.9)
    np.testing.assert_allclose(law.log_prob([0.4, 1.3]), expected, rtol=1e-12)
    assert (law.log_prob([0.4, -1.0]).numpy() == -np.inf).all()


def test_draws_have_the_moments_and_the_predictive_law():
    law = NormalInverseGamma(1.0, 0.5, 9.0, 4.0)
    draws = law.sample(100_000, seed=(1, 2)).numpy()
    np.testing.assert_allclose(draws.mean(0), law.mean(), rtol=0.01)
    np.testing.assert_allclose(draws.std(0), law.stddev(), rtol=0.02)
    assert law.aleatoric_variance().numpy() == pytest.approx(0.5)
    assert law.epistemic_variance().numpy() == pytest.approx(1.0)
    targets = np.random.default_rng(0).normal(draws[:, 0], np.sqrt(draws[:, 1]))
    assert stats.kstest(law.predictive().cdf(targets[:20_000]), "uniform").pvalue > 0.01


def test_parameters_broadcast_to_the_batch_shape():
    law = NormalInverseGamma(np.zeros((3, 1), "float32"), [1, 2], 3, 1)
    assert (law.batch_shape, law.event_shape, law.dtype) == ((3, 2), (2,), tf.float32)
    assert law.log_prob(law.sample(5, seed=(0, 0))).shape == (5, 3, 2)
    assert law.aleatoric_variance().shape == law.predictive().batch_shape == (3, 2)
    assert law[1:, 1].epistemic_variance().numpy().tolist() == [0.25, 0.25]


def test_gradients_reach_a_variable():
    law = NormalInverseGamma(0, 1, 3, beta := tf.Variable(1.0))
    with tf.GradientTape() as tape:
        variance = law.aleatoric_variance()
    assert tape.gradient(variance, beta) == 0.5


def test_moments_that_do_not_exist_are_infinite():
    spread = NormalInverseGamma(0, 1, [0.5, 1.5, 2.5], 1).stddev()
    assert np.isinf(spread).tolist() == [[True, True], [False, True], [False, False]]


def test_bad_input_is_refused():
    with pytest.raises(ValueError, match=r"4 \* units.*\(2, 3\)"):
        NormalInverseGamma.from_output(np.ones((2, 3)))
    with pytest.raises(tf.errors.InvalidArgumentError, match="`nu` must be positive"):
        NormalInverseGamma(0, -1, 2, 1, validate_args=True)
