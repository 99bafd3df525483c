"""Every kind of distribution that we return keeps what TFP's own promise."""

import functools

import numpy as np
import pytest
import sympy as sp
import tensorflow as tf
import tensorflow_probability as tfp

import keras_pinn_uq as pq

tfd = tfp.distributions
x, a, b, c = sp.symbols("x a b c")
u = sp.Function("u")(x)
SITES, POINTS = np.linspace(0, 1, 40), {x: [0.2, 0.5, 0.9]}
OUTPUT = np.array([[0.0, 1, 3, 1], [1, 2, 4, 0.5], [2, 0.5, 5, 2]])


@functools.cache
def model():
    rng, kinds = np.random.default_rng(0), pq.likelihoods
    terms = {"line": pq.Equation(u, a * x + b * x**2 + c)}
    noises = {"robust": kinds.StudentT(), "own": tfd.Logistic(0.0, 0.1), "head": kinds.Evidential()}
    for name, noise in noises.items():
        values = rng.normal(2 * SITES + 0.5 * SITES**2 - 1, 0.2)
        terms[name] = pq.Observed(u, values, at={x: SITES}, likelihood=noise)
    unknowns = {a: pq.Unknown(1, lower=0), b: pq.Unknown(0.4, -2, 2), c: pq.Unknown(-2, upper=0)}
    fitted = pq.PINN(pq.Problem(pq.Box({x: (0, 1)}), terms, unknowns), seed=0)
    fitted.fit(verbose=0, tolerance=1e-2)
    return fitted


@functools.cache
def chains():
    return pq.posteriors.HMC(model())


LAWS = {
    "field": lambda: model().distribution(u, POINTS),
    "bounded": lambda: model().distribution([a, b, c]),
    "mixed": lambda: model().distribution([u, a], POINTS),
    "joint": lambda: model().distribution("robust", POINTS, joint=True),
    "joint bounded": lambda: model().distribution([a, b, c], joint=True),
    "robust": lambda: model().distribution("robust", POINTS),
    "own": lambda: model().distribution("own", POINTS),
    "evidence": lambda: model().evidence("head", POINTS),
    "draws": lambda: chains().distribution(u, POINTS),
    "joint draws": lambda: chains().distribution(u, POINTS, joint=True),
    "head": lambda: pq.distributions.NormalInverseGamma.from_output(OUTPUT),
    "evidential loss": lambda: pq.losses.EvidentialRegression().distribution(OUTPUT),
    "gaussian loss": lambda: pq.losses.GaussianNLL().distribution(OUTPUT),
}
CONTINUOUS = [name for name in LAWS if "draws" not in name]
pytestmark = pytest.mark.filterwarnings("ignore::keras_pinn_uq.ConvergenceWarning")


@pytest.mark.parametrize("name", LAWS)
def test_shapes_and_moments(name):
    law = LAWS[name]()
    whole, draws = law.batch_shape + law.event_shape, law.sample(4000, seed=(1, 2))
    assert (draws.shape[1:], law.mean().shape, law.stddev().shape) == (whole,) * 3
    assert law.log_prob(draws[:2]).shape == [2, *law.batch_shape]
    assert (np.abs(np.mean(draws, 0) - law.mean()) < 0.1 * law.stddev()).numpy().all()
    if "joint" not in name:
        below = np.asarray(draws <= draws[0]).reshape(4000, *law.batch_shape, -1).all(-1).mean(0)
        np.testing.assert_allclose(law.cdf(draws[0]), below, atol=0.03, strict=True)
    if not law.event_shape.rank:
        np.testing.assert_allclose(law.cdf(law.quantile(np.float64(0.3))), 0.3, atol=1e-3)


@pytest.mark.parametrize("name", LAWS)
def test_copies_slices_and_graphs(name):
    law = LAWS[name]()
    through = tf.function(lambda given: given.copy(), autograph=False)(law)
    for other, expected in [(law.copy(), law.mean()), (through, law.mean())]:
        np.testing.assert_allclose(other.mean(), expected, strict=True)
    index = 0 if law.batch_shape.rank else tf.newaxis
    np.testing.assert_allclose(law[index].stddev(), law.stddev()[index], strict=True)
    assert law[index].sample(seed=(0, 0)).shape == law.mean()[index].shape


@pytest.mark.parametrize("name", CONTINUOUS)
def test_gradients_of_the_density(name):
    law = LAWS[name]()
    value, step = law.sample(seed=(3, 4)), 1e-5 * law.stddev()
    value = tf.identity(value + 0)
    slope = tfp.math.value_and_gradient(lambda v: tf.reduce_sum(law.log_prob(v)), value)[1]
    change = np.sum(law.log_prob(value + step) - law.log_prob(value - step)) / 2
    assert np.sum(slope * step) == pytest.approx(change, rel=1e-3)


def test_there_is_no_mass_outside_the_support():
    law = LAWS["bounded"]()
    np.testing.assert_array_equal(law.prob([[-1, -3, 1], [0, 2, 0]]), 0)
    np.testing.assert_array_equal(law.cdf([[-1, -3, 1], [0, 3, 0]]), [[0, 0, 1], [0, 1, 1]])
    assert LAWS["joint bounded"]().prob([2, 3, -1]) == 0
    assert not LAWS["head"]().prob([0, -1]).numpy().any()


@pytest.mark.parametrize("name", ["field", "bounded", "joint", "joint bounded", "head"])
def test_divergences_agree_with_monte_carlo(name):
    law = LAWS[name]()

    def moved(law):
        if isinstance(law, pq.distributions.Bounded):
            return law.copy(distribution=moved(law.distribution))
        if isinstance(law, pq.distributions.NormalInverseGamma):
            return law.copy(gamma=law.gamma + 0.5, nu=2.0, alpha=law.alpha + 1)
        return law.copy(loc=law.sample(seed=(5, 6)))

    other, draws = moved(law), law.sample(40_000, seed=(1, 2))
    ratios = np.asarray(law.log_prob(draws) - other.log_prob(draws))
    error = np.abs(tfd.kl_divergence(law, other) - ratios.mean(0))
    assert (error < 4 * ratios.std(0) / 200).all()


def test_a_positive_parameter_has_a_divergence_from_a_log_normal_prior():
    law, prior = model().distribution(a), tfd.LogNormal(np.float64(0), np.float64(1))
    centre, width = float(law.distribution.loc), float(law.distribution.scale)
    expected = (width**2 + centre**2 - 1) / 2 - np.log(width)
    assert float(tfd.kl_divergence(law, prior)) == pytest.approx(expected)


@pytest.mark.parametrize("quantity", [u, "robust", u.diff(x) ** 2])
@pytest.mark.parametrize("moment", ["mean", "stddev"])
def test_a_query_is_differentiable_and_traces(quantity, moment):
    def query(points):
        return getattr(model().distribution(quantity, {x: points}), moment)()

    z = np.array(POINTS[x])
    slope = tfp.math.value_and_gradient(query, tf.constant(z))[1]
    np.testing.assert_allclose(slope, (query(z + 1e-5) - query(z - 1e-5)) / 2e-5, 1e-3, 1e-7)
    traced = tf.function(query, input_signature=[tf.TensorSpec([None], "float64")])
    np.testing.assert_allclose(traced(z), query(z), 1e-9)


def test_a_traced_query_does_not_outlive_the_weights():
    traced = tf.function(lambda z: model().distribution([u, a], z, joint=True).stddev())
    assert traced(tf.constant([0.5, 0.6])).shape == [4]
    weights = model().get_weights()
    model().networks[0].weights[-1].assign_add([0.1])
    try:
        with pytest.raises(tf.errors.InvalidArgumentError, match="changed since"):
            traced(tf.constant([0.5, 0.6]))
    finally:
        model().set_weights(weights)
