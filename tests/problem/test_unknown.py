"""Bounds and priors."""

import numpy as np
import pytest
import tensorflow as tf
import tensorflow_probability as tfp
from scipy import integrate, stats

import keras_pinn_uq as pq

tfd = tfp.distributions


@pytest.mark.parametrize(("lower", "upper"), [(None, None), (1, None), (None, 5), (1, 5)])
def test_the_link_rises_from_bound_to_bound_through_the_start(lower, upper):
    unknown = pq.Unknown(2, lower, upper)
    free = np.array([-30.0, -1, 0, 1, 30])
    values = np.array([float(unknown.expression(f)) for f in free])
    assert values[2] == pytest.approx(2)
    assert (np.diff(values) > 0).all()
    assert values[0] < -50 if lower is None else values[0] == pytest.approx(lower)
    assert values[-1] > 50 if upper is None else values[-1] == pytest.approx(upper)
    np.testing.assert_allclose(
        unknown.unconstrained(values[1:-1])[0] / (1 if unknown.bounded else 2),
        free[1:-1],
        atol=1e-12,
    )


@pytest.mark.parametrize(
    ("make", "truth"),
    [
        (lambda: tfd.Normal(1.9, 0.3), stats.norm(1.9, 0.3)),
        (lambda: tfd.Normal(2, 1), stats.norm(2, 1)),
        (lambda: tfd.Normal(tf.constant(2.0), tf.constant(0.5)), stats.norm(2, 0.5)),
        (lambda: tfd.LogNormal(0.5, 0.4), stats.lognorm(0.4, scale=np.exp(0.5))),
        (lambda: tfd.Uniform(1.0, 4.0), stats.uniform(1, 3)),
        (lambda: tfd.Uniform(high=4.0), stats.uniform(0, 4)),
        (lambda: tfd.Gamma(3.0, 2.0), stats.gamma(3, scale=0.5)),
        (lambda: tfd.HalfNormal(2.0), stats.halfnorm(0, 2)),
        (lambda: tfd.Exponential(0.5), stats.expon(0, 2)),
        (lambda: tfd.TruncatedNormal(2.0, 1.0, 1.0, 5.0), stats.truncnorm(-1, 3, 2, 1)),
    ],
)
def test_a_float32_prior_gives_its_support_and_its_law(make, truth):
    unknown = pq.Unknown(2, prior=make())
    ends = [end if np.isfinite(end) else None for end in truth.support()]
    assert [unknown.lower, unknown.upper] == ends
    free = np.linspace(-0.5, 0.7, 201)
    mass = integrate.simpson(np.exp(unknown.log_prior(tf.constant(free))), x=free)
    expected = np.diff(truth.cdf([float(unknown.expression(f)) for f in free[[0, -1]]]))
    assert mass == pytest.approx(expected.item(), 1e-7)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"start": 0, "lower": 0}, "strictly between"),
        ({"start": np.nan}, "finite"),
        ({"start": 5, "prior": tfd.Uniform(0.0, 1.0)}, "support"),
        ({"start": 1, "prior": stats.norm()}, "TFP"),
        ({"start": 1, "prior": tfd.Normal([0.0, 1.0], 1.0)}, "one real number"),
        ({"start": 1, "prior": tfd.Poisson(2.0)}, "continuous"),
    ],
)
def test_refusals(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        pq.Unknown(**options)
