"""The probability that a heated rod passes a temperature limit anywhere along its length."""

import os

# TensorFlow reads these when it is imported. They hide its start-up lines.
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")

import numpy as np
import sympy as sp
import tensorflow_probability as tfp

import keras_pinn_uq as pq

x, heating, right = sp.symbols("x heating right")
T = sp.Function("T")(x)
rod = pq.Box({x: (0, 1)})
sensors, readings = [0.1, 0.2, 0.9], [24.9, 28.1, 33.2]
LIMIT = 36.0

problem = pq.Problem(
    rod,
    {
        "conduction": pq.Equation(-T.diff(x, 2), heating),
        "left_end": pq.Equation(T, 20, on=rod.at(x, 0)),
        "right_end": pq.Equation(T, right, on=rod.at(x, 1)),
        "sensors": pq.Observed(
            T, readings, {x: sensors}, pq.likelihoods.Gaussian(scale=1.0, independent=True)
        ),
    },
    unknowns={
        heating: pq.Unknown(60, prior=tfp.distributions.Normal(60.0, 15.0)),
        right: pq.Unknown(30, prior=tfp.distributions.Normal(30.0, 3.0)),
    },
)
model = pq.PINN(problem, seed=0)
model.fit(verbose=0)

# Each joint draw is a whole temperature profile, so its maximum is a draw of the hottest point.
line = {x: np.linspace(0, 1, 101)}
profiles = model.distribution(T, line, joint=True).sample(20_000, seed=(0, 0)).numpy()
anywhere = np.mean(profiles.max(axis=1) > LIMIT)
below = model.distribution(T, line).cdf(np.float64(LIMIT)).numpy()

print(f"P(T > {LIMIT:g} anywhere): {anywhere:.3f}")
print(f"At the likeliest single point: {1 - below.min():.3f}")
print(f"If the points were wrongly taken as independent: {1 - below.prod():.3f}")
