"""The forward pass, nested tapes and SymPy give the same derivatives."""

import keras
import numpy as np
import pytest
import sympy as sp
import tensorflow as tf

import keras_pinn_uq as pq
from keras_pinn_uq.derivatives import DenseAdapter, TapeAdapter, adapt, closure
from keras_pinn_uq.layers.spectral import sine
from tests.problems import skip_network

ACTIVATIONS = {
    "tanh": sp.tanh,
    "sigmoid": lambda z: 1 / (1 + sp.exp(-z)),
    "silu": lambda z: z / (1 + sp.exp(-z)),
    "gelu": lambda z: z * (1 + sp.erf(z / sp.sqrt(2))) / 2,
    sine: sp.sin,
}
POINTS = np.random.default_rng(0).uniform(-1, 1, (2, 3))


def input_jets(channels):
    jets = np.zeros((len(channels), *POINTS.shape))
    jets[0] = POINTS
    for axis in range(2):
        jets[channels.index((axis,)), axis] = 1
    return tf.constant(jets)


def randomized(network):
    network(POINTS.T)
    rng = np.random.default_rng(1)
    network.set_weights([rng.normal(size=w.shape) for w in network.get_weights()])
    return network


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_mixed_and_higher_derivatives(activation):
    network = randomized(pq.layers.MLP([2], 2, activation))
    channels, axes = closure([(0, 0, 1), (1, 1, 1, 1)]), sp.symbols("a b")
    kernel, bias, last, offset = network.get_weights()
    hidden = [ACTIVATIONS[activation](z) for z in np.array(axes) @ kernel + bias]
    columns = np.array(hidden) @ last + offset
    exact = [[c.diff(*(axes[i] for i in ch)) if ch else c for c in columns] for ch in channels]
    expected = sp.lambdify(axes, exact, ["scipy", "numpy"])(*POINTS)
    dense = adapt(network, "float64")
    assert isinstance(dense, DenseAdapter)
    # TensorFlow's own GELU rounds its square root of 2 to float32; the forward pass does not.
    rounding = 1e-6 if activation == "gelu" else 1e-12
    for adapter, slack in ((dense, 1e-12), (TapeAdapter(network, "float64"), rounding)):
        jets = adapter.forward(adapter.read(), input_jets(channels), channels, False).jets
        np.testing.assert_allclose(jets, expected, 1e-9, slack)


def half_frozen():
    network = randomized(pq.layers.MLP([3, 3], 2))
    network.dense[1].trainable = False
    return network


@pytest.mark.parametrize(
    ("make", "kind"),
    [
        (lambda: randomized(pq.layers.MLP([3, 2], 2)), DenseAdapter),
        (lambda: randomized(pq.layers.MLP([11, 10, 10], 2)), DenseAdapter),
        (half_frozen, DenseAdapter),
        (lambda: randomized(skip_network(2)), TapeAdapter),
    ],
)
def test_per_point_gradients_match_finite_differences(make, kind):
    adapter, channels = adapt(make(), "float64"), closure([(0, 1), (1, 1)])
    assert isinstance(adapter, kind)
    rng, weights, inputs = np.random.default_rng(2), adapter.read(), input_jets(channels)
    cotangent = rng.normal(size=adapter.forward(weights, inputs, channels, False).jets.shape)
    gradients = adapter.forward(weights, inputs, channels, True).gradients(tf.constant(cotangent))
    for way in rng.normal(size=(2, adapter.size)):
        up, down = (
            adapter.forward(weights + h * way, inputs, channels, False).jets for h in (1e-6, -1e-6)
        )
        expected = np.sum(cotangent * (up - down), (0, 1)) / 2e-6
        np.testing.assert_allclose(way @ np.vstack(gradients), expected, 1e-6)


def test_a_subclass_of_dense_is_not_taken_for_one():
    class Doubled(keras.layers.Dense):
        def call(self, inputs):
            return 2 * super().call(inputs)

    network = randomized(keras.Sequential([Doubled(1, dtype="float64")]))
    adapter, channels = adapt(network, "float64"), closure([(0,), (1,)])
    jets = adapter.forward(adapter.read(), input_jets(channels), channels, False).jets
    np.testing.assert_allclose(jets[1:, 0, 0], 2 * network.get_weights()[0][:, 0], 1e-6)
