"""Bounded laws, against SciPy and closed forms."""

import numpy as np
import pytest
import tensorflow_probability as tfp
from scipy import special, stats

from keras_pinn_uq.distributions import Bounded

tfd = tfp.distributions


def normal(centre, spread):
    return tfd.Normal(np.float64(centre), np.float64(spread))


@pytest.mark.parametrize("spread", [1e-6, 0.3, 2.0, 12.0])
@pytest.mark.parametrize("sign", [1, -1])
def test_one_bound_gives_a_log_normal(spread, sign):
    law = Bounded(normal((0.4 + np.log(3)) * sign, spread), *sorted([1, sign * np.inf]))
    truth = stats.lognorm(spread, scale=3 * np.exp(0.4))
    assert float(law.mean()) == pytest.approx(1 + sign * truth.mean(), 1e-8)
    assert float(law.stddev()) == pytest.approx(truth.mean() * np.expm1(spread**2) ** 0.5, 1e-8)
    value = 1 + sign * truth.ppf(0.5 + 0.2 * sign)
    assert float(law.quantile(np.float64(0.7))) == pytest.approx(value)
    assert float(law.cdf(value)) == pytest.approx(0.7)
    assert float(law.prob(value)) == pytest.approx(truth.pdf(sign * (value - 1)))
    assert (sign * (law.sample(100, seed=(0, 1)).numpy() - 1) >= 0).all()


@pytest.mark.parametrize("spread", [0.1, 1.5, 10.0])
def test_two_bounds_give_a_logit_normal(spread):
    law = Bounded(normal(-0.6, spread), 1, 4)
    nodes = np.linspace(-9, 9, 20001)
    values = 1 + 3 * special.expit(spread * nodes - 0.6)
    weights = stats.norm.pdf(nodes) / stats.norm.pdf(nodes).sum()
    mean = weights @ values
    assert float(law.mean()) == pytest.approx(mean, 1e-2 if spread > 2 else 1e-7)
    deviation = np.sqrt(weights @ (values - mean) ** 2)
    assert float(law.stddev()) == pytest.approx(deviation, 1e-2 if spread > 2 else 1e-7)


@pytest.mark.parametrize("size", [1, 200])
def test_joint_covariance_of_log_normals_and_a_normal(size):
    centre = np.array([0.1, -0.3, 0.5])
    inner = size * np.array([[0.5, -0.2, 0.1], [-0.2, 0.3, 0.05], [0.1, 0.05, 0.2]])
    base = tfd.MultivariateNormalTriL(centre, np.linalg.cholesky(inner))
    law = Bounded(base, [0, 0, -np.inf], np.inf)
    means = np.exp(centre + np.diag(inner) / 2)[:2]
    expected = inner.copy()
    expected[:2, :2] = np.outer(means, means) * np.expm1(inner[:2, :2])
    expected[2, :2] = expected[:2, 2] = means * inner[2, :2]
    np.testing.assert_allclose(law.mean(), [*means, 0.5])
    np.testing.assert_allclose(law.covariance(), expected, 1e-7)
