"""Textbook problems, each with a truth from a closed form, SciPy or a spectral solution."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import sympy as sp
from scipy import integrate, optimize, special

import keras_pinn_uq as pq

t, x, y = sp.symbols("t x y")
u, field = sp.Function("u")(x), sp.Function("u")(x, t)


class Case(NamedTuple):
    problem: Callable[[], pq.Problem]
    points: dict
    truth: Callable[[], dict]


def initial(slopes, start, end, exact=None, grid=None, method="DOP853", rtol=3e-14, atol=1e-20):
    fields = [sp.Function(f"y{index}")(t) for index in range(len(start))]
    span, grid = pq.Box({t: (0, end)}), np.linspace(0, end, 501) if grid is None else grid
    terms = {}
    for own, slope, value in zip(fields, slopes(t, *fields), start, strict=True):
        terms[f"{own.name}'"] = pq.Equation(own.diff(t), slope)
        terms[f"{own.name}(0)"] = pq.Equation(own, value, on=span.at(t, 0))

    def truth():
        names = sp.symbols(f"s:{len(start)}")
        call = sp.lambdify((t, names), list(slopes(t, *names)), "math")
        arguments = call, (0, end), np.array(start, float), method, grid
        found = exact(grid) if exact else integrate.solve_ivp(*arguments, rtol=rtol, atol=atol).y
        return {own.name: values for own, values in zip(fields, found, strict=False)}

    return Case(lambda: pq.Problem(span, terms), {t: grid}, truth)


def stiff(*arguments, **options):
    return initial(*arguments, **{"method": "Radau", "rtol": 1e-11} | options)


def boundary(equation, ends, conditions, exact, unknowns=None, grid=None):
    line, grid = pq.Box({x: ends}), np.linspace(*ends, 2001) if grid is None else grid
    terms = {"inside": pq.Equation(equation)}
    for number, (order, place, value) in enumerate(conditions):
        terms[f"end {number}"] = pq.Equation(u.diff(x, order), value, on=line.at(x, place))
    return Case(lambda: pq.Problem(line, terms, unknowns), {x: grid}, lambda: {"u": exact(grid)})


def collocated(highest, ends, conditions, guess, tolerance=1e-9):
    """u^(m) = highest(u, u', ...), with SciPy's `solve_bvp` as the truth."""
    order, grid = len(conditions), np.linspace(*ends, 2000)
    names = sp.symbols(f"s:{order}")
    call = sp.lambdify([names], highest(*names))

    def exact(points):
        found = integrate.solve_bvp(
            lambda _, own: np.array([*own[1:], call(own)]),
            lambda *both: [both[at == ends[1]][k] - value for k, at, value in conditions],
            grid,
            np.array([sp.lambdify(x, guess.diff(x, k))(grid) + 0 * grid for k in range(order)]),
            tol=tolerance,
            max_nodes=400_000,
        )
        assert found.success
        return found.sol(points)[0]

    equation = u.diff(x, order) - highest(*(u.diff(x, k) for k in range(order)))
    return boundary(equation, ends, conditions, exact)


def manufactured(axes, operator, exact, edges, counts):
    box = pq.Box(axes)
    own = sp.Function("u")(*axes)
    terms = {"inside": pq.Equation(operator(own), sp.simplify(operator(exact)))}
    terms |= {f"edge {n}": pq.Equation(own, exact, box.at(*edge)) for n, edge in enumerate(edges)}
    ticks = [np.linspace(a.low, a.high, n) for a, n in zip(box.axes.values(), counts, strict=True)]
    grid = np.meshgrid(*ticks, indexing="ij")
    points = dict(zip(axes, grid, strict=True))
    return Case(
        lambda: pq.Problem(box, terms), points, lambda: {"u": sp.lambdify([*axes], exact)(*grid)}
    )


def periodic(ends, end, advection, linear, start, step):
    """u_t + advection u u_x + the sum of linear[k] d^k u = 0. The truth is by ETDRK4."""
    box, count, frames = pq.Box({x: pq.Axis(*ends, periodic=True), t: (0, end)}), 1024, 20
    sides = field.diff(t) + advection * field * field.diff(x)
    sides += sum(factor * field.diff(x, order) for order, factor in linear.items())
    terms = {"inside": pq.Equation(sides), "start": pq.Equation(field, start, on=box.at(t, 0))}
    places = np.linspace(*ends, count, endpoint=False)

    def truth():
        waves = 2j * np.pi / (ends[1] - ends[0]) * np.arange(count // 2 + 1)
        steps = round(end / frames / step)
        h, rates = end / frames / steps, -sum(factor * waves**k for k, factor in linear.items())
        z = h * rates[:, None] + np.exp(2j * np.pi * (np.arange(64) + 0.5) / 64)
        e, half = np.exp(z), np.exp(h * rates / 2)
        shares = [(np.exp(z / 2) - 1) * z**2, -4 - z + e * (4 - 3 * z + z * z)]
        shares += [2 + z + e * (z - 2), -4 - 3 * z - z * z + e * (4 - z)]
        q, first, middle, last = (h * (share / z**3).mean(1) for share in shares)

        def flux(spectrum):
            return -advection / 2 * waves * np.fft.rfft(np.fft.irfft(spectrum) ** 2)

        v = np.fft.rfft(sp.lambdify(x, start)(places))
        found = [np.fft.irfft(v)]
        for done in range(1, frames * steps + 1):
            a = half * v + q * (k0 := flux(v))
            k2 = flux(half * v + q * (k1 := flux(a)))
            k3 = flux(half * a + q * (2 * k2 - k0))
            v = half**2 * v + first * k0 + 2 * middle * (k1 + k2) + last * k3
            found += [np.fft.irfft(v)] * (done % steps == 0)
        return {"u": np.transpose(found)}

    grid = np.meshgrid(places, np.linspace(0, end, frames + 1), indexing="ij")
    return Case(lambda: pq.Problem(box, terms), dict(zip((x, t), grid, strict=True)), truth)


def robertson(end):
    def slopes(t, a, b, c):
        return -0.04 * a + 1e4 * b * c, 0.04 * a - 1e4 * b * c - 3e7 * b * b, 3e7 * b * b

    return stiff(slopes, [1, 0, 0], end, grid=np.geomspace(1e-5, end, 300), atol=1e-22)


def epidemic(contact, recovery, infected, days):
    def slopes(t, s, i):
        return -contact * s * i, contact * s * i - recovery * i

    return initial(slopes, [1 - infected, infected], days, atol=1e-30)


def kepler(t, a, b, c, d):
    return c, d, -a / (a * a + b * b) ** 1.5, -b / (a * a + b * b) ** 1.5


def wells():
    p, m, line = sp.Function("p")(x), sp.Function("m")(x), pq.Box({x: (-3, 3)})
    terms = {"flux": pq.Equation(p.diff(x), (16 * x - 4 * x**3) * p)}
    terms["mass"] = pq.Equation(m.diff(x), p)
    terms["ends"] = pq.Equation(m, (x + 3) / 6, on=line.edge())
    density, grid = sp.lambdify(x, sp.exp(8 * x**2 - x**4 - 16)), np.linspace(-3, 3, 601)
    mass = integrate.quad(density, -3, 3, epsabs=0, epsrel=1e-13, limit=200)[0]
    return Case(lambda: pq.Problem(line, terms), {x: grid}, lambda: {"p": density(grid) / mass})


def soil(days):
    decay = float(np.sqrt(np.pi / 0.05))
    exact = 15 + 8 * sp.exp(-decay * x) * sp.sin(2 * sp.pi * t - decay * x)
    axes, edges = {x: (0, 0.6), t: (0, days)}, [(t, 0), (x, 0), (x, 0.6)]
    return manufactured(axes, lambda v: v.diff(t) - 0.05 * v.diff(x, 2), exact, edges, (61, 333))


def pendulum(periods):
    return initial(lambda t, a, b: (b, -0.005 * b - sp.sin(a)), [1, 0], 6.7 * periods, atol=1e-16)


def kuramoto_sivashinsky(end):
    linear, start = {2: 100 / 16**2, 4: 100 / 16**4}, sp.cos(x) * (1 + sp.sin(x))
    return periodic((0, 2 * np.pi), end, 100 / 16, linear, start, 1.25e-5)


def hires(t, a, b, c, d, e, f, g, h):
    bound = 280 * f * h - 1.81 * g
    return (
        *(-1.71 * a + 0.43 * b + 8.32 * c + 0.0007, 1.71 * a - 8.75 * b),
        *(-10.03 * c + 0.43 * d + 0.035 * e, 8.32 * b + 1.71 * c - 1.12 * d),
        *(-1.745 * e + 0.43 * f + 0.43 * g, -280 * f * h + 0.69 * (d + g) + 1.71 * e - 0.43 * f),
        *(bound, -bound),
    )


def oregonator(t, a, b, c):
    return 77.27 * (b + a * (1 - 8.375e-6 * a - b)), (c - (1 + a) * b) / 77.27, 0.161 * (a - c)


def e5(t, a, b, c, d):
    first, second, third, fourth = 7.89e-10 * a, 1.1e7 * a * c, 1.13e9 * b * c, 1.13e3 * d
    return -first - second, first - third, first - second + fourth - third, second - fourth


def arenstorf(t, a, b, c, d, moon=0.012277471):
    near = (1 - moon) / ((a + moon) ** 2 + b * b) ** 1.5
    far = moon / ((a - 1 + moon) ** 2 + b * b) ** 1.5
    return c, d, a + 2 * d - near * (a + moon) - far * (a - 1 + moon), b - 2 * c - (near + far) * b


def bratu(grid):
    root = optimize.brentq(lambda h: h - np.sqrt(7) * np.cosh(h / 4), 0, 4.7, xtol=1e-15)
    return -2 * np.log(np.cosh((grid - 0.5) * root / 2) / np.cosh(root / 4))


def turning_point(grid):
    scale = 1e-4 ** (-1 / 3)
    shares = np.linalg.solve([special.airy(side * scale)[::2] for side in (-1, 1)], [1, 1])
    return shares @ np.array(special.airy(scale * grid)[::2])


def mathieu(grid):
    return special.mathieu_cem(4, 5, np.degrees(grid))[0] / special.mathieu_cem(4, 5, 0)[0]


EIGENVALUE, WAVE, RING = sp.Symbol("a"), sp.pi * x, pq.Axis(0, 2 * np.pi, periodic=True)
SQUARE = [(x, 0), (x, 1), (y, 0), (y, 1)]

# The method was built on these.
TUNED: dict[str, Callable[[], Case]] = {
    "epidemic": lambda: epidemic(0.4, 0.15, 1e-6, 150),
    "second_wave": lambda: epidemic(sp.Piecewise((0.1, t < 60), (0.6, True)), 0.33, 0.01, 180),
    "robertson": lambda: robertson(1e5),
    "van_der_pol": lambda: initial(lambda t, a, b: (b, 10 * (1 - a * a) * b - a), [2, 0], 40),
    "pendulum": lambda: pendulum(40),
    "pendulum_400": lambda: pendulum(400),
    "lorenz": lambda: initial(
        lambda t, a, b, c: (10 * (b - a), a * (28 - c) - b, a * b - 8 * c / 3), [1, 1, 1], 10
    ),
    "lotka_volterra": lambda: initial(
        lambda t, a, b: (1.1 * a - 0.4 * a * b, 0.1 * a * b - 0.4 * b), [10, 10], 50
    ),
    "dip": lambda: initial(
        lambda t, a: [(t - 7) * a], [1], 14, lambda g: [np.exp(g * (g / 2 - 7))]
    ),
    "unstable": lambda: initial(
        lambda t, a: [20 * (a - sp.sin(3 * t)) + 3 * sp.cos(3 * t)],
        *([1e-8], 1, lambda g: [np.sin(3 * g) + 1e-8 * np.exp(20 * g)]),
    ),
    "kepler": lambda: initial(kepler, [0.4, 0, 0, 2], 16 * np.pi, atol=1e-16),
    "two_wells": wells,
    "advection": lambda: manufactured(
        {x: RING, t: (0, 1)},
        *(lambda v: v.diff(t) + 50 * v.diff(x), sp.sin(x - 50 * t), [(t, 0)], (101, 51)),
    ),
    "soil": lambda: soil(14),
    "soil_140": lambda: soil(140),
    "helmholtz": lambda: manufactured(
        {x: (-1, 1), y: (-1, 1)},
        lambda v: v.diff(x, 2) + v.diff(y, 2) + v,
        sp.sin(6 * WAVE) * sp.sin(5 * sp.pi * y),
        *([(x, -1), (x, 1), (y, -1), (y, 1)], (101, 97)),
    ),
    "kuramoto_sivashinsky": lambda: kuramoto_sivashinsky(0.4),
    "kdv": lambda: periodic((-1, 1), 3, 1, {3: 0.022**2}, sp.cos(WAVE), 5e-5),
    "plate": lambda: manufactured(
        {x: (0, 1), y: (0, 1), t: (0, 5)},
        lambda v: v.diff(t) - (v.diff(x, 2) / 500**2 + v.diff(y, 2)) / sp.pi**2,
        sp.sin(20 * WAVE) * sp.sin(sp.pi * y) * sp.exp(-sp.Rational(250_400, 250_000) * t),
        *([(t, 0), *SQUARE], (97, 21, 11)),
    ),
}

# From the standard test sets, chosen before any was run.
STANDARD: dict[str, Callable[[], Case]] = {
    "hires": lambda: stiff(hires, [1, 0, 0, 0, 0, 0, 0, 0.0057], 321.8122),
    "oregonator": lambda: stiff(oregonator, [1, 2, 3], 360),
    "van_der_pol_1000": lambda: stiff(
        lambda t, a, b: (b, 1000 * (1 - a * a) * b - a), [2, 0], 3000, atol=1e-14
    ),
    "e5": lambda: stiff(e5, [1.76e-3, 0, 0, 0], 1e5, rtol=1e-10, atol=1e-28),
    "robertson_1e11": lambda: robertson(1e11),
    "flame": lambda: initial(
        lambda t, a: [a * a - a**3],
        *([1e-4], 2e4, lambda g: [1 / (1 + special.wrightomega(np.log(9999) + 9999 - g))]),
    ),
    "prothero_robinson": lambda: initial(
        lambda t, a: [-1e6 * (a - sp.cos(t)) - sp.sin(t)],
        *([0], 10, lambda g: [np.cos(g) - np.exp(-1e6 * g)]),
    ),
    "brusselator": lambda: initial(
        lambda t, a, b: (1 + a * a * b - 4 * a, 3 * a - a * a * b), [1.5, 3], 100
    ),
    "arenstorf": lambda: initial(
        arenstorf, [0.994, 0, 0, -2.0015851063790825], 17.065216560157963, atol=1e-16
    ),
    "rigid_body": lambda: initial(
        lambda t, a, b, c: (b * c, -a * c, -0.51 * a * b),
        *([0, 1, 1], 200, lambda g: special.ellipj(g, 0.51)[:3]),
    ),
    "airy": lambda: initial(
        lambda t, a, b: (b, -t * a),
        *([special.airy(0)[0], -special.airy(0)[1]], 100, lambda g: [special.airy(-g)[0]]),
    ),
    "boundary_layer": lambda: boundary(
        1e-5 * u.diff(x, 2) + u.diff(x),
        *((0, 1), [(0, 0, 1), (0, 1, 2)], lambda g: 2 - np.exp(-g / 1e-5)),
        grid=np.geomspace(1e-8, 1, 500),
    ),
    "shock_layer": lambda: boundary(
        1e-6 * (u.diff(x, 2) + sp.pi**2 * sp.cos(WAVE)) + x * u.diff(x) + WAVE * sp.sin(WAVE),
        *((-1, 1), [(0, -1, -2), (0, 1, 0)]),
        lambda g: np.cos(np.pi * g) + special.erf(g / np.sqrt(2e-6)),
    ),
    "bratu": lambda: boundary(
        u.diff(x, 2) + 3.5 * sp.exp(u), (0, 1), [(0, 0, 0), (0, 1, 0)], bratu
    ),
    "troesch": lambda: collocated(
        lambda a, b: 10 * sp.sinh(10 * a), (0, 1), [(0, 0, 0), (0, 1, 1)], x**20
    ),
    "blasius": lambda: collocated(
        lambda a, b, c: -a * c / 2, (0, 20), [(0, 0, 0), (1, 0, 0), (1, 20, 1)], x
    ),
    "mathieu": lambda: boundary(
        u.diff(x, 2) + (EIGENVALUE - 10 * sp.cos(2 * x)) * u,
        *((0, np.pi), [(0, 0, 1), (1, 0, 0), (1, np.pi, 0)], mathieu, {EIGENVALUE: pq.Unknown(15)}),
    ),
    "lane_emden": lambda: boundary(
        u.diff(x, 2) + 2 / x * u.diff(x) + u**5,
        *((0, 1), [(1, 0, 0), (0, 1, np.sqrt(0.75))], lambda g: (1 + g * g / 3) ** -0.5),
    ),
    "turning_point": lambda: boundary(
        1e-4 * u.diff(x, 2) - x * u, (-1, 1), [(0, -1, 1), (0, 1, 1)], turning_point
    ),
    "channel": lambda: collocated(
        lambda a, b, c, d: 1000 * (b * c - a * d),
        *((0, 1), [(0, 0, 0), (1, 0, 0), (0, 1, 1), (1, 1, 0)], 3 * x**2 - 2 * x**3, 1e-7),
    ),
}
