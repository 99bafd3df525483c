"""Solve Burgers' equation through its shock, and print how wrong the answer may be."""

import os

# TensorFlow reads these when it is imported. They hide its start-up lines.
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")

import sympy as sp

import keras_pinn_uq as pq

x, t = sp.symbols("x t")
u = sp.Function("u")(x, t)
domain = pq.Box({x: (-1, 1), t: (0, 1)})
problem = pq.Problem(
    domain,
    {
        "burgers": pq.Equation(u.diff(t) + u * u.diff(x), 0.01 / sp.pi * u.diff(x, 2)),
        "start": pq.Equation(u, -sp.sin(sp.pi * x), on=domain.at(t, 0)),
        "walls": pq.Equation(u, 0, on=domain.at(x, -1) | domain.at(x, 1)),
    },
)

model = pq.PINN(problem, seed=0)
model.fit()
print(model.report())
