"""What is read from a problem's statement, with no model and no fit."""

import numpy as np
import pytest
import sympy as sp

import keras_pinn_uq as pq
from keras_pinn_uq.analysis import interface_terms, make_plan, surplus_conditions
from keras_pinn_uq.analysis.statement import value_at
from tests.problems import LEFT, LINE, RIGHT, hot_rod, poisson, t, u, x

y = sp.Symbol("y")
ENDS = pq.Equation(u, 0, on=LEFT | RIGHT)


@pytest.mark.parametrize("case", [poisson, hot_rod])
def test_a_smooth_problem_needs_nothing(case):
    plan = make_plan(case().problem)
    assert (plan.features, plan.terms, plan.exact_parts, plan.clock) == ([], [], {}, None)


@pytest.mark.parametrize(("in_conductivity", "power"), [(True, 1), (False, 2)])
def test_a_step_gets_a_ramp_as_smooth_as_the_solution(in_conductivity, power):
    step = sp.Piecewise((1, x < 0.4), (10, True))
    sides = (sp.Derivative(step * u.diff(x), x), 1) if in_conductivity else (u.diff(x, 2), step)
    problem = pq.Problem(LINE, {"heat": pq.Equation(*sides), "ends": ENDS})
    terms = interface_terms(problem)
    problem.terms |= {term.name: term for term in terms}
    (ramp,) = make_plan(problem).features
    values = value_at(problem, ramp, np.array([[0.3], [0.5], [0.6]]))
    assert (values[0], values[2] / values[1]) == pytest.approx((0, 2**power))
    places = [term.region.sample(1, np.random.default_rng(0)).item() for term in terms]
    assert places == pytest.approx([0.4] * in_conductivity)


@pytest.mark.parametrize(("wall", "onsets"), [(1, [0]), (sp.Heaviside(t - 0.3), [0.3])])
def test_an_abrupt_wall_starts_a_clock(wall, onsets):
    field, strip = sp.Function("u")(x, t), pq.Box({x: (0, 1), t: (0, 1)})
    terms = {
        "heat": pq.Equation(field.diff(t), field.diff(x, 2)),
        "start": pq.Equation(field, 0, on=strip.at(t, 0)),
        "walls": pq.Equation(field, wall, on=strip.at(x, 0) | strip.at(x, 1)),
    }
    assert make_plan(pq.Problem(strip, terms)).clock.onsets == pytest.approx(onsets)


def test_the_exact_part_takes_the_jump_at_a_corner():
    field, square = sp.Function("u")(x, y), pq.Box({x: (0, 1), y: (0, 1)})
    terms = {
        "laplace": pq.Equation(field.diff(x, 2) + field.diff(y, 2)),
        "hot": pq.Equation(field, 3, on=square.at(y, 1)),
        "cold": pq.Equation(field, 0, on=square.at(x, 0) | square.at(x, 1) | square.at(y, 0)),
    }
    problem, beside = pq.Problem(square, terms), np.array([[1e-6, 1], [0, 1 - 1e-6]])
    hot, cold = value_at(problem, make_plan(problem).exact_parts["u"], beside)
    assert hot - cold == pytest.approx(3, abs=1e-4)


@pytest.mark.parametrize(("region", "surplus"), [(LEFT | RIGHT, {"flux"}), (LEFT, set())])
def test_a_flux_is_surplus_only_if_the_far_wall_is_held(region, surplus):
    terms = {"heat": pq.Equation(u.diff(x, 2), 1), "value": pq.Equation(u, 0, on=region)}
    terms["flux"] = pq.Equation(u.diff(x), 1, on=LEFT)
    assert surplus_conditions(pq.Problem(LINE, terms), "u") == surplus
