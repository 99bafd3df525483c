"""A damped spring, read on half of its span, whose stiffness is 16."""

import keras
import numpy as np

import keras_pinn_uq as pq

SPAN, NOISE = pq.Box({"t": (0, 2)}), 0.05


def truth(t):
    frequency = np.sqrt(16 - 0.25)
    return np.exp(-t / 2) * (np.cos(frequency * t) + np.sin(frequency * t) / (2 * frequency))


def readings(count=256, end=1.0, seed=0):
    rng = np.random.default_rng(seed)
    t = rng.uniform(0, end, (count, 1))
    return t, rng.normal(truth(t), NOISE)


@keras.saving.register_keras_serializable("tests")
def spring(at, fields, tape):
    speed = tape.gradient(fields["u"], at["t"])
    return tape.gradient(speed, at["t"]) + speed + fields["k"] * fields["u"]


def network(*inner, head=None, width=8, **options):
    keras.utils.set_random_seed(0)
    first, second = (keras.layers.Dense(width, "tanh", **options) for _ in range(2))
    inputs = keras.Input(
        (1,), dtype=options.get("dtype") if options.get("dtype") == "float64" else None
    )
    last = head or keras.layers.Dense(1, dtype=options.get("dtype"))
    return keras.Sequential([inputs, first, *inner, second, last])


def model_of(net=None, kind=pq.PhysicsModel, residual=spring, **options):
    options = {"points": 32, "seed": 0, "unknowns": {"k": pq.Unknown(10, lower=0)}} | options
    return kind(net or network(), SPAN, {"spring": residual}, fields=["u"], **options)
