"""Steps along an axis, and what the default makes of a statement."""

import numpy as np
import pytest
import sympy as sp

import keras_pinn_uq as pq
from keras_pinn_uq.analysis.steps import Line
from keras_pinn_uq.collocation.choice import scheme_of, suits_splines
from tests.problems import LEFT, LINE, RIGHT, hot_rod, poisson, t, u, x

y, q = sp.Symbol("y"), sp.Function("q")
SITES = np.linspace(0, 1, 1001)


def steps_of(source, least=0, **given):
    problem = pq.Problem(LINE, {"rate": pq.Equation(u.diff(x), source)}, given=given)
    return Line(problem, "x", {}).steps([problem.terms["rate"].formula.expression], least)


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (sp.floor(50_000 * x), np.arange(1, 50_000) / 50_000),
        (sp.Heaviside(1e-8 - sp.Mod(x, 0.5)), [1e-8, 0.5, 0.5 + 1e-8]),
        (sp.Piecewise((1, abs(x - 0.3) < 1e-9), (0, True)), [0.3 - 1e-9, 0.3, 0.3 + 1e-9]),
        (sp.Max(sp.sin(7 * x), 0), [np.pi / 7, 2 * np.pi / 7]),
        (sp.Max(u, 0), []),
    ],
)
def test_every_step_is_found(source, expected):
    np.testing.assert_allclose(steps_of(source), expected, 0, 1e-15)


def test_a_tables_points_count_where_it_is_rough():
    values = SITES**2 + 0.01 * (SITES == 0.5)
    assert steps_of(q(x), 1e-5, q=pq.Table(SITES, values)) == pytest.approx([0.499, 0.5, 0.501])
    assert len(steps_of(q(x), 1e-9, q=pq.Table(SITES, values))) == 999


def test_too_many_steps_are_refused():
    with pytest.raises(ValueError, match="200,000 steps"):
        steps_of(sp.floor(1e9 * x))


def plate(domain, on, source=1):
    field = sp.Function("u")(x, y)
    laplacian = field.diff(x, 2) + field.diff(y, 2)
    return pq.Problem(
        domain, {"in": pq.Equation(laplacian, source), "on": pq.Equation(field, 0, on)}
    )


SQUARE = pq.Box({x: (0, 1), y: (0, 1)})
DISC = pq.Disc({x: 0, y: 0}, 1)


@pytest.mark.parametrize(
    ("problem", "suits"),
    [
        (poisson().problem, True),
        (hot_rod().problem, True),
        (plate(SQUARE, SQUARE.edge()), True),
        (plate(SQUARE, SQUARE.at(x, 0) | SQUARE.at(x, 1)), False),
        (plate(SQUARE, SQUARE.edge(), sp.Heaviside(x - y)), False),
        (plate(DISC, DISC.edge()), False),
    ],
)
def test_the_defaults_choice(problem, suits):
    assert suits_splines(problem) == suits


@pytest.mark.parametrize(
    ("region", "source", "time"),
    [(LEFT, 0, (0, 1)), (RIGHT, 0, (0, -1)), (LEFT, u.subs(x, 1 - x), None)],
)
def test_time_runs_from_the_conditions_unless_a_term_reads_ahead(region, source, time):
    terms = {"rate": pq.Equation(u.diff(x), source - u), "known": pq.Equation(u, 1, region)}
    assert scheme_of(pq.Problem(LINE, terms)).time == time
    assert scheme_of(hot_rod().problem).time == (hot_rod().problem.domain.names.index(t.name), 1)
