"""UQ-PINN (Claessen, Shapovalova and Heskes, 2024): -u'' = f, from noisy readings of f and u."""

import os

# TensorFlow reads these when it is imported. They hide its start-up lines.
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")

import keras
import numpy as np
from tensorflow_probability import distributions as tfd

import keras_pinn_uq as pq

EPOCHS = 100  # of 100 steps each; the paper takes ten times as many
rng, sites, ends = np.random.default_rng(0), np.linspace(-1, 1, 16), np.repeat([-1.0, 1.0], 5)
noise = 0.1 + 0.7 * (sites + 1)
source = rng.normal(np.pi**2 * np.sin(np.pi * sites), noise, (5, 16)).ravel()


def poisson(at, fields, tape):
    return -tape.gradient(tape.gradient(fields["u"], at["x"]), at["x"]) - source


def gaussian(column):
    return pq.losses.NegativeLogLikelihood(lambda out: tfd.Normal(out[:, 0], out[:, column]))


# The columns are u, the source's noise and the ends' noise. Both are frozen for the first half.
keras.utils.set_random_seed(0)
x, mean = keras.Input((1,), dtype="float64"), pq.layers.MLP([50, 50, 50])
sigmas = [pq.layers.SigmaNetwork(frozen_epochs=EPOCHS // 2) for _ in range(2)]
columns = keras.layers.Concatenate(dtype="float64")([mean(x), *(sigma(x) for sigma in sigmas)])

line, points = pq.Box({"x": (-1, 1)}), np.tile(sites, 5)
model = pq.PhysicsModel(keras.Model(x, columns), line, {"source": poisson}, ["u"], points)
model.compile(keras.optimizers.Adam(1e-3), gaussian(2), residual_loss=gaussian(1))
model.fit(ends, rng.normal(0, 0.1, 10), epochs=EPOCHS, steps_per_epoch=100, verbose=0)

u, sigma, _ = model.predict(sites, verbose=0).T
print(f"Relative L2 error of u: {pq.metrics.relative_l2(np.sin(np.pi * sites), u):.3f}")
print(f"Jensen-Shannon divergence of the noise: {pq.metrics.jensen_shannon(noise, sigma):.3f}")
