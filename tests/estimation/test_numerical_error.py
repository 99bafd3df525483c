"""The error of a fit that has used up what its network can represent."""

import numpy as np
import pytest
import sympy as sp

import keras_pinn_uq as pq
from tests.problems import u, x

pytestmark = pytest.mark.usefixtures("on_network")

t = sp.Symbol("t")


def assert_error_is_known(model, points, truth):
    error = np.std(model.predict(points)["u"] - truth) / truth.std()
    assert model.report().converged
    assert 1 / 3 < model.report().estimated_error["u"] / error < 4
    assert pq.metrics.coverage(truth, model.distribution("u", points)) >= 0.9


def test_a_source_far_larger_than_its_solution():
    span, grid, truth = pq.Box({x: (0, 1)}), np.linspace(0, 1, 500), sp.sin(9 * sp.pi * x)
    terms = {
        "poisson": pq.Equation(u.diff(x, 2), truth.diff(x, 2)),
        "ends": pq.Equation(u, 0, on=span.edge()),
    }
    model = pq.PINN(pq.Problem(span, terms), seed=0)
    model.fit(verbose=0)
    assert_error_is_known(model, grid, np.sin(9 * np.pi * grid))


def test_fine_error_that_builds_up_along_a_wave():
    ring, wave = (
        pq.Box({x: pq.Axis(0, 2 * np.pi, periodic=True), t: (0, 1)}),
        sp.Function("u")(x, t),
    )
    terms = {
        "advection": pq.Equation(wave.diff(t) + 10 * wave.diff(x), 0),
        "start": pq.Equation(wave, sp.exp(sp.sin(x)), on=ring.at(t, 0)),
    }
    model = pq.PINN(pq.Problem(ring, terms), seed=0)
    model.fit(verbose=0)
    points = ring.sample(1000, np.random.default_rng(0))
    assert_error_is_known(model, points, np.exp(np.sin(points @ [1, -10])))


@pytest.mark.parametrize("bias", [18.0, 19.0, 25.0])
def test_a_saturated_unit_is_no_freedom(bias):
    span = pq.Box({x: (0, 1)})
    terms = {"decay": pq.Equation(u.diff(x), -u), "start": pq.Equation(u, 1, on=span.at(x, 0))}
    model = pq.PINN(pq.Problem(span, terms), seed=0)
    for layer in model.networks[0].dense[:-1]:
        layer.bias.assign(layer.bias + bias * np.eye(1, layer.units)[0])
    model.fit(verbose=0)
    assert model.report().converged
