"""Readings and unknowns, against closed forms and SciPy."""

import numpy as np
import pytest
import sympy as sp
import tensorflow as tf
import tensorflow_probability as tfp
from scipy import optimize

import keras_pinn_uq as pq
from tests.problems import GRID, LEFT, LINE, fitted, u, x

pytestmark = pytest.mark.usefixtures("method")

a, b = sp.symbols("a b")
NOISE = 0.05
SITES = np.linspace(0.02, 1, 30)
ERRORS = NOISE * np.random.default_rng(0).normal(size=30)
READINGS = 1 + 2 * SITES**2 + ERRORS
KNOWN = pq.likelihoods.Gaussian(NOISE, independent=True)


def parabola(values, prior=None):
    """u = b + a x^2."""
    terms = {
        "slope": pq.Equation(u.diff(x), 2 * a * x),
        "start": pq.Equation(u, b, on=LEFT),
        "gauge": pq.Observed(u, values, at={x: SITES}, likelihood=KNOWN),
    }
    return pq.Problem(LINE, terms, unknowns={a: pq.Unknown(1, prior=prior), b: pq.Unknown(0.5)})


def design(points):
    return np.c_[points**2, np.ones_like(points)]


def regression(points, values):
    """The posterior of (a, b), for a ~ N(1.9, 0.04^2) and a flat prior on b."""
    present = ~np.isnan(values)
    matrix, precision = design(points[present]), np.diag([0.04**-2, 0])
    covariance = np.linalg.inv(matrix.T @ matrix / NOISE**2 + precision)
    return covariance @ (matrix.T @ values[present] / NOISE**2 + precision @ [1.9, 0]), covariance


def assert_matches(law, mean, covariance):
    assert np.all(np.abs(law.mean() - mean) < 0.15 * np.sqrt(np.diag(covariance)))
    np.testing.assert_allclose(law.covariance(), covariance, 0.1)


GAPPY = np.where(np.isin(np.arange(30), [3, 17]), np.nan, READINGS)


@pytest.fixture(scope="module")
def linear(method):
    return fitted(parabola(GAPPY, tfp.distributions.Normal(1.9, 0.04)))


def test_parameters_have_the_closed_form_posterior(linear):
    assert linear.report().converged
    assert_matches(linear.distribution([a, b], joint=True), *regression(SITES, GAPPY))


def test_fields_and_new_readings_have_the_closed_form_band(linear):
    mean, covariance = regression(SITES, GAPPY)
    spread = np.sqrt(np.diag(design(GRID) @ covariance @ design(GRID).T))
    law = linear.distribution(u, GRID)
    assert np.all(np.abs(law.mean() - design(GRID) @ mean) < 0.2 * spread)
    np.testing.assert_allclose(law.stddev(), spread, 0.05)
    reading = linear.distribution("gauge", GRID)
    np.testing.assert_allclose(reading.stddev(), np.hypot(spread, NOISE), 0.01)
    parts = linear.uncertainty("gauge", GRID)
    np.testing.assert_allclose(parts.aleatoric, NOISE)
    np.testing.assert_allclose(parts.epistemic, spread, 0.05)


def test_readings_do_not_bend_the_equation(linear):
    assert np.abs(linear.distribution("slope", GRID).mean()).max() < 0.01


def test_empty_cells_are_counted(linear):
    assert linear.report().missing == {"gauge": 2}
    assert "2 empty" in str(linear.report())


def test_update_refits_without_tracing(monkeypatch):
    problem = parabola(READINGS, tfp.distributions.Normal(1.9, 0.04))
    model = fitted(problem)
    points = np.linspace(0.3, 0.9, 47)
    values = 1.4 + 1.8 * points**2 + NOISE * np.random.default_rng(1).normal(size=47)
    traced, begin = [], tf.__internal__.FuncGraph.__init__

    def recording(self, name, *args, **kwargs):
        traced.append(name)
        begin(self, name, *args, **kwargs)

    monkeypatch.setattr(tf.__internal__.FuncGraph, "__init__", recording)
    model.update("gauge", values, at={x: points})
    assert not model.report().converged
    traced.clear()  # the report's own queries
    model.fit(verbose=0)
    assert traced == []
    assert_matches(model.distribution([a, b], joint=True), *regression(points, values))
    assert len(problem.terms["gauge"].readings.values) == 30


def test_a_huge_bounded_rate_with_learned_noise():
    values = np.exp(-0.78 * 3 * SITES) + ERRORS / 5
    domain, noise = pq.Box({x: (0, 3)}), pq.likelihoods.Gaussian(independent=True)
    terms = {
        "decay": pq.Equation(u.diff(x), -a * 1e-9 * u),
        "start": pq.Equation(u, 1, on=domain.at(x, 0)),
        "assay": pq.Observed(u, values, at=3 * SITES, likelihood=noise),
    }
    model = fitted(pq.Problem(domain, terms, unknowns={a: pq.Unknown(1e8, lower=0)}))
    (rate,), ((variance,),) = optimize.curve_fit(lambda s, k: np.exp(-k * s), 3 * SITES, values)
    law, error = model.distribution(a), 1e9 * np.sqrt(variance)
    assert float(law.mean()) == pytest.approx(1e9 * rate, abs=0.2 * error)
    assert float(law.stddev()) == pytest.approx(error, 0.15)
    low, high = model.interval(a)
    assert low < 7.8e8 < high
    assert law.quantile(np.float64(1e-300)) > 0


@pytest.mark.parametrize("held", [False, True], ids=["no condition", "one condition"])
def test_a_homogeneous_equation_with_readings_does_not_collapse_to_zero(held):
    terms = {
        "spring": pq.Equation(u.diff(x, 2), -25 * u),
        "gauge": pq.Observed(u, np.sin(5 * SITES) + ERRORS, at=SITES, likelihood=KNOWN),
    }
    if held:
        terms["start"] = pq.Equation(u, 0, on=LEFT)
    law = fitted(pq.Problem(LINE, terms)).distribution(u, GRID)
    modes = [np.sin] if held else [np.sin, np.cos]
    at_sites, at_grid = (np.stack([f(5 * p) for f in modes], 1) for p in (SITES, GRID))
    solve = at_grid @ np.linalg.pinv(at_sites)
    spread = NOISE * np.linalg.norm(solve, axis=1)
    expected = solve @ (np.sin(5 * SITES) + ERRORS)
    np.testing.assert_allclose(law.mean(), expected, atol=0.3 * spread.max())
    np.testing.assert_allclose(law.stddev(), spread, atol=0.15 * spread.max())


def test_a_smooth_corner_does_not_overrule_the_readings():
    """These edge values meet the start smoothly only if the diffusivity is 0.2."""
    t, d = sp.symbols("t d")
    heat, strip = sp.Function("u")(x, t), pq.Box({x: (0, 1), t: (0, 1)})
    exact, times = sp.cos(2 * x - 1) * sp.exp(-0.8 * t), np.linspace(0.1, 1, 40)
    readings = np.random.default_rng(0).normal(np.exp(-0.8 * times), 0.01)
    terms = {
        "heat": pq.Equation(heat.diff(t), d * heat.diff(x, 2)),
        "edges": pq.Equation(heat, exact, on=strip.at(x, 0) | strip.at(x, 1) | strip.at(t, 0)),
        "probe": pq.Observed(
            heat, readings, {x: 0.5, t: times}, likelihood=pq.likelihoods.Gaussian(0.01)
        ),
    }
    model = pq.PINN(pq.Problem(strip, terms, {d: pq.Unknown(0.2, lower=0)}), seed=0)
    model.fit(verbose=0)
    # The slope of the probe's value in d, by a sine series.
    odd = np.arange(1, 200, 2)[:, None]
    k = odd * np.pi
    sources = -4 * 4 * k * np.cos(1) / (k**2 - 4) * np.sin(k / 2)
    slopes = np.sum(
        sources * (np.exp(-0.8 * times) - np.exp(-0.2 * k**2 * times)) / (0.2 * k**2 - 0.8), 0
    )
    assert float(model.distribution(d).stddev()) == pytest.approx(
        0.01 / np.linalg.norm(slopes), rel=0.15
    )


def test_an_extra_condition_does_overrule_them():
    rate = sp.Symbol("rate")
    readings = np.random.default_rng(0).normal(np.exp(-3 * GRID), 0.05)
    terms = {
        "decay": pq.Equation(u.diff(x), -rate * u),
        "ends": pq.Equation(u, sp.exp(-3 * x), on=LINE.edge()),
        "probe": pq.Observed(u, readings, at=GRID),
    }
    model = fitted(pq.Problem(LINE, terms, {rate: pq.Unknown(2, lower=0)}))
    np.testing.assert_allclose(model.interval(rate), 3, 1e-3)
