"""Shapes, conditions and systems, solved to loose tolerances and compared with closed forms."""

import keras
import numpy as np
import pytest
import sympy as sp
import tensorflow as tf
from sympy import cos, exp, pi, sin

import keras_pinn_uq as pq
from keras_pinn_uq import Equation

x, y, t = sp.symbols("x y t")
u, w, f = sp.Function("u")(x, y), sp.Function("w")(x, t), sp.Function("f")(x)
LAPLACIAN = u.diff(x, 2) + u.diff(y, 2)
LINE = pq.Box({x: (0, 1)})


def solved(domain, terms, tolerance=3e-3):
    model = pq.PINN(pq.Problem(domain, terms), seed=0)
    model.compile(jit_compile=False)  # these fits are too short to repay compiling
    model.fit(tolerance=tolerance, verbose=0)
    return model


def assert_solves(model, **truths):
    """Converged, and within 1% of each field's own variation."""
    domain = model.problem.domain
    points = domain.sample(1000, np.random.default_rng(5))
    assert model.report().converged
    for name, formula in truths.items():
        truth = sp.lambdify(sp.symbols(list(domain.axes)), formula)(*points.T)
        assert pq.metrics.rmse(truth, model.predict(points)[name]) < 0.01 * truth.std()


def test_a_robin_condition_on_an_annulus_is_solved_saved_and_exported(tmp_path):
    outer, inner = (pq.Disc({x: 0, y: 0}, radius) for radius in (0.05, 0.02))
    pipe = outer - inner
    terms = {
        "heat": Equation(LAPLACIAN, 0),
        "hot": Equation(u, 100, on=pipe.edge(inner)),
        "cooled": Equation(-15 * pq.normal_derivative(u), 400 * (u - 20), on=pipe.edge(outer)),
    }
    model, slope = solved(pipe, terms), -80 / (np.log(2.5) + 15 / (400 * 0.05))
    assert_solves(model, u=100 + slope * sp.log(sp.sqrt(x**2 + y**2) / 0.02))

    rim = {"x": np.array([0.05, -0.03]), "y": np.array([0.0, 0.04])}
    model.save(tmp_path / "pipe.keras")
    loaded = keras.saving.load_model(tmp_path / "pipe.keras")
    np.testing.assert_allclose(loaded.predict(rim)["u"], model.predict(rim)["u"], 1e-12)
    loaded.export(tmp_path / "1", outputs={"slope": pq.normal_derivative(u)})
    serve = tf.saved_model.load(tmp_path / "1").signatures["serving_default"]
    served = serve(**{name: tf.constant(column) for name, column in rim.items()})
    np.testing.assert_allclose(served["u"], model.predict(rim)["u"], 1e-9)
    np.testing.assert_allclose(served["slope"], slope / 0.05, 0.02)


def test_a_normal_derivative_off_the_boundary_is_refused():
    square = pq.Box({x: (0, 1), y: (0, 1)})
    for region in (None, square.at(x, 0.5)):
        with pytest.raises(ValueError, match=r"flux.*boundary"):
            pq.Problem(square, {"flux": Equation(pq.normal_derivative(u), 0, on=region)})


def test_the_re_entrant_corner_of_an_l_shape():
    shape = pq.Polygon((x, y), [(0, 0), (1, 0), (1, 1), (-1, 1), (-1, -1), (0, -1)])
    angle = sp.atan2(-x - y, y - x) + 3 * pi / 4  # cut along the missing quadrant
    truth = (x**2 + y**2) ** sp.Rational(1, 3) * sin(2 * angle / 3) + x * y**2
    terms = {"poisson": Equation(LAPLACIAN, 2 * x), "edge": Equation(u, truth, on=shape.edge())}
    assert_solves(solved(shape, terms), u=truth)


def test_flux_is_continuous_into_a_round_inclusion():
    square, r2 = pq.Box({x: (-1, 1), y: (-1, 1)}), x**2 + y**2
    k, outside = sp.Piecewise((10, r2 < 0.25), (1, True)), x - 9 / 11 * 0.25 * x / r2
    terms = {
        "heat": Equation(sp.Derivative(k * u.diff(x), x) + sp.Derivative(k * u.diff(y), y), 0),
        "edge": Equation(u, outside, on=square.edge()),
    }
    assert_solves(solved(square, terms), u=sp.Piecewise((2 * x / 11, r2 < 0.25), (outside, True)))


def test_a_parameter_as_an_axis():
    nu = sp.Symbol("nu")
    c, domain = sp.Function("c")(x, nu), pq.Box({x: (0, 1), nu: pq.Axis(0.1, 1, log=True)})
    terms = {
        "transport": Equation(nu * c.diff(x, 2), c.diff(x)),
        "ends": Equation(c, x, on=domain.at(x, 0) | domain.at(x, 1)),
    }
    assert_solves(solved(domain, terms), c=(exp(x / nu) - 1) / (exp(1 / nu) - 1))


def test_a_wave_re_enters_a_periodic_axis():
    ring = pq.Box({x: pq.Axis(-1, 1, periodic=True), t: (0, 1)})
    terms = {
        "advection": Equation(w.diff(t), -w.diff(x)),
        "start": Equation(w, sin(pi * x), on=ring.at(t, 0)),
    }
    assert_solves(solved(ring, terms), w=sin(pi * (x - t)))


def test_a_condition_at_one_point_sets_the_level():
    square = pq.Box({x: (0, 1), y: (0, 1)})
    terms = {
        "poisson": Equation(LAPLACIAN, -2 * pi**2 * cos(pi * x) * cos(pi * y)),
        "insulated": Equation(pq.normal_derivative(u), 0, on=square.edge()),
        "level": Equation(u, 3, on=square.at(x, 0).at(y, 0)),
    }
    model = solved(square, terms)
    assert_solves(model, u=2 + cos(pi * x) * cos(pi * y))
    assert not model.report().undetermined


def plucked_string():
    domain = pq.Box({x: (0, 1), t: (0, 1)})
    return domain, {
        "wave": Equation(w.diff(t, 2), w.diff(x, 2)),
        "ends": Equation(w, 0, on=domain.at(x, 0) | domain.at(x, 1)),
        "shape": Equation(w, sin(pi * x) / 2, on=domain.at(t, 0)),
    }


def test_an_initial_velocity():
    domain, terms = plucked_string()
    terms["velocity"] = Equation(w.diff(t), pi * sin(3 * pi * x), on=domain.at(t, 0))
    truth = sin(pi * x) * cos(pi * t) / 2 + sin(3 * pi * x) * sin(3 * pi * t) / 3
    assert_solves(solved(domain, terms), w=truth)


def test_a_missing_initial_velocity_is_reported_and_widens_the_band():
    with pytest.warns(pq.ConvergenceWarning, match="not determined"):
        model = solved(*plucked_string())
    assert model.report().undetermined == ["w"]
    start, later = model.distribution(w, {x: 0.5, t: [0, 0.5]}).stddev().numpy()
    assert later > 0.1 > 5 * start


def test_slopes_alone_leave_the_level_free():
    terms = {
        "curvature": Equation(f.diff(x, 2), -(pi**2) * cos(pi * x)),
        "slopes": Equation(f.diff(x), 0, on=LINE.at(x, 0) | LINE.at(x, 1)),
    }
    model, points = solved(LINE, terms), np.linspace(0, 1, 11)
    assert model.report().undetermined == ["f"]
    assert "not determined" in str(model.report())
    assert np.min(model.distribution(f, {x: points}).stddev()) > 0.3
    slope = model.distribution(f.diff(x), {x: points})
    np.testing.assert_allclose(slope.mean(), -np.pi * np.sin(np.pi * points), atol=0.03)
    assert np.max(slope.stddev()) < 0.03


def test_fields_that_differ_by_a_factor_of_1e9():
    g = sp.Function("g")(x)
    terms = {
        "decay": Equation(f.diff(x), -3 * f),
        "growth": Equation(g.diff(x), 3e9 * f),
        "full": Equation(f, 1e-3, on=LINE.at(x, 0)),
        "empty": Equation(g, 0, on=LINE.at(x, 0)),
    }
    assert_solves(solved(LINE, terms), f=1e-3 * exp(-3 * x), g=1e6 * (1 - exp(-3 * x)))
