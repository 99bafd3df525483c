import gc
import weakref
from dataclasses import replace

import numpy as np
import pytest
import sympy as sp
import tensorflow_probability as tfp
from scipy import signal

import keras_pinn_uq as pq
from tests.problems import LEFT, LINE, RIGHT, fitted, u, x

pytestmark = pytest.mark.usefixtures("method")

a, b = sp.symbols("a b")
SITES = np.linspace(0.04, 1, 25)
NOISE = np.random.default_rng(1).standard_normal(200)


def decay(readings, sites=SITES, rate=a, unknowns=None, kind=pq.likelihoods.Gaussian, **noise):
    terms = {
        "decay": pq.Equation(u.diff(x), -rate * u),
        "start": pq.Equation(u, 1, on=LEFT),
        "probe": pq.Observed(u, readings, {x: sites}, kind(**noise)),
    }
    return pq.Problem(LINE, terms, unknowns or {a: pq.Unknown(1, lower=0)})


@pytest.fixture(scope="module")
def model(method):
    prior = tfp.distributions.LogNormal(0.3, 0.15)
    readings = np.exp(-2 * SITES) + 0.15 * NOISE[:25]
    unknowns = {a: pq.Unknown(1, prior=prior)}
    return fitted(decay(readings, unknowns=unknowns, scale=0.15, independent=True))


@pytest.fixture(scope="module")
def exact():
    """The posterior of the rate, by quadrature."""
    rates = np.linspace(0.5, 4, 2000)
    misfit = np.exp(-rates[:, None] * SITES) - np.exp(-2 * SITES) - 0.15 * NOISE[:25]
    log_prior = -0.5 * ((np.log(rates) - 0.3) / 0.15) ** 2 - np.log(rates)
    weights = np.exp(log_prior - 0.5 * np.sum((misfit / 0.15) ** 2, 1))
    return rates, weights / weights.sum()


@pytest.mark.parametrize("kind", [lambda model: model, pq.posteriors.Ensemble, pq.posteriors.HMC])
def test_each_posterior_matches_quadrature(kind, model, exact):
    before, posterior = model.get_weights(), kind(model)
    rates, weights = exact
    for law, values in [
        (posterior.distribution(a), rates),
        (posterior.distribution(u, {x: 0.7}), np.exp(-0.7 * rates)),
    ]:
        mean = weights @ values
        deviation = np.sqrt(weights @ (values - mean) ** 2)
        assert abs(law.mean() - mean) < 0.15 * deviation
        assert float(law.stddev()) == pytest.approx(deviation, rel=0.1)
    points = {x: [0.3, 0.6]}
    joint = posterior.distribution(u, points, joint=True)
    assert joint.sample(3, seed=(0, 0)).shape == (3, 2)
    assert np.linalg.det(joint.covariance()) < 0.01 * np.prod(np.diag(joint.covariance()))
    low, high = posterior.interval("probe", points)
    np.testing.assert_allclose(high - low, 2 * 1.96 * 0.153, rtol=0.1)
    for old, new in zip(before, model.get_weights(), strict=True):
        np.testing.assert_array_equal(old, new)


@pytest.mark.parametrize("kind", [pq.posteriors.Ensemble, pq.posteriors.HMC])
def test_they_agree_with_the_default_on_a_noisy_source(kind):
    source = np.pi**2 * np.sin(np.pi * SITES) + 0.5 * NOISE[:25]
    terms = {
        "source": pq.Observed(-u.diff(x, 2), source, {x: SITES}),
        "ends": pq.Equation(u, 0, on=LEFT | RIGHT),
    }
    model, points = fitted(pq.Problem(LINE, terms)), {x: [0.25, 0.5]}
    ours, theirs = model.distribution(u, points), kind(model).distribution(u, points)
    np.testing.assert_allclose(theirs.stddev(), ours.stddev(), rtol=0.25)
    assert (np.abs(theirs.mean() - ours.mean()) < 0.3 * ours.stddev().numpy()).all()


def test_short_chains_draw_a_warning(model):
    with pytest.warns(pq.ConvergenceWarning, match="not mixed"):
        pq.posteriors.HMC(model, draws=6, warmup=0)


def test_conformal_intervals_hold_when_the_noise_model_is_wrong(model):
    rng = np.random.default_rng(0)
    sites = rng.random(3000)
    readings = np.exp(-2 * sites) + 0.5 * rng.standard_t(3, 3000)
    conformal = pq.posteriors.Conformal(model, "probe", readings[:1000], at={x: sites[:1000]})
    low, high = conformal.interval("probe", {x: sites[1000:]}, level=0.9)
    assert np.mean((low < readings[1000:]) & (readings[1000:] < high)) == pytest.approx(
        0.9, abs=0.03
    )
    few = pq.posteriors.Conformal(model, "probe", readings[:18], at={x: sites[:18]})
    with pytest.raises(ValueError, match="needs 19"):
        few.interval("probe", {x: 0.5})


def test_the_suggested_point_is_where_the_reading_depends_most_on_the_rate(model):
    found = model.suggest(a, term="probe", candidates={x: np.linspace(0, 1, 101)}, count=5)
    assert len(set(found["x"])) == 5
    np.testing.assert_allclose(found["x"], 1 / model.report().parameters["a"][0], atol=0.03)


def test_only_a_product_is_determined():
    unknowns = {a: pq.Unknown(1, lower=0), b: pq.Unknown(1, lower=0)}
    model = fitted(decay(np.exp(-2 * SITES) + 0.02 * NOISE[:25], rate=a * b, unknowns=unknowns))
    assert "combination" in model.report().reason
    assert model.report().undetermined == ["a", "b"]
    assert all(high > 100 * low for low, high in map(model.interval, (a, b)))
    low, high = model.interval(a * b)
    assert 1.9 < low < 2 < high < 2.1


def test_a_missing_condition_is_named_and_widens_the_band():
    terms = {"bend": pq.Equation(u.diff(x, 2), 2), "start": pq.Equation(u, 0, on=LEFT)}
    with pytest.warns(pq.ConvergenceWarning, match="not determined"):
        model = fitted(pq.Problem(LINE, terms))
    at_start, at_end = model.distribution(u, {x: [0, 1]}).stddev()
    assert at_start < 1e-3 < 0.2 < at_end


def test_the_band_widens_away_from_the_readings_and_outside_the_domain():
    sites = 0.4 * SITES
    terms = {"probe": pq.Observed(u, np.sin(12 * sites) + 0.02 * NOISE[:25], {x: sites})}
    model = fitted(pq.Problem(LINE, terms))
    with pytest.warns(pq.ExtrapolationWarning):
        spread = model.distribution(u, {x: [0.2, 0.5, 0.9, 1.5, 3]}).stddev().numpy()
    assert (np.diff(spread) > 0).all()
    assert spread[0] < 0.02 < 0.3 < spread[2]


@pytest.fixture(scope="module")
def long_record(method):
    sites = np.linspace(0, 1, 200)
    return fitted(decay(np.exp(-2 * sites) + 0.02 * NOISE, sites)), sites


@pytest.mark.parametrize(
    ("noise", "flag"),
    [
        (NOISE, None),
        (signal.lfilter([0.44], [1, -0.9], NOISE), "correlated"),
        (NOISE * np.linspace(0.2, 2, 200), "changes in size"),
        (NOISE + 9 * (np.arange(200) == 77), "rows [77]"),
    ],
)
def test_the_report_flags_what_is_wrong_with_the_noise(long_record, noise, flag):
    model, sites = long_record
    model.update("probe", np.exp(-2 * sites) + 0.02 * noise)
    model.fit(verbose=0)
    notes = " ".join(model.report().notes)
    assert flag in notes if flag else not notes
    if flag == "correlated":  # generalised least squares, with this draw's own correlation
        slopes, lag = sites * np.exp(-2 * sites) / 0.02, np.corrcoef(noise[1:], noise[:-1])[0, 1]
        expected = np.std(noise[1:] - lag * noise[:-1]) / np.linalg.norm(
            slopes[1:] - lag * slopes[:-1]
        )
        assert 0.9 < model.distribution(a).stddev() / expected < 1.4


def test_no_query_changes_the_model(tmp_path):
    """Nor its later fit, with an evidential equation, whose noise a query has to fit."""
    problem = decay(np.exp(-2 * SITES) + 0.02 * NOISE[:25])
    problem.terms["decay"] = replace(problem.terms["decay"], likelihood=pq.likelihoods.Evidential())
    asked, untouched = (fitted(problem, epochs=4) for _ in range(2))
    variables = [*asked.variables, *asked.optimizer.variables]
    before = [variable.numpy() for variable in variables]
    asked.report()
    asked.evidence("decay", SITES)
    asked.save(tmp_path / "a.keras")
    for kind in (pq.posteriors.Ensemble, pq.posteriors.HMC):
        kind(asked)
    np.testing.assert_equal([variable.numpy() for variable in variables], before)
    for model in (asked, untouched):
        model.fit(verbose=0)
    np.testing.assert_array_equal(asked.predict(SITES)["u"], untouched.predict(SITES)["u"])


def test_a_posterior_keeps_describing_the_fit_that_it_was_made_from():
    model = fitted(decay(np.exp(-2 * SITES) + 0.02 * NOISE[:25]))
    laplace, before = pq.posteriors.Laplace(model), model.interval(a)
    model.update("probe", np.exp(-SITES) + 0.02 * NOISE[:25])
    model.fit(verbose=0)
    assert laplace.interval(a) == before
    assert model.interval(a)[1] < 1.2


@pytest.mark.parametrize("optimizer", [None, "adam"])
def test_a_dropped_model_is_freed(optimizer):
    model = pq.PINN(decay(SITES, scale=pq.layers.SigmaNetwork((3,))), seed=0)
    model.compile(optimizer)
    model.fit(epochs=1, verbose=0)
    model.report()
    parts = model, model.engine.result(), model.networks[0].weights[-1].value
    references = [weakref.ref(part) for part in parts]
    del model, parts
    for _ in range(3):  # graphs release one another in turn
        gc.collect()
    assert [reference() for reference in references] == [None] * 3


def test_hmc_draws_new_readings_under_noise_that_is_not_normal():
    readings = np.exp(-2 * SITES) + 0.02 * NOISE[:25]
    model = fitted(decay(readings, kind=pq.likelihoods.StudentT, df=4))
    low, high = pq.posteriors.HMC(model).interval("probe", [0.5])
    np.testing.assert_allclose([low, high], model.interval("probe", [0.5]), atol=0.01)
