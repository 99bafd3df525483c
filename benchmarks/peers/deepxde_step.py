"""The seconds that DeepXDE takes for an Adam step on Burgers' equation, on its present backend."""

import json
import sys
import time

import deepxde as dde
import numpy as np

from .problems import VISCOSITY


def burgers(at, u):
    slopes = [dde.grad.jacobian(u, at, i=0, j=axis) for axis in range(2)]
    u_x, u_t, u_xx = *slopes, dde.grad.hessian(u, at, i=0, j=0)
    if dde.backend.backend_name == "jax":  # there each comes with its function
        u, u_x, u_t, u_xx = (pair[0] for pair in (u, u_x, u_t, u_xx))
    return u_t + u * u_x - VISCOSITY * u_xx


def seconds_per_step(hidden, points, dtype, steps, xla):
    dde.config.set_default_float(dtype)
    if dde.backend.backend_name.startswith("tensorflow"):
        dde.config.enable_xla_jit(xla)
    domain = dde.geometry.GeometryXTime(dde.geometry.Interval(-1, 1), dde.geometry.TimeDomain(0, 1))
    terms = [
        dde.icbc.DirichletBC(domain, lambda _: 0, lambda _, on: on),
        dde.icbc.IC(domain, lambda at: -np.sin(np.pi * at[:, :1]), lambda _, on: on),
    ]
    # DeepXDE also evaluates the equation at the edges' points, so those count towards its share.
    inner = points["burgers"] - points["walls"] - points["start"]
    data = dde.data.TimePDE(domain, burgers, terms, inner, points["walls"], points["start"])
    model = dde.Model(data, dde.nn.FNN([2, *hidden, 1], "tanh", "Glorot normal"))
    model.compile("adam", lr=1e-3, verbose=0)
    model.train(iterations=2, verbose=0)
    start = time.perf_counter()
    model.train(iterations=steps, verbose=0)
    return (time.perf_counter() - start) / steps


if __name__ == "__main__":
    print(seconds_per_step(**json.loads(sys.argv[1])))
