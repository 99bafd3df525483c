"""No answer is converged and wrong: the second space sees what a network cannot."""

import keras
import numpy as np
import pytest
import sympy as sp
import tensorflow as tf

import keras_pinn_uq as pq
from keras_pinn_uq.core.curvature import DenseLinearization
from tests.problems import LEFT, LINE, RIGHT, relative_error, t, u, x

pytestmark = pytest.mark.filterwarnings("ignore::keras_pinn_uq.ConvergenceWarning")

y = sp.Symbol("y")
DISC, STRIP = pq.Disc({x: 0, y: 0}, 1), pq.Box({x: (0, 1), t: (0, 1)})


def on_network(problem, **options):
    model = pq.PINN(problem, pq.layers.MLP(), seed=0)
    model.fit(verbose=0, **options)
    return model


def manufactured(domain, operator, exact, region, **options):
    field = sp.Function("u")(*domain.symbols)
    terms = {"inside": pq.Equation(operator(field), operator(exact))}
    return pq.Problem(domain, terms | {"edge": pq.Equation(field, exact, on=region)}, **options)


def errors_and_widths(model, exact, *variables):
    """Of the field, or of its derivative."""
    domain, field = model.problem.domain, sp.Function("u")(*model.problem.domain.symbols)
    points = domain.sample(500, np.random.default_rng(0))
    field, exact = (f.diff(*variables) if variables else f for f in (field, exact))
    law = model.distribution(field, points)
    truth = sp.lambdify(domain.symbols, exact)(*points.T)
    return law.quantile(np.float64(0.5)).numpy() - truth, model.interval(field, points), truth


def assert_covers(model, exact):
    _, (low, high), truth = errors_and_widths(model, exact)
    assert np.mean((low <= truth) & (truth <= high)) > 0.95


@pytest.mark.parametrize("unknowns", [None, {u: pq.Unknown(1, lower=0)}])
def test_a_solution_that_dips_and_returns_is_not_taken_for_zero(unknowns):
    terms = {"dip": pq.Equation(u.diff(x), (100 * x - 50) * u), "at": pq.Equation(u, 1, on=LEFT)}
    model = on_network(pq.Problem(LINE, terms, unknowns), epochs=3)
    assert model.report().numerical_error["u"] > 0.3 and not model.report().converged
    assert_covers(model, sp.exp(50 * x * (x - 1)))


def test_heat_run_backwards_is_ill_posed():
    exact = sp.sin(4 * sp.pi * x) * sp.exp(-1.6 * sp.pi**2 * t) + x
    given = STRIP.at(t, 1) | STRIP.at(x, 0) | STRIP.at(x, 1)
    model = on_network(manufactured(STRIP, lambda f: f.diff(t) - f.diff(x, 2) / 10, exact, given))
    assert "ill-posed" in model.report().reason
    assert_covers(model, exact)


@pytest.mark.parametrize(
    ("domain", "operator", "region", "place"),
    [
        (DISC, lambda f: f.diff(x, 2) + f.diff(y, 2), DISC.edge().where(y < 0.9), r"y = 0\.9"),
        (STRIP, lambda f: f.diff(t) + f.diff(x) / 10, STRIP.at(t, 0), r"x = 0\.0"),
    ],
)
def test_a_missing_condition_is_found_with_its_place(domain, operator, region, place):
    first, second = domain.symbols
    model = pq.PINN(manufactured(domain, operator, sp.sin(3 * first - second), region), seed=0)
    with pytest.warns(pq.ConvergenceWarning, match=f"'u' is least determined near .*{place}"):
        model.fit(verbose=0)
    assert model.report().undetermined == ["u"]


@pytest.mark.parametrize("domain", [LINE, DISC])
def test_a_network_from_elsewhere_is_told_its_error_and_keeps_it_in_a_file(domain, tmp_path):
    keras.utils.set_random_seed(0)
    layers = [
        keras.Input((domain.dimension,)),
        keras.layers.Dense(8, "tanh"),
        keras.layers.Dense(1),
    ]
    network, exact = keras.Sequential(layers), sp.sin(sum(domain.symbols))
    problem = manufactured(
        domain, lambda f: sum(f.diff(c, 2) for c in domain.symbols) - f, exact, domain.edge()
    )
    before, model = network.get_weights(), pq.PINN(problem, network=network, scale=False)
    report = model.report()
    model.save(tmp_path / "model.keras")
    assert not report.converged and all(
        map(np.array_equal, before, network.get_weights(), strict=True)
    )
    for own, variables in [(model, ()), (keras.saving.load_model(tmp_path / "model.keras"), [x])]:
        errors, (low, high), _ = errors_and_widths(own, exact, *variables)
        assert relative_error((high - low) / (2 * 1.96), np.abs(errors)) < (
            0.4 if variables else 0.1
        )


def test_an_unfinished_nonlinear_fit_among_waves_knows_nothing():
    exact = sp.exp(-200 * (x**2 + y**2)) + x
    problem = manufactured(DISC, lambda f: f.diff(x, 2) + f.diff(y, 2) - f**3, exact, DISC.edge())
    model = pq.PINN(problem, pq.layers.MLP([4]), seed=0)
    assert "nothing is known" in model.report().reason
    assert model.distribution(sp.Function("u")(x, y).diff(x), [[0, 0]]).stddev() > 1e10


def test_fields_that_size_each_other_do_not_run_away():
    a, b, span = sp.Function("a")(t), sp.Function("b")(t), pq.Box({t: (0, 50)})
    p, q, cube = sp.Function("p")(t), sp.Function("q")(t), (a**2 + b**2) ** 1.5
    terms = {}
    for field, slope, start in [(a, p, 0.4), (b, q, 0), (p, -a / cube, 0), (q, -b / cube, 2)]:
        terms[f"{field}'"] = pq.Equation(field.diff(t), slope)
        terms[f"{field} at 0"] = pq.Equation(field, start, on=span.at(t, 0))
    assert np.abs(pq.PINN(pq.Problem(span, terms), pq.layers.MLP()).predict([1.0])["b"]) < 1e3


def with_residual(function):
    terms = {"inside": pq.Residual(function), "ends": pq.Equation(u, x, on=LEFT | RIGHT)}
    return pq.Problem(LINE, terms, fields=[u])


def test_a_residual_that_mixes_points_is_refused():
    with pytest.raises(ValueError, match=r"'inside'.*mixes points"):
        pq.PINN(with_residual(lambda at, fields, tape: fields["u"] - tf.reduce_mean(fields["u"])))


def test_the_report_names_the_width_of_the_scan():
    def bend(at, fields, tape):
        return tape.gradient(tape.gradient(fields["u"], at["x"]), at["x"])

    (note,) = pq.PINN(with_residual(bend)).report().notes
    assert "'inside'" in note and "4e-06" in note


def test_a_factor_survives_rounding_that_outweighs_its_damping():
    linear = DenseLinearization(lambda _: (tf.ones(2, "float64"), tf.ones((2, 2), "float64")), 1, 2)
    linear.gram -= 1e-14 * np.eye(2)
    assert np.isfinite(linear.factor(0, np.ones(2)).solve(np.ones(2))).all()


def test_a_soft_mode_of_one_field_does_not_hide_the_freedom_of_another():
    first, second, edge = sp.Function("u")(x, y), sp.Function("v")(x, y), DISC.edge()
    terms = {
        "resonant": pq.Equation(first.diff(x, 2) + first.diff(y, 2) + 5.7 * first, 1),
        "carried": pq.Equation(second.diff(x), first),
        "rim": pq.Equation(first, 0, on=edge),
        "inflow": pq.Equation(second, y, on=edge.where(x < -0.4)),
    }
    assert on_network(pq.Problem(DISC, terms), epochs=2).report().undetermined == ["v"]


@pytest.mark.parametrize("returns", [1, 0])
def test_a_field_that_lies_on_its_bound_is_tried_for_growth_from_there(returns):
    square, field = pq.Polygon((x, y), [(0, 0), (1, 0), (1, 1), (0, 1)]), sp.Function("u")(x, y)
    exact, inflow = sp.exp(100 * x * (returns * x - 1)), square.edge().where(x < 1e-9)
    rate, bound = exact.diff(x) / exact, {field: pq.Unknown(0.5, lower=0)}
    terms = {
        "inside": pq.Equation(field.diff(x), rate * field),
        "at": pq.Equation(field, 1, inflow),
    }
    model = on_network(pq.Problem(square, terms, bound), epochs=8)
    assert model.report().converged != bool(returns)
    if returns:
        assert_covers(model, exact)
