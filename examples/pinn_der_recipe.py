"""PINN-DER (Yip, de Conto and Easwaran, 2025) on Burgers' equation, as its authors train it."""

import os

# TensorFlow reads these when it is imported. They hide its start-up lines.
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")

import keras
import numpy as np
from papers import exact

import keras_pinn_uq as pq


def burgers(at, fields, tape):
    u_x, u_t = tape.gradient(fields["u"], [at["x"], at["t"]])
    return u_t + fields["u"] * u_x - 0.01 / np.pi * tape.gradient(u_x, at["x"])


class Squared(pq.losses.EvidentialRegression):
    """The authors' code squares both terms. Unsquared, as printed, the fit collapses to u = 0."""

    def call(self, y_true, y_pred):
        nll, regulariser = pq.losses.evidential_terms(y_true, y_pred)
        return keras.ops.mean(nll**2 + self.coefficient * regulariser**2, -1)


keras.utils.set_random_seed(0)
domain, rng = pq.Box({"x": (-1, 1), "t": (0, 1)}), np.random.default_rng(0)
edges = (domain.at("t", 0) | domain.at("x", -1) | domain.at("x", 1)).sample(200, rng)
hidden = [keras.layers.Dense(32, "tanh") for _ in range(2)]
network = keras.Sequential([keras.Input((2,)), *hidden, pq.layers.NormalInverseGamma(1)])

model = pq.PhysicsModel(network, domain, {"burgers": burgers}, ["u"], domain.sample(1000, rng))
loss = Squared(coefficient=1e-4)
metrics = [pq.metrics.RMSE(loss), pq.metrics.Coverage(loss)]
model.compile(keras.optimizers.AdamW(3e-3), loss, metrics=metrics, residual_loss=loss)
values = -np.sin(np.pi * edges[:, 0])
model.fit(edges, values, batch_size=200, epochs=80, steps_per_epoch=100, verbose=0)

points = domain.sample(10_000, rng)
scores = model.evaluate(points, exact.burgers(*points.T), 10_000, verbose=0, return_dict=True)
print(f"RMSE {scores['rmse']:.3f} (the paper has 0.185); coverage {scores['coverage']:.3f}")
