"""Forward problems: right in any units, and honest when they cannot be solved."""

import keras
import numpy as np
import pytest
import sympy as sp

import keras_pinn_uq as pq
from tests.problems import GRID, LEFT, LINE, fitted, hot_rod, poisson, u, x

pytestmark = pytest.mark.usefixtures("method")


@pytest.mark.parametrize(
    "units", [{"length": 1e-7}, {"length": 1e5}, {"factor": 1e9}, {"origin": 1e9}], ids=str
)
def test_units_and_origin_do_not_matter(units):
    """In float32, the whole of [1e9, 1e9 + 1] is one number."""
    case = poisson(**units)
    assert case.error(fitted(case.problem)) < 1e-4


def test_hot_rod_to_a_tenth_of_a_kelvin():
    case = hot_rod()
    points, truth = case.sample()
    np.testing.assert_allclose(fitted(case.problem).predict(points)["u"], truth, rtol=0, atol=0.1)


def test_a_field_read_at_another_site():
    terms = {
        "growth": pq.Equation(u.diff(x), u.subs(x, 0) * u),
        "start": pq.Equation(u.diff(x).subs(x, 0) + 10 * u.subs(x, 0), 11),
    }
    problem = pq.Problem(LINE, terms, unknowns={u: pq.Unknown(2, lower=0)})
    np.testing.assert_allclose(fitted(problem).predict(GRID)["u"], np.exp(GRID), 2e-4)


@pytest.mark.parametrize("slope", [2, 1.01])
def test_contradicting_terms_are_named(slope):
    terms = {
        "one": pq.Equation(u.diff(x), 1),
        "other": pq.Equation(u.diff(x), slope),
        "start": pq.Equation(u, 0, on=LEFT),
    }
    with pytest.warns(pq.ConvergenceWarning, match=r"'one'.*'other'"):
        model = fitted(pq.Problem(LINE, terms), epochs=12)  # seen early, with no need to grow
    assert not model.report().converged


def test_an_infinite_term_stops_the_fit_and_is_located():
    terms = {
        "slope": pq.Equation(u.diff(x), 1),
        "singular": pq.Equation(u, 1 / x, on=LEFT),
    }
    with pytest.warns(pq.ConvergenceWarning, match=r"singular.*x ?= ?0"):
        model = fitted(pq.Problem(LINE, terms))
    assert not model.report().converged
    assert np.isfinite(model.predict(GRID)["u"]).all()


def test_a_logarithm_that_fails_in_training_keeps_the_last_good_weights():
    terms = {"logarithm": pq.Equation(sp.log(u), -3 * x), "start": pq.Equation(u, 1, on=LEFT)}
    model = pq.PINN(pq.Problem(LINE, terms), seed=0)
    model.compile(keras.optimizers.Adam(3.0), jit_compile=False)
    with pytest.warns(pq.ConvergenceWarning, match=r"logarithm.*x ?= ?\d"):
        model.fit(epochs=5, steps_per_epoch=10, verbose=0)
    assert (model.predict(GRID)["u"] > 0).all()
