"""Problems with a known truth. A third are held out: nothing may be tuned on those."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import sympy as sp

import keras_pinn_uq as pq
from keras_pinn_uq.core.arrays import Array

x, y, t = sp.symbols("x y t")
CORRELATIONS = {"independent": 0.0, "ar1": 0.9}


@dataclass
class Sensors:
    """Readings of `expression`. `points` is `(series, readings in each, d)`."""

    expression: Any
    points: Array
    noise: float


@dataclass
class Case:
    """`truth` maps each field to its formula, and each unknown parameter to its value."""

    domain: Any
    truth: dict[Any, Any]
    equations: dict[str, Any] = field(default_factory=dict)
    sensors: dict[str, Sensors] = field(default_factory=dict)
    unknowns: dict[Any, Any] = field(default_factory=dict)

    def exact(self, expression: Any) -> Any:
        return expression.subs(self.truth).doit()

    def values(self, expression: Any, points: Array) -> Array:
        symbols = [sp.Symbol(name) for name in self.domain.names]
        values = sp.lambdify(symbols, self.exact(expression), ["scipy", "numpy"])
        return values(*np.moveaxis(points, -1, 0)) + np.zeros(points.shape[:-1])

    def require(self, name: str, expression: Any, on: Any = None) -> None:
        """Add the equation that `expression` equals what it does for the truth."""
        self.equations[name] = pq.Equation(expression, self.exact(expression), on=on)

    @property
    def has_series(self) -> bool:
        return any(sensors.points.shape[1] > 1 for sensors in self.sensors.values())

    def readings(self, key: str, correlation: float = 0.0) -> dict[str, Array]:
        """The data set that `key` names. Noise is stationary AR(1) within each series."""
        rng, readings = np.random.default_rng(zlib.crc32(key.encode())), {}
        for name, sensors in self.sensors.items():
            noise = rng.standard_normal(sensors.points.shape[:2])
            for step in range(1, noise.shape[1]):
                fresh = np.sqrt(1 - correlation**2) * noise[:, step]
                noise[:, step] = correlation * noise[:, step - 1] + fresh
            clean = self.values(sensors.expression, sensors.points)
            readings[name] = (clean + sensors.noise * noise).ravel()
        return readings

    def problem(self, readings: dict[str, Array], likelihood: Any = None) -> pq.Problem:
        observed = {
            name: pq.Observed(
                s.expression,
                readings[name],
                at=np.concatenate(list(s.points)),
                likelihood=likelihood,
            )
            for name, s in self.sensors.items()
        }
        return pq.Problem(self.domain, self.equations | observed, unknowns=self.unknowns)


def series(low: float, high: float, count: int, sites: Any = ((),)) -> Array:
    """Evenly spaced along the last coordinate, at each site."""
    return np.array([[(*site, s) for s in np.linspace(low, high, count)] for site in sites])


def ends(domain: Any, **sides: tuple[float, ...]) -> Any:
    faces = [domain.at(sp.Symbol(name), v) for name, values in sides.items() for v in values]
    region = faces[0]
    for face in faces[1:]:
        region = region | face
    return region


def airy() -> Case:
    u, box = sp.Function("u")(x), pq.Box({x: (-8, 2)})
    case = Case(box, {u: sp.airyai(x)}, {"law": pq.Equation(u.diff(x, 2), x * u)})
    for name, end in (("left", -8.0), ("right", 2.0)):
        case.equations[name] = pq.Equation(u, float(sp.airyai(end)), on=box.at(x, end))
    return case


def riccati() -> Case:
    u, box = sp.Function("u")(t), pq.Box({t: (-3, 3)})
    case = Case(box, {u: 1 / (1 + 4 * t**2)}, {"law": pq.Equation(u.diff(t), -8 * t * u**2)})
    case.require("peak", u, box.at(t, 0))
    return case


def liouville() -> Case:
    u, box = sp.Function("u")(x), pq.Box({x: (0, 1.4)})
    case = Case(box, {u: -2 * sp.log(sp.cos(x))})
    case.equations["law"] = pq.Equation(u.diff(x, 2), 2 * sp.exp(u))
    case.require("ends", u, ends(box, x=(0, 1.4)))
    return case


def plume() -> Case:
    u, box = sp.Function("u")(x, t), pq.Box({x: (0, 3), t: (0, 1)})
    case = Case(box, {u: sp.exp(-5 * (x - 1 - t) ** 2 / (t + 0.5)) / sp.sqrt(t + 0.5)})
    case.equations["law"] = pq.Equation(u.diff(t) + u.diff(x), u.diff(x, 2) / 20)
    case.require("edges", u, ends(box, x=(0, 3), t=(0,)))
    return case


def fin() -> Case:
    u, box = sp.Function("u")(x), pq.Box({x: (0, 0.2)})
    case = Case(box, {u: 290 + 80 * sp.cosh(40 * (0.2 - x)) / np.cosh(8)})
    case.equations["law"] = pq.Equation(u.diff(x, 2), 1600 * (u - 290))
    case.equations["base"] = pq.Equation(u, 370, on=box.at(x, 0))
    case.equations["tip"] = pq.Equation(u.diff(x), 0, on=box.at(x, 0.2))
    return case


def harmonic() -> Case:
    u, box = sp.Function("u")(x, y), pq.Box({x: (0, 1), y: (0, 2)})
    case = Case(box, {u: sp.log((x + 0.3) ** 2 + (y - 0.7) ** 2)})
    case.equations["law"] = pq.Equation(u.diff(x, 2) + u.diff(y, 2), 0)
    case.require("edges", u, ends(box, x=(0, 1), y=(0, 2)))
    return case


def string() -> Case:
    u, box = sp.Function("u")(x, t), pq.Box({x: (0, 1), t: (0, 1.5)})
    case = Case(box, {u: sp.exp(-t / 2) * sp.sin(5 * x) * sp.cos(sp.sqrt(99) / 2 * t)})
    case.equations["law"] = pq.Equation(u.diff(t, 2) + u.diff(t), u.diff(x, 2))
    case.require("edges", u, ends(box, x=(0, 1), t=(0,)))
    case.require("release", u.diff(t), box.at(t, 0))
    return case


def source() -> Case:
    u, box = sp.Function("u")(x), pq.Box({x: (0, 2)})
    case = Case(box, {u: x * (2 - x) * sp.cos(2 * x)})
    case.equations["ends"] = pq.Equation(u, 0, on=ends(box, x=(0, 2)))
    case.sensors["load"] = Sensors(-u.diff(x, 2), series(0, 2, 80), 0.3)
    return case


def reactive_source() -> Case:
    u, box = sp.Function("u")(x), pq.Box({x: (-1, 1)})
    case = Case(box, {u: sp.exp(-3 * x**2) + x / 2})
    case.require("ends", u, ends(box, x=(-1, 1)))
    case.sensors["load"] = Sensors(u**3 - u.diff(x, 2) / 4, series(-1, 1, 100), 0.1)
    return case


def cooling() -> Case:
    u, box, (k, a) = sp.Function("u")(t), pq.Box({t: (0, 60)}), sp.symbols("k a")
    case = Case(box, {u: 21 + 65 * sp.exp(-0.06 * t), k: 0.06, a: 21})
    case.equations["law"] = pq.Equation(u.diff(t), k * (a - u))
    case.sensors["probe"] = Sensors(u, series(0, 60, 100), 0.8)
    case.unknowns = {k: pq.Unknown(0.15, lower=0), a: pq.Unknown(10)}
    return case


def growth() -> Case:
    u, box, (r, c) = sp.Function("u")(t), pq.Box({t: (0, 10)}), sp.symbols("r c")
    case = Case(box, {u: 5 * sp.exp(-2 * sp.exp(-t / 2)), r: 0.5, c: 5})
    case.equations["law"] = pq.Equation(u.diff(t), r * u * sp.log(c / u))
    case.sensors["mass"] = Sensors(u, series(0, 10, 80), 0.1)
    case.unknowns = {
        r: pq.Unknown(1, lower=0),
        c: pq.Unknown(3, lower=0),
        u: pq.Unknown(2, lower=0),
    }
    return case


def tank() -> Case:
    """A short record, in which drift is hard to see."""
    u, box, k = sp.Function("u")(t), pq.Box({t: (0, 10)}), sp.Symbol("k")
    case = Case(box, {u: (1.5 - t / 10) ** 2, k: 0.2})
    case.equations["law"] = pq.Equation(u.diff(t), -k * sp.sqrt(u))
    case.sensors["level"] = Sensors(u, series(0, 10, 15), 0.03)
    case.unknowns = {k: pq.Unknown(0.1, lower=0), u: pq.Unknown(1, lower=0)}
    return case


def open_end() -> Case:
    """Twelve readings stand in for the condition at the far end."""
    u, box = sp.Function("u")(x), pq.Box({x: (0, 2)})
    case = Case(box, {u: sp.cos(3 * x) + sp.exp(x) / 3})
    case.require("law", u.diff(x, 2) - u.diff(x))
    case.require("near", u, box.at(x, 0))
    case.sensors["gauges"] = Sensors(u, series(0.2, 1.6, 12).swapaxes(0, 1), 0.05)
    return case


def conductivity() -> Case:
    u, k, box = sp.Function("u")(x), sp.Function("k")(x), pq.Box({x: (0, 1)})
    profile = x + sp.sin(5 * x) / 12
    case = Case(box, {u: profile, k: 1 / profile.diff(x)})
    case.equations["flux"] = pq.Equation(k * u.diff(x), 1)
    case.equations["near"] = pq.Equation(u, 0, on=box.at(x, 0))
    case.sensors["heads"] = Sensors(u, series(0.01, 1, 100), 0.005)
    case.unknowns = {k: pq.Unknown(1.5, lower=0)}
    return case


def soil() -> Case:
    u, box, d = sp.Function("u")(x, t), pq.Box({x: (0, 1), t: (0, 3)}), sp.Symbol("D")
    case = Case(box, {u: sp.exp(-2 * x) * sp.cos(2 * t - 2 * x), d: 0.25})
    case.equations["law"] = pq.Equation(u.diff(t), d * u.diff(x, 2))
    case.require("edges", u, ends(box, x=(0, 1), t=(0,)))
    case.sensors["probes"] = Sensors(u, series(0.05, 3, 50, [(0.25,), (0.55,)]), 0.03)
    case.unknowns = {d: pq.Unknown(0.6, lower=0)}
    return case


def river() -> Case:
    """Three gauges stand in for the inflow."""
    u, box = sp.Function("u")(x, t), pq.Box({x: (0, 1), t: (0, 2)})
    case = Case(box, {u: sp.exp(-x / 2) * (1 + sp.sin(3 * (t - x)))})
    case.equations["law"] = pq.Equation(u.diff(t) + u.diff(x), -u / 2)
    case.require("start", u, box.at(t, 0))
    case.sensors["gauges"] = Sensors(u, series(0.05, 2, 40, [(0.1,), (0.5,), (0.9,)]), 0.05)
    return case


def plate() -> Case:
    u, d = sp.Function("u")(x, y, t), sp.Symbol("D")
    box = pq.Box({x: (0, 1), y: (0, 1), t: (0, 1)})
    case = Case(box, {u: sp.sin(2 * x) * sp.cos(2 * y) * sp.exp(-1.6 * t), d: 0.2})
    case.equations["law"] = pq.Equation(u.diff(t), d * (u.diff(x, 2) + u.diff(y, 2)))
    case.require("edges", u, ends(box, x=(0, 1), y=(0, 1), t=(0,)))
    sites = [(0.5, 0.3), (0.7, 0.4), (0.4, 0.55)]
    case.sensors["probes"] = Sensors(u, series(0.02, 1, 40, sites), 0.01)
    case.unknowns = {d: pq.Unknown(0.4, lower=0)}
    return case


def named(*problems: Callable[[], Case]) -> dict[str, Callable[[], Case]]:
    return {problem.__name__: problem for problem in problems}


EXACT = named(airy, riccati, fin, plume, liouville, harmonic, string)
NOISY = named(source, cooling, open_end, conductivity, soil, plate, river)
NOISY |= named(reactive_source, growth, tank)
HELD_OUT = {"liouville", "harmonic", "string", "reactive_source", "growth", "tank"}
