"""Problems with jumps and impulses, and their closed forms."""

import numpy as np
import sympy as sp
from sympy import Derivative, DiracDelta, Heaviside, Piecewise

import keras_pinn_uq as pq

x, y, t = sp.symbols("x y t")
u, table = sp.Function("u")(x), sp.Function("table")(x)
LINE = pq.Box({x: (0, 1)})
K = Piecewise((1, x < 0.4), (10, True))
CASES = {}


def case(function):
    CASES[function.__name__] = function
    return function


def on_line(equation, *conditions, **options):
    """Conditions are (order, place, value)."""
    terms = {"inside": pq.Equation(equation)}
    for number, (order, place, value) in enumerate(conditions):
        terms[f"end {number}"] = pq.Equation(u.diff(x, order), value, on=LINE.at(x, place))
    return pq.Problem(LINE, terms, **options)


def ramp(level):
    return sp.Max(level, 0)


@case
def whole_flux():
    flux = 2 / (0.4 + 0.06)
    exact = flux * (sp.Min(x, 0.4) + ramp(x - 0.4) / 10) - x
    return on_line(Derivative(K * (u.diff(x) + 1), x), (0, 0, 0), (0, 1, 1)), exact


@case
def whole_flux_by_heaviside():
    flux = (1 + 9 * Heaviside(x - 0.4)) * (u.diff(x) + 1)
    return on_line(flux.diff(x), (0, 0, 0), (0, 1, 1)), whole_flux()[1]


@case
def divided_through():
    exact = x**2 / 2 - 0.45 * ramp(x - 0.4) ** 2
    return on_line(u.diff(x, 2) - 1 / K, (0, 0, 0), (1, 0, 0)), exact


@case
def stepped_table():
    given = {table: pq.Table([0, 0.5], [1, 2], "previous")}
    exact = (1 + x) / Piecewise((1, x < 0.5), (2, True))
    return on_line((table * u).diff(x) - 1, (0, 0, 1), given=given), exact


@case
def point_source():
    return on_line(u.diff(x, 2) + DiracDelta(x - 0.5), (0, 0, 0), (0, 1, 0)), x / 2 - ramp(x - 0.5)


@case
def derivative_of_a_step():
    source = Derivative(Piecewise((0, x < 0.5), (1, True)), x)
    return on_line(u.diff(x, 2) + source, (0, 0, 0), (0, 1, 0)), point_source()[1]


@case
def scaled_argument():
    source = 3 * sp.exp(x - 0.5) * DiracDelta(1.5 - 3 * x)
    return on_line(u.diff(x, 2) + source, (0, 0, 0), (0, 1, 0)), point_source()[1]


@case
def point_spring():
    """u'' = 4 u(1/2) delta, from 1 to 1."""
    equation = u.diff(x, 2) - 4 * u * DiracDelta(x - 0.5)
    return on_line(equation, (0, 0, 1), (0, 1, 1)), 1 - x + 2 * ramp(x - 0.5)


@case
def dipole():
    equation = u.diff(x, 2) - DiracDelta(x - 0.3, 1)
    return on_line(equation, (0, 0, 0), (0, 1, 0)), Heaviside(x - 0.3) - x


@case
def point_load():
    ends = [(order, place, 0) for order in (0, 2) for place in (0, 1)]
    exact = (ramp(x - 0.3) ** 3 - 0.7 * x**3 + (0.7 - 0.7**3) * x) / 6
    return on_line(u.diff(x, 4) - DiracDelta(x - 0.3), *ends), exact


@case
def stepped_beam():
    """A cantilever whose bending moment is 1 - x."""
    equation = Derivative(K * u.diff(x, 2), x, 2)
    beyond = ramp(x - 0.4)
    exact = x**2 / 2 - x**3 / 6 - 0.9 * (0.6 * beyond**2 / 2 - beyond**3 / 6)
    return on_line(equation, (0, 0, 0), (1, 0, 0), (2, 1, 0), (3, 1, -0.1)), exact


@case
def nonlinear_layers():
    equation = Derivative(K * u * u.diff(x), x)
    exact = sp.sqrt(1 + 3 / 0.46 * (sp.Min(x, 0.4) + ramp(x - 0.4) / 10))
    return on_line(equation, (0, 0, 1), (0, 1, 2)), exact


@case
def doses():
    times = np.arange(1, 8) / 8
    equation = u.diff(x) + 5 * u - sum(2 * DiracDelta(x - time) for time in times)
    exact = sum(2 * Heaviside(x - time) * sp.exp(5 * (time - x)) for time in times)
    return on_line(equation, (0, 0, 0)), exact


@case
def doses_by_floor():
    equation = u.diff(x) + 5 * u - 2 * Derivative(sp.floor(7.5 * x), x)
    exact = sum(2 * Heaviside(x - n / 7.5) * sp.exp(5 * (n / 7.5 - x)) for n in range(1, 8))
    return on_line(equation, (0, 0, 0)), exact


@case
def hammer():
    equation = 2 * u.diff(x, 2) + 200 * u - 20 * DiracDelta(x - 0.3)
    return on_line(equation, (0, 0, 1), (1, 0, 0)), sp.cos(10 * x) + sp.sin(10 * ramp(x - 0.3))


@case
def backwards():
    return on_line(u.diff(x) - DiracDelta(x - 0.3), (0, 1, 2)), 1 + Heaviside(x - 0.3)


@case
def flash():
    box, v = pq.Box({x: (0, 1), t: (0, 1)}), sp.Function("u")(x, t)
    mode, rate = sp.sin(3 * sp.pi * x), 0.02 * (3 * sp.pi) ** 2
    terms = {
        "heat": pq.Equation(v.diff(t), 0.02 * v.diff(x, 2) + mode * DiracDelta(t - 0.4)),
        "ends": pq.Equation(v, 0, on=box.at(x, 0) | box.at(x, 1)),
        "start": pq.Equation(v, 0, on=box.at(t, 0)),
    }
    return pq.Problem(box, terms), mode * Heaviside(t - 0.4) * sp.exp(rate * (0.4 - t))


@case
def line_source():
    box, v = pq.Box({x: (0, 1), y: (0, 1)}), sp.Function("u")(x, y)
    exact = sp.exp(-2 * abs(x - 0.3)) * sp.cos(2 * y)
    source = 4 * sp.cos(2 * y) * DiracDelta(x - 0.3)
    terms = {
        "inside": pq.Equation(v.diff(x, 2) + v.diff(y, 2) + source),
        "edge": pq.Equation(v, exact, on=box.edge()),
    }
    return pq.Problem(box, terms), exact


@case
def ring_source():
    box, v, squared = pq.Box({x: (-1, 1), y: (-1, 1)}), sp.Function("u")(x, y), x**2 + y**2
    exact = sp.log(sp.Max(squared, 0.25)) / 4
    terms = {
        "inside": pq.Equation(v.diff(x, 2) + v.diff(y, 2), DiracDelta(squared - 0.25)),
        "edge": pq.Equation(v, exact, on=box.edge()),
    }
    return pq.Problem(box, terms), exact


@case
def damped_doublet():
    equation = u.diff(x, 2) + 3 * u.diff(x) - DiracDelta(x - 0.3, 1)
    return on_line(equation, (0, 0, 0), (1, 0, 0)), Heaviside(x - 0.3) * sp.exp(0.9 - 3 * x)


@case
def doses_in_a_branch():
    source = Piecewise((Derivative(sp.floor(4.5 * x), x), x < 0.5), (DiracDelta(x - 0.7), True))
    exact = sum(Heaviside(x - place) for place in (1 / 4.5, 2 / 4.5, 0.7))
    return on_line(u.diff(x) - source, (0, 0, 0)), exact


@case
def kinks_of_a_table():
    given = {table: pq.Table([0, 0.25, 0.5, 1], [0, 0, 1, 1])}
    equation = Derivative(u.diff(x) - table.diff(x), x)
    return on_line(equation, (0, 0, 0), (1, 0, 0), given=given), 4 * (
        ramp(x - 0.25) - ramp(x - 0.5)
    )


@case
def kink_of_a_formula():
    equation = u.diff(x, 2) - Derivative(Piecewise((0, x < 0.3), (x - 0.3, True)), x, 2)
    return on_line(equation, (0, 0, 0), (1, 0, 0)), ramp(x - 0.3)


@case
def step_as_a_ratio():
    equation = u.diff(x) - Derivative(abs(x - 0.3) / (x - 0.3), x)
    return on_line(equation, (0, 0, 0)), 2 * Heaviside(x - 0.3)


@case
def periodic_layers():
    ring = pq.Box({x: pq.Axis(-0.25, 0.75, periodic=True)})
    conductivity, wave = Piecewise((1, (x > 0) & (x < 0.5)), (4, True)), sp.sin(2 * sp.pi * x)
    equation = Derivative(conductivity * u.diff(x), x) - u, wave.diff(x, 2) - wave / conductivity
    return pq.Problem(ring, {"inside": pq.Equation(*equation)}), wave / conductivity


@case
def slanted_source():
    disc, v, level = pq.Disc({x: 0, y: 0}, 1), sp.Function("u")(x, y), x - 0.3 - 0.4 * y
    terms = {
        "inside": pq.Equation(v.diff(x, 2) + v.diff(y, 2), 1.16 * DiracDelta(level)),
        "edge": pq.Equation(v, ramp(level), on=disc.edge()),
    }
    return pq.Problem(disc, terms), ramp(level)
