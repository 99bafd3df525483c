"""One assessment, of a state whose error is known."""

import numpy as np
import pytest
import sympy as sp

import keras_pinn_uq as pq
from keras_pinn_uq.training.result import Result
from tests.problems import GRID, LEFT, LINE, fitted, poisson, u, x

pytestmark = pytest.mark.usefixtures("on_network")


def assessed(model):
    return Result(model.engine.discrete, model.engine.iterate()).assessment


@pytest.mark.parametrize("shift", [1e-3, 1e-2])
def test_the_newton_step_takes_back_a_known_error(shift):
    model = fitted(poisson().problem)
    kernel = model.networks[0].dense[-1].kernel
    kernel.assign(kernel * (1 + shift))
    truth, found, queries = np.sin(np.pi * GRID), assessed(model), model.engine.queries
    error = pq.metrics.rmse(truth, model.predict(GRID)["u"])
    assert found.numerical_error["u"] == pytest.approx(error / truth.std(), rel=0.2)
    assert found.reducible > 0.99
    ((_, _, slopes),) = queries.slopes(queries.parse(u, GRID), found.state)
    corrected = slopes.values + found.newton_step @ slopes.jacobian.numpy()
    assert pq.metrics.rmse(truth, corrected) < 0.05 * error


def test_a_linear_parameter_gets_the_step_and_the_error_of_least_squares():
    slope, noise = sp.Symbol("slope"), pq.likelihoods.Gaussian(0.1, independent=True)
    values = np.random.default_rng(0).normal(2 * GRID, 0.1)
    terms = {"rise": pq.Equation(u.diff(x), slope), "start": pq.Equation(u, 0, on=LEFT)}
    terms["probe"] = pq.Observed(u, values, GRID, noise)
    model = fitted(pq.Problem(LINE, terms, {slope: pq.Unknown(1)}))
    model.update("probe", values + 0.05 * GRID)
    found = assessed(model)
    estimate = 1 + found.state.scalars.parameters + found.data_step[found.state.parameter_span]
    assert estimate == pytest.approx(values @ GRID / (GRID @ GRID) + 0.05, abs=1e-4)
    assert found.parameter_errors()[2] == pytest.approx(0.1 / np.linalg.norm(GRID), rel=1e-2)


def test_a_missing_condition_is_a_free_mode():
    model = pq.PINN(pq.Problem(LINE, {"decay": pq.Equation(u.diff(x), -u + 1)}), seed=0)
    assert assessed(model).free_fields == ["u"]
    assert assessed(pq.PINN(poisson().problem, seed=0)).free_fields == []
