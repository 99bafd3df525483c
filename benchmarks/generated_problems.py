"""Random problems with manufactured solutions. A seed fixes the kind and all of its numbers."""

from typing import NamedTuple

import numpy as np
import sympy as sp

import keras_pinn_uq as pq

x, y, z, t = sp.symbols("x y z t")


class Generated(NamedTuple):
    problem: pq.Problem
    exact: sp.Expr  # of the field "u"
    determined: bool = True


def spread(rng, low, high):
    """Even in its logarithm."""
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def smooth(rng, coordinates, detail):
    """Two waves and a front."""

    def phase():
        return sum(rng.uniform(-detail, detail) * c for c in coordinates) + rng.uniform(-1, 1)

    return sp.sin(phase()) + rng.uniform(0, 1) * sp.cos(phase()) + sp.tanh(phase()) / 2


def stated(domain, operator, exact, conditions, hidden=0, determined=True):
    """Each condition is a region, or that and variables. `operator` sends `hidden` to zero."""
    u = sp.Function("u")(*domain.symbols)
    terms = {"inside": pq.Equation(operator(u), operator(exact))}
    for number, condition in enumerate(conditions):
        region, *variables = condition if isinstance(condition, tuple) else [condition]
        sides = (f.diff(*variables) if variables else f for f in (u, exact + hidden))
        terms[f"condition {number}"] = pq.Equation(*sides, on=region)
    return Generated(pq.Problem(domain, terms), exact + hidden, determined)


def initial_value(rng):
    order, end, cubic = int(rng.integers(1, 5)), spread(rng, 1, 15), rng.integers(2)
    span, factors = pq.Box({t: (0, end)}), np.poly(-rng.uniform(0.5, 3, order))[::-1]

    def operator(u):
        return sum(c * u.diff(t, k) for k, c in enumerate(factors)) + cubic * factors[0] * u**3 / 9

    conditions = [(span.at(t, 0), (t, k)) for k in range(order)]
    return stated(span, operator, smooth(rng, [t], 3), conditions)


def stiff(rng):
    span, rate = pq.Box({t: (0, 1)}), spread(rng, 10, 1e6)
    exact, hidden = smooth(rng, [t], 8), rng.integers(2) * sp.exp(-rate * t)
    return stated(span, lambda u: u.diff(t) + rate * u, exact, [span.at(t, 0)], hidden)


def growth(rng):
    """A part that is all but nil at some time, and as large as the rest at the end."""
    span, depth = pq.Box({t: (0, 1)}), rng.uniform(2, 16)
    exponent = depth * (t - 1 if rng.integers(2) else 4 * t * (t - 1))
    exact, hidden = smooth(rng, [t], 4), sp.exp(exponent)
    return stated(span, lambda u: u.diff(t) - exponent.diff(t) * u, exact, [span.at(t, 0)], hidden)


def boundary_value(rng):
    line, order = pq.Box({x: (0, 1)}), 2 * int(rng.integers(1, 3))
    slope, mass = rng.uniform(-5, 5), spread(rng, 0.1, 100)

    def operator(u):
        return (-1) ** (order // 2) * u.diff(x, order) + slope * u.diff(x) + mass * (u + u**3)

    conditions = [(line.edge(), (x, k)) for k in range(order // 2)]
    return stated(line, operator, smooth(rng, [x], 12), conditions)


def layer(rng):
    line, width = pq.Box({x: (0, 1)}), spread(rng, 1e-4, 0.1)
    exact, hidden = smooth(rng, [x], 4), sp.exp(-x / width)
    return stated(line, lambda u: width * u.diff(x, 2) + u.diff(x), exact, [line.edge()], hidden)


def jumps(rng):
    """Two materials with a drift in the flux, and a point source."""
    line, u = pq.Box({x: (0, 1)}), sp.Function("u")(x)
    (place, source), drift = rng.uniform(0.1, 0.9, 2), rng.uniform(-2, 2)
    ratio, strength, wave = spread(rng, 0.01, 100), rng.uniform(-2, 2), rng.uniform(1, 8)
    conductivity = sp.Piecewise((1, x < place), (ratio, True))

    def total(end):
        return sp.sin(wave * end) / wave + strength * sp.Max(end - source, 0)

    exact = total(sp.Min(x, place)) + (total(sp.Max(x, place)) - total(place)) / ratio - drift * x
    flux, right = conductivity * (u.diff(x) + drift), -wave * sp.sin(wave * x)
    terms = {
        "inside": pq.Equation(sp.Derivative(flux, x), right + strength * sp.DiracDelta(x - source)),
        "ends": pq.Equation(u, x * float(exact.subs(x, 1)), on=line.edge()),
    }
    return Generated(pq.Problem(line, terms), exact)


def evolution(rng, missing=False):
    strip, rate = pq.Box({x: (0, 1), t: (0, 1)}), spread(rng, 0.01, 1)
    start, left, right = strip.at(t, 0), strip.at(x, 0), strip.at(x, 1)
    operator, conditions = [
        (lambda u: u.diff(t) - rate * u.diff(x, 2), [start, left, right]),
        (lambda u: u.diff(t) - rate * u.diff(x, 2) + u**3 - u, [start, left, (right, x)]),
        (lambda u: u.diff(t) + rate**0.5 * u.diff(x), [start, left]),
        (lambda u: u.diff(t, 2) - rate * u.diff(x, 2), [start, (start, t), left, right]),
    ][rng.integers(4)]
    conditions = conditions[: len(conditions) - missing]
    return stated(strip, operator, smooth(rng, [x, t], 5), conditions, 0, not missing)


def plane(rng, missing=False):
    disc = pq.Disc({x: 0, y: 0}, 1)
    shape = [
        pq.Box({x: (-1, 1), y: (-1, 1)}),
        disc,
        disc - pq.Disc({x: rng.uniform(-0.3, 0.3), y: 0}, rng.uniform(0.2, 0.5)),
        pq.Polygon((x, y), [(-1, -1), (1, rng.uniform(-1, 0)), (rng.uniform(-1, 1), 1)]),
    ][rng.integers(4)]
    slope, mass, cubic = rng.uniform(-8, 8), spread(rng, 0.1, 100), rng.integers(2)

    def operator(u):
        return u.diff(x, 2) + u.diff(y, 2) + slope * u.diff(x) - mass * u - cubic * u**3

    edge = shape.edge().where(y < rng.uniform(0, 0.7)) if missing else shape.edge()
    return stated(shape, operator, smooth(rng, [x, y], 3), [edge], 0, not missing)


def curved_growth(rng):
    """Transport across a disc, with a part that grows from next to nothing."""
    disc, rate = pq.Disc({x: 0, y: 0}, 1), rng.uniform(1, 10)
    exact, hidden = smooth(rng, [x, y], 2), sp.exp(rate * (x - 1) - 30 * y**2 * rng.random())
    return stated(disc, lambda u: u.diff(x) - rate * u, exact, [disc.edge().where(x < 0)], hidden)


def solid(rng):
    if rng.integers(2):
        cube = pq.Box({x: (0, 1), y: (0, 1), z: (0, 1)})
        exact, edges = smooth(rng, [x, y, z], 3), [cube.edge()]
        return stated(cube, lambda u: u.diff(x, 2) + u.diff(y, 2) + u.diff(z, 2), exact, edges)
    disc, rate = pq.Disc({x: 0, y: 0}, 1), spread(rng, 0.05, 1)
    drum, exact = disc * pq.Box({t: (0, 1)}), smooth(rng, [x, y, t], 2)
    edges = [drum.at(t, 0), drum.edge(disc)]
    return stated(drum, lambda u: u.diff(t) - rate * (u.diff(x, 2) + u.diff(y, 2)), exact, edges)


def missing(rng):
    return (evolution if rng.integers(2) else plane)(rng, missing=True)


KINDS = [
    *(initial_value, stiff, growth, boundary_value, layer, jumps),
    *(evolution, plane, curved_growth, solid, missing),
]


def generate(seed):
    return KINDS[seed % len(KINDS)](np.random.default_rng(seed))
