"""Tolerances near what float64's normal equations can resolve."""

import numpy as np
import pytest
import sympy as sp

import keras_pinn_uq as pq

pytestmark = pytest.mark.usefixtures("on_network")

x, y = sp.symbols("x y")


def test_a_fit_stops_once_it_is_accurate_though_rounding_holds_up_its_residual():
    u, square = sp.Function("u")(x, y), pq.Box({x: (0, 1), y: (0, 1)})
    truth = sum(sp.sin(m * sp.pi * x) * sp.sin(n * sp.pi * y) / m for m, n in ((1, 1), (2, 4)))
    laplacian = (u - truth).diff(x, 2) + (u - truth).diff(y, 2)
    terms = {"inside": pq.Equation(laplacian, 0), "edge": pq.Equation(u, 0, on=square.edge())}
    model = pq.PINN(pq.Problem(square, terms), seed=1)
    model.fit(tolerance=1e-6, epochs=10, verbose=0)
    points = square.sample(500, np.random.default_rng(0))
    assert model.report().converged
    exact = sp.lambdify([x, y], truth)(*points.T)
    assert pq.metrics.relative_l2(exact, model.predict(points)["u"]) < 1e-6


def test_a_slight_conflict_is_not_taken_for_rounding():
    u, rod = sp.Function("u")(x), pq.Box({x: (0, 1)})
    terms = {
        "slope": pq.Equation(u.diff(x), 1),
        "left": pq.Equation(u, 0, on=rod.at(x, 0)),
        "right": pq.Equation(u, 1 + 1e-5, on=rod.at(x, 1)),
    }
    model = pq.PINN(pq.Problem(rod, terms), seed=0)
    model.fit(tolerance=1e-6, epochs=4, verbose=0)
    assert not model.report().converged
