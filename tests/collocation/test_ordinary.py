"""Ordinary equations on splines, against closed forms and SciPy."""

import math

import numpy as np
import pytest
import sympy as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate, linalg, special

import keras_pinn_uq as pq
from tests.collocation.cases import boundary, check, initial, solved, stated, w, y
from tests.problems import t, x


def by_scipy(slopes, start, end, index=0, method="DOP853"):
    names = sp.symbols(f"s:{len(start)}")
    call = sp.lambdify((t, names), list(slopes(*names)))
    found = integrate.solve_ivp(call, (0, end), start, method, None, True, rtol=1e-12, atol=1e-22)
    return lambda times: found.sol(times)[index]


@settings(max_examples=8)
@given(st.integers(0, 10**6), st.floats(-8, 8), st.floats(0, 6))
def test_linear_systems_of_any_size_and_stiffness(seed, size, stiffness):
    rng = np.random.default_rng(seed)
    basis, start = np.eye(3) + 0.3 * rng.normal(size=(3, 3)), 10**size * rng.normal(size=3)
    modes = linalg.block_diag([[-0.1, 9], [-9, -0.1]], -(10**stiffness))
    matrix = basis @ modes @ np.linalg.inv(basis)
    problem = initial(lambda *fields: matrix @ fields, start, 5)
    shares = np.linalg.solve(basis, start)
    check(problem, lambda times: linalg.expm(modes * times[:, None, None]) @ shares @ basis[0])


def robertson(a, b, c):
    return -0.04 * a + 1e4 * b * c, 0.04 * a - 1e4 * b * c - 3e7 * b * b, 3e7 * b * b


def test_a_small_field_is_followed_from_the_first_instant_of_a_long_span():
    truth = by_scipy(robertson, [1.0, 0, 0], 1e5, 1, "LSODA")
    check(initial(robertson, [1, 0, 0], 1e5), truth, np.geomspace(1e-5, 9e4, 200), "v")


def kepler(a, b, c, d):
    return c, d, -a / (a * a + b * b) ** 1.5, -b / (a * a + b * b) ** 1.5


def test_an_orbit_is_judged_by_its_own_size():
    model = check(initial(kepler, [0.4, 0, 0, 2], 50), by_scipy(kepler, [0.4, 0, 0, 2], 50))
    assert min(model.report().numerical_error.values()) > 1e-13


@pytest.mark.parametrize(
    ("slope", "start", "end", "exact"),
    [
        ((t - 12) * y, 1, 24, sp.exp(t**2 / 2 - 12 * t)),  # dips to 5e-32
        (
            20 * (y - sp.sin(3 * t)) + 3 * sp.cos(3 * t),
            1e-8,
            1,
            sp.sin(3 * t) + 1e-8 * sp.exp(20 * t),
        ),
        (1 - sp.exp(y), 1, 200, -sp.log(1 + (sp.exp(-1) - 1) * sp.exp(-t))),
        (-sp.sqrt(sp.Max(y, 0)), 1, 3, lambda at: np.maximum(1 - at / 2, 0) ** 2),
        (1e5 * sp.exp(-1e10 * (t - 0.37) ** 2), 0, 1, lambda at: np.pi**0.5 * (at > 0.37)),
        (1e3 * sp.Heaviside(1e-3 - sp.Mod(t, 1)), 0, 120, np.ceil),
        (sp.exp(t / 2) * y.subs(t, t / 2) / 2 + y / 2, 1, 4, sp.exp(t)),
    ],
)
def test_one_field(slope, start, end, exact):
    check(initial(lambda _: [slope], [start], end), exact, end * np.linspace(0.0137, 0.9937, 50))


def test_each_point_of_a_rough_table_is_a_knot():
    times, values = np.arange(301.0), np.random.default_rng(0).normal(size=301)
    logger = sp.Function("logger")(t)
    problem = initial(lambda _: [logger], [0], 300, given={logger: pq.Table(times, values)})
    check(problem, lambda at: integrate.cumulative_trapezoid(values, initial=0), times)


def test_a_delay_reads_its_history():
    def exact(at):
        return sum((-1) ** k * np.maximum(at - k + 1, 0) ** k / math.factorial(k) for k in range(8))

    check(initial(lambda u: [-sp.Piecewise((1, t < 1), (u.subs(t, t - 1), True))], [1], 6), exact)
    with pytest.raises(ValueError, match=r"'term 0'.*outside the domain.*history"):
        solved(initial(lambda u: [-u.subs(t, t - 1)], [1], 6))


def test_a_switch_that_the_solution_sets():
    def exact(at):
        phase = np.abs((at + 8**0.5) % 32**0.5 - 8**0.5)
        return np.where(phase < 2**0.5, 1 - phase**2 / 2, (phase - 8**0.5) ** 2 / 2 - 1)

    check(initial(lambda a, b: (b, -sp.sign(a)), [1, 0], 10), exact)


def test_a_field_that_is_zero_stays_so_though_it_is_unstable():
    model = solved(initial(lambda s, i: (0.2 - 0.1 * s - 2 * s * i, 2 * s * i), [1, 0], 200))
    assert model.report().converged
    assert not model.predict([100, 200])["v"].any()


def test_a_field_that_is_only_rounding_error_is_no_obstacle():
    def slopes(a, b, c):
        return -a, -sp.sqrt(b + 1e-300) * sp.sqrt(b), a - b

    check(initial(slopes, [1.1, 1.1, 0], 5), 1.1 * sp.exp(-t))


def test_a_pendulum_with_a_constraint_of_index_three():
    height, force, span = sp.Function("h")(t), sp.Function("force")(t), pq.Box({t: (0, 10)})
    laws = (y.diff(t, 2), -force * y), (height.diff(t, 2), -force * height - 1)
    starts = [(own, int(own == y), span.at(t, 0)) for own in (y, y.diff(t), height, height.diff(t))]
    angle = by_scipy(lambda a, b: (b, -sp.sin(a)), [np.pi / 2, 0], 10)
    check(stated(span, *laws, (y**2 + height**2, 1), *starts), lambda at: np.sin(angle(at)))


def test_a_log_axis_is_marched_back_from_its_end():
    span = pq.Box({t: pq.Axis(1e-3, 10, log=True)})
    check(stated(span, (y.diff(t), y / t / 2), (y, 10**0.5, span.at(t, 10))), sp.sqrt(t))


def test_a_residual_of_second_order():
    def spring(at, fields, tape):
        return tape.gradient(tape.gradient(fields["u"], at["t"]), at["t"]) + fields["u"]

    span = pq.Box({t: (0, 100)})
    terms = {"spring": pq.Residual(spring), "place": pq.Equation(y, 1, span.at(t, 0))}
    check(pq.Problem(span, terms | {"speed": pq.Equation(y.diff(t), 0, span.at(t, 0))}), sp.cos(t))


def test_a_thin_boundary_layer():
    problem = boundary(1e-6 * w.diff(x, 2) + w.diff(x), (w, 0, 1), (w, 1, 2))
    check(problem, 2 - sp.exp(-1e6 * x), np.geomspace(1e-8, 1, 200))


def test_both_wells_get_their_mass():
    mass, line, density = sp.Function("m")(x), pq.Box({x: (-3, 3)}), sp.exp(8 * x**2 - x**4 + x)
    laws = (w.diff(x), (16 * x - 4 * x**3 + 1) * w), (mass.diff(x), w)
    total = integrate.quad(sp.lambdify(x, density), -3, 3, epsrel=1e-13, limit=200)[0]
    check(stated(line, *laws, (mass, (x + 3) / 6, line.edge())), density / total)


def test_a_further_condition_fixes_an_eigenvalue():
    value, ends = sp.Symbol("a"), [(w, 0, 1), (w.diff(x), 0, 0), (w.diff(x), np.pi, 0)]
    equation = w.diff(x, 2) + (value - 10 * sp.cos(2 * x)) * w
    model = solved(boundary(equation, *ends, ends=(0, np.pi), unknowns={value: pq.Unknown(15)}))
    assert model.interval(value) == pytest.approx([special.mathieu_a(4, 5)] * 2, rel=1e-6)


def test_two_hundred_layers_keep_their_flux():
    conductivity = sp.Piecewise((1, sp.Mod(x, 0.01) < 0.005), (10, True))
    levels = np.r_[0, np.tile([1, 0.1], 100).cumsum()] / 110
    problem = boundary(sp.Derivative(conductivity * w.diff(x), x), (w, 0, 0), (w, 1, 1))
    check(problem, lambda at: np.interp(at, np.linspace(0, 1, 201), levels))


def test_a_periodic_line():
    ring = pq.Box({x: pq.Axis(0, 2 * np.pi, periodic=True)})
    check(stated(ring, (w.diff(x, 2) - w, -10 * sp.sin(3 * x))), sp.sin(3 * x))


def test_a_frequency_is_found_from_far_away():
    rate, span, times = sp.Symbol("k"), pq.Box({t: (0, 5)}), np.linspace(0.1, 5, 40)
    terms = {
        "spring": pq.Equation(y.diff(t, 2), -(rate**2) * y),
        "place": pq.Equation(y, 1, span.at(t, 0)),
        "speed": pq.Equation(y.diff(t), 0, span.at(t, 0)),
        "probe": pq.Observed(y, np.random.default_rng(0).normal(np.cos(6 * times), 0.05), times),
    }
    low, high = solved(pq.Problem(span, terms, {rate: pq.Unknown(1, 0)})).interval(rate)
    assert 5.98 < low < 6 < high < 6.02


@pytest.mark.parametrize(
    "capacity",
    [
        sp.exp(-(((y - 340) / 0.05) ** 2)) / (0.05 * np.pi**0.5),
        sp.Piecewise((10, (y > 340) & (y < 340.1)), (0, True)),
    ],
)
def test_latent_heat_is_not_stepped_over(capacity):
    problem = initial(lambda _: [0.15 / (1 + 50 * capacity)], [293], 1000)
    check(problem, lambda at: 293 + 0.15 * at - 50 * (at > 500), [100, 300, 700, 1000])


def test_a_peak_that_the_solution_places_is_found_between_two_ends():
    capacity = 1 + sp.exp(-(((w - 0.4) / 1e-4) ** 2)) / (1e-4 * np.pi**0.5) / 100
    mass, line = sp.Function("v")(x), pq.Box({x: (0, 1)})
    laws = (w.diff(x), 1), (mass.diff(x), capacity)
    problem = stated(line, *laws, (w, 1, line.at(x, 1)), (mass, 0, line.at(x, 0)))
    check(problem, lambda at: at + 0.01 * (at > 0.4), np.linspace(0.01, 1, 30), "v")


def test_a_small_signal_on_a_large_offset():
    signal = (20 * sp.sin(t / 20) - 100 * sp.cos(t / 20) + 100 * sp.exp(-t / 100)) / 520
    problem = initial(lambda u: [(101325 - u) / 100 + sp.sin(t / 20) / 100], [101325], 3000)
    check(problem, 101325 + signal)


def test_the_band_holds_for_the_highest_derivative():
    ends = [(own, place, 0) for own in (w, w.diff(x, 2)) for place in (0, 1)]
    model = solved(boundary(w.diff(x, 4) - sp.sin(3 * sp.pi * x), *ends))
    low, high = model.interval(w.diff(x, 4), at := np.linspace(0, 1, 300))
    assert np.mean((low < np.sin(3 * np.pi * at)) & (np.sin(3 * np.pi * at) < high)) > 0.85
