import keras
import numpy as np
import pytest
import sympy as sp
import tensorflow_probability as tfp

import keras_pinn_uq as pq
from keras_pinn_uq.likelihoods import Evidential, Gaussian, SquaredError, StudentT

x, y, a = sp.symbols("x y a")
u = sp.Function("u")(x)
LINE = pq.Box({x: (0, 1)})
SITES = np.linspace(0, 1, 200)


def decay(likelihood, noise, equation=None):
    """u' = -a u with a = 2."""
    readings = np.exp(-2 * SITES) + noise
    terms = {
        "decay": pq.Equation(u.diff(x), -a * u, likelihood=equation),
        "start": pq.Equation(u, 1, on=LINE.at(x, 0)),
        "probe": pq.Observed(u, readings, at={x: SITES}, likelihood=likelihood),
    }
    return pq.Problem(LINE, terms, unknowns={a: pq.Unknown(1, lower=0)})


def normal(scale):
    return scale * np.random.default_rng(0).standard_normal(len(SITES))


@pytest.mark.parametrize("optimizer", [None, "adam"])
@pytest.mark.parametrize("make", [lambda: Gaussian(pq.layers.SigmaNetwork()), Evidential])
def test_a_varying_noise_is_recovered(make, optimizer):
    scale = 0.01 * np.exp(2 * SITES)
    model = pq.PINN(decay(make(), normal(scale), Evidential()), seed=0)
    model.compile(optimizer and keras.optimizers.Adam(3e-3))
    model.fit(epochs=25, verbose=0)
    found = model.uncertainty("probe", {x: SITES}).aleatoric
    assert np.sqrt(np.mean(np.log(found / scale) ** 2)) < 0.2
    low, high = model.interval(a, level=0.999)
    assert 1.8 < low < 2 < high < 2.2


@pytest.mark.parametrize("likelihood", [StudentT(), tfp.distributions.Laplace(0.0, 0.01)])
def test_outliers_do_not_drag_a_robust_fit(likelihood):
    noise = normal(0.01)
    noise[5::10] += 0.5  # least squares gives a = 1.75
    model = pq.PINN(decay(likelihood, noise), seed=0)
    model.fit(verbose=0)
    law = model.distribution(a)
    assert abs(law.mean() - 2) < 0.025
    assert law.stddev() < 0.02
    reading = model.distribution("probe", {x: [0.2, 0.4]})
    np.testing.assert_allclose(reading.cdf(reading.quantile(np.float64(0.9))), 0.9)


def test_the_evidence_has_the_variances_of_the_term():
    model = pq.PINN(decay(Evidential(), normal(0.02)), seed=0)
    model.fit(verbose=0)
    points = {x: SITES[10::40]}
    evidence, parts = model.evidence("probe", points), model.uncertainty("probe", points)
    np.testing.assert_allclose(evidence.aleatoric_variance(), parts.aleatoric**2)
    np.testing.assert_allclose(evidence.epistemic_variance(), parts.epistemic**2)
    with pytest.raises(ValueError, match="Evidential"):
        model.evidence("decay", points)


@pytest.mark.parametrize("objective", [None, "published"])
def test_a_frozen_network_holds_still_until_its_release_within_one_fit(objective):
    sigma = pq.layers.SigmaNetwork(frozen_epochs=6)
    problem = decay(Gaussian(sigma, objective=objective), normal(0.01 * np.exp(2 * SITES)))
    model = pq.PINN(problem, seed=0)
    model.compile(keras.optimizers.AdamW(1e-3) if objective else None)
    seen = [sigma.body.get_weights()[0]]
    record = keras.callbacks.LambdaCallback(
        on_epoch_end=lambda epoch, logs: seen.append(sigma.body.get_weights()[0])
    )
    model.fit(epochs=7, callbacks=[record], verbose=0)
    assert [np.array_equal(seen[0], later) for later in seen[1:]] == [True] * 6 + [False]


def test_freezing_works_in_plain_keras_and_adam_does_not_overshoot_on_release():
    sigma = pq.layers.SigmaNetwork(frozen_epochs=300)
    model = keras.Sequential([keras.Input((1,), dtype="float64"), sigma])
    model.compile(keras.optimizers.Adam(1e-3), "mse")
    before = sigma.body.get_weights()[0]
    data = SITES[::40, None], np.full((5, 1), 5.0)
    schedule = pq.callbacks.FreezeSchedule()
    model.fit(*data, epochs=1, callbacks=[schedule], verbose=0)
    for _ in range(200):
        model.train_on_batch(*data)
    np.testing.assert_array_equal(sigma.body.get_weights()[0], before)
    model.fit(*data, initial_epoch=300, epochs=301, callbacks=[schedule], verbose=0)
    assert 5e-4 < np.abs(sigma.body.get_weights()[0] - before).max() < 1.1e-3


def test_squared_error_throughout_is_the_plain_sum_in_physical_units():
    terms = {
        "slope": pq.Equation(u.diff(x), 1000, on=LINE.at(x, 1), likelihood=SquaredError()),
        "read": pq.Observed(u, [3, 5], at={x: [0, 0.5]}, likelihood=SquaredError()),
    }
    model = pq.PINN(pq.Problem(LINE, terms), pq.layers.MLP([4]), seed=0)
    model.compile(keras.optimizers.SGD(0.0))
    logs = model.fit(epochs=1, verbose=0).history
    slope = model.distribution(u.diff(x), {x: 1}).mean()
    misfit = model.predict({x: [0, 0.5]})["u"] - [3, 5]
    assert logs["loss"][0] == pytest.approx(float((slope - 1000) ** 2 + np.mean(misfit**2)))


def test_published_objectives_are_refused_where_they_cannot_run():
    with pytest.raises(ValueError, match=r"'probe'.*adam"):
        pq.PINN(decay(Gaussian(objective="published"), 0)).fit()
    with pytest.raises(ValueError, match=r"'decay'.*NormalInverseGamma"):
        pq.PINN(decay(None, 0, Evidential("squared")))
    with pytest.raises(ValueError, match="real line"):
        pq.PINN(decay(tfp.distributions.Uniform(-1.0, 1.0), 0))


def test_a_jump_at_the_corners_does_not_spoil_laplace():
    field, square = sp.Function("u")(x, y), pq.Box({x: (0, 1), y: (0, 1)})
    cold = square.at(x, 0) | square.at(x, 1) | square.at(y, 0)
    terms = {
        "laplace": pq.Equation(field.diff(x, 2) + field.diff(y, 2), 0),
        "hot": pq.Equation(field, 1, on=square.at(y, 1)),
        "cold": pq.Equation(field, 0, on=cold),
    }
    model = pq.PINN(pq.Problem(square, terms), seed=0)
    model.fit(verbose=0)
    xs, ys = np.meshgrid(*[np.linspace(0.01, 0.99, 30)] * 2)
    k = np.pi * np.arange(1, 1500, 2)[:, None, None]
    decays = np.exp(k * (ys - 1)) * np.expm1(-2 * k * ys) / np.expm1(-2 * k)
    series = np.sum(4 / k * np.sin(k * xs) * decays, 0)
    np.testing.assert_allclose(model.predict({x: xs, y: ys})["u"], series, atol=5e-4)
