"""The safety net: bands must be neither too narrow nor too wide, against independent truth.

An expected failure is a fault that is known. It must fail, so its mark goes when it is mended.
"""

import functools

import numpy as np
import pytest
import sympy as sp

import keras_pinn_uq as pq
from keras_pinn_uq.core.arrays import rms
from tests.problems import GRID, LEFT, LINE, RIGHT, fitted, u, x

pytestmark = pytest.mark.usefixtures("method")

KINDS = ["values", "derivatives", "averages"]
SITES, DATA_SETS = np.linspace(0.01, 1, 80), 40
ROUNDING = 1e-10  # a band this narrow is never too wide
a, c = sp.symbols("a c")


def known(reason):
    return pytest.mark.xfail(reason=reason, raises=AssertionError, strict=True)


def errors_and_deviations(model, exact, kind):
    if kind == "averages":  # over each fifth of the line
        draws = model.distribution(u, GRID[1:], joint=True).sample(2000, seed=(0, 1)).numpy()
        errors = (draws - sp.lambdify(x, exact)(GRID[1:])).reshape(2000, 5, -1).mean(2)
        return errors.mean(0), errors.std(0)
    order = int(kind == "derivatives")
    law = model.distribution(u.diff(x, order), GRID)
    return law.mean() - sp.lambdify(x, exact.diff(x, order))(GRID), law.stddev().numpy()


@functools.cache
def noisy_scores(method):
    """Standard scores of a decay with an unknown rate and start, over many data sets."""
    exact, rng = 3 * sp.exp(-2 * x), np.random.default_rng(0)
    terms = {"decay": pq.Equation(u.diff(x), -a * u), "start": pq.Equation(u, c, on=LEFT)}
    terms["probe"] = pq.Observed(u, 3 * np.exp(-2 * SITES), SITES)
    model = pq.PINN(pq.Problem(LINE, terms, {a: pq.Unknown(1, 0), c: pq.Unknown(2)}), seed=0)
    scores = {kind: [] for kind in KINDS}
    for _ in range(DATA_SETS):
        model.update("probe", rng.normal(3 * np.exp(-2 * SITES), 0.1))
        model.fit(verbose=0)
        for kind, found in scores.items():
            found.append(np.divide(*errors_and_deviations(model, exact, kind)))
    return scores


@pytest.mark.parametrize("kind", KINDS)
def test_statistical_bands_have_the_size_of_the_errors(kind, method):
    # Two unknowns in 40 data sets leave the rms score uncertain by 8%.
    assert 0.78 < rms(noisy_scores(method)[kind]) < 1.22


EXACT = sp.sin(5 * x) * sp.exp(x), sp.tanh(8 * x - 3), 1 / (1 + 9 * x**2)


@functools.cache
def solved(exact, method):
    reaction = u.diff(x, 2) - u**3
    terms = {"inside": pq.Equation(reaction, reaction.subs(u, exact).doit())}
    terms["ends"] = pq.Equation(u, exact, on=LEFT | RIGHT)
    return fitted(pq.Problem(LINE, terms))


@pytest.mark.parametrize("kind", KINDS)
def test_numerical_bands_are_not_too_narrow(kind, method):
    scores = [np.divide(*errors_and_deviations(solved(e, method), e, kind)) for e in EXACT]
    assert np.mean(np.abs(scores) < 1.96) >= 0.9


@pytest.mark.parametrize("kind", KINDS)
def test_numerical_bands_are_not_too_wide(kind, method):
    for exact in EXACT:
        errors, deviations = errors_and_deviations(solved(exact, method), exact, kind)
        assert rms(deviations) < 4 * rms(errors) + ROUNDING


@pytest.mark.filterwarnings("ignore::keras_pinn_uq.ConvergenceWarning")
def test_an_unstable_solution_is_covered():
    terms = {"growth": pq.Equation(u.diff(x), 20 * (u - sp.sin(3 * x)) + 3 * sp.cos(3 * x))}
    terms["start"] = pq.Equation(u, 1e-8, on=LEFT)
    model = fitted(pq.Problem(LINE, terms))
    low, high = model.interval(u, [1])
    assert low < np.sin(3) + 1e-8 * np.exp(20) < high


@known("with no reading to spare, the noise is taken to be nil")
def test_one_reading_of_unknown_noise_does_not_fix_a_parameter():
    terms = {"decay": pq.Equation(u.diff(x), -a * u), "start": pq.Equation(u, 1, on=LEFT)}
    terms["probe"] = pq.Observed(u, [0.4], [0.5])
    low, high = fitted(pq.Problem(LINE, terms, {a: pq.Unknown(1, 0)})).interval(a)
    assert high - low > 0.1
