"""Evidential regression in a plain Keras model: noise that grows with x, and no equation."""

import os

# TensorFlow reads these when it is imported. They hide its start-up lines.
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")

import keras
import numpy as np

import keras_pinn_uq as pq


def true_noise(x):
    return 0.05 + 0.15 * (x + 1)


keras.utils.set_random_seed(0)
rng = np.random.default_rng(0)
inputs = rng.uniform(-1, 1, (2000, 1))
targets = rng.normal(np.sin(3 * inputs), true_noise(inputs))

net = keras.Sequential(
    [
        keras.Input((1,)),
        keras.layers.Dense(32, "tanh"),
        keras.layers.Dense(32, "tanh"),
        pq.layers.NormalInverseGamma(1),
    ]
)
rate = keras.optimizers.schedules.CosineDecay(1e-2, 1600)
net.compile(keras.optimizers.Adam(rate), loss=pq.losses.EvidentialRegression())
net.fit(inputs, targets, batch_size=100, epochs=80, verbose=0)

x = np.linspace(-0.9, 0.9, 7)[:, None]
evidence = pq.distributions.NormalInverseGamma.from_output(net(x))
law = evidence.predictive()
columns = {
    "x": x,
    "true mean": np.sin(3 * x),
    "mean": law.mean(),
    "true noise": true_noise(x),
    "predictive": law.stddev(),
    "aleatoric": np.sqrt(evidence.aleatoric_variance()),
    "epistemic": np.sqrt(evidence.epistemic_variance()),
}
print(*(f"{name:>10}" for name in columns))
for row in np.hstack(list(columns.values())):
    print(*(f"{value:10.3f}" for value in row))
print(
    "Compare the true noise with the predictive spread. The data fix only that: how it splits into",
    "the last two columns is the regulariser's doing (Meinert et al., 2023).",
    sep="\n",
)
