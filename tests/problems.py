"""Small problems, and their exact solutions."""

from typing import NamedTuple

import keras
import numpy as np
import sympy as sp

import keras_pinn_uq as pq

x, t = sp.symbols("x t")
u = sp.Function("u")(x)
LINE = pq.Box({x: (0, 1)})
LEFT, RIGHT = LINE.at(x, 0), LINE.at(x, 1)
GRID = np.linspace(0, 1, 101)


class Case(NamedTuple):
    problem: pq.Problem
    exact: sp.Expr

    def sample(self):
        """Points of the domain, and the exact `u` there."""
        domain = self.problem.domain
        points = domain.sample(512, np.random.default_rng(5))
        return points, sp.lambdify(domain.symbols, self.exact)(*points.T)

    def error(self, model):
        points, truth = self.sample()
        return relative_error(model.predict(points)["u"], truth)


def relative_error(values, truth):
    return np.linalg.norm(values - truth) / np.linalg.norm(truth - truth.mean())


def fitted(problem, seed=0, network=None, **options):
    model = pq.PINN(problem, network=network, seed=seed)
    model.fit(verbose=0, **options)
    return model


def poisson(length=1.0, factor=1.0, origin=0.0):
    domain = pq.Box({x: (origin, origin + length)})
    wave = sp.pi / length
    exact = sp.sin(wave * (x - origin))
    terms = {
        "poisson": pq.Equation(factor * u.diff(x, 2), -factor * wave**2 * exact),
        "ends": pq.Equation(u, 0, on=domain.at(x, origin) | domain.at(x, origin + length)),
    }
    return Case(pq.Problem(domain, terms), exact)


def hot_rod():
    """Kelvin, metres and seconds."""
    field, wave = sp.Function("u")(x, t), sp.pi / 0.04
    domain = pq.Box({x: (0, 0.04), t: (0, 30)})
    exact = 300 + 700 * sp.sin(wave * x) * sp.exp(-5e-5 * wave**2 * t)
    terms = {
        "heat": pq.Equation(field.diff(t), 5e-5 * field.diff(x, 2)),
        "ends": pq.Equation(field, 300, on=domain.at(x, 0) | domain.at(x, 0.04)),
        "start": pq.Equation(field, exact.subs(t, 0), on=domain.at(t, 0)),
    }
    return Case(pq.Problem(domain, terms), exact)


def skip_network(inputs=1, dtype="float64"):
    """A Keras model that is no plain stack of dense layers."""

    def dense(units, activation, seed):
        initializer = keras.initializers.GlorotUniform(seed)
        return keras.layers.Dense(units, activation, kernel_initializer=initializer, dtype=dtype)

    points = keras.Input((inputs,), dtype=dtype)
    first = dense(8, "tanh", 1)(points)
    joined = keras.layers.Add(dtype=dtype)([first, dense(8, "tanh", 2)(first)])
    return keras.Model(points, dense(1, None, 3)(joined))
