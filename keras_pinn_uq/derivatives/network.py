"""A Keras network's derivatives at its present weights, by the fastest way that it allows."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence

import keras
import tensorflow as tf

from ..core.arrays import Tensor
from ..core.private import sublayers
from ..layers import NormalInverseGamma
from .channels import Channel, closure
from .dense import DenseAdapter, dense_adapter, last_layer
from .tape import tape_derivatives


def forward(
    network: keras.Layer, points: Tensor, orders: Sequence[Sequence[int]], training: bool = False
) -> list[Tensor]:
    """Derivatives of a network in its inputs, which a `GradientTape` can follow to its weights.

    A chain of dense layers carries them forward in one pass. Any other network gets nested tapes.

    Args:
        network: maps `(N, d)` to `(N, k)`, each row by itself.
        points: `(N, d)`.
        orders: for each derivative, the input columns to differentiate by. `()` is the output
            itself, and `(0, 0, 1)` its derivative twice in column 0 and once in column 1.
        training: whether dropout acts. Batch normalisation always uses its running statistics,
            since those of a batch would mix the points.

    Returns:
        An `(N, k)` tensor for each entry of `orders`. After an evidential head, each has the
        means' columns only.

    Example:
        >>> network = pq.layers.MLP([8, 8])
        >>> u, u_t, u_xx = pq.derivatives.forward(network, np.ones((5, 2)), [(), (1,), (0, 0)])
        >>> u_xx.shape
        TensorShape([5, 1])
    """
    points = tf.convert_to_tensor(points, dtype_hint="float64")
    if points.shape.rank != 2:
        raise ValueError(f"Expected points of shape (N, d). Received shape: {points.shape}")
    columns = range(points.shape[1])
    if not all(isinstance(order, Sequence) and {*order} <= {*columns} for order in orders):
        raise ValueError(
            f"Each of `orders` must list columns from {list(columns)}, as (0, 0) does. "
            f"Received: {orders!r}"
        )
    if not network.built:
        network(points)
    channels = [tuple(sorted(order)) for order in orders]
    found = jets(network, tf.unstack(points, axis=1), channels, training)
    head = last_layer(network)
    means = head.units if isinstance(head, NormalInverseGamma) else None
    return [tf.stack(found[channel][:means], 1) for channel in channels]


def jets(
    network: keras.Layer,
    columns: Sequence[Tensor],
    channels: Sequence[Channel],
    training: bool,
    shares: Mapping[Channel, Tensor] | None = None,
) -> dict[Channel, list[Tensor]]:
    """Each channel of each column of the output. Of a head's derivatives, only the means' hold.

    `shares` are as for `DenseAdapter.merged_jets`.
    """
    dtype, channels, head = weights_dtype(network), closure(channels), last_layer(network)
    columns = [tf.cast(column, dtype) for column in columns]
    if adapter := dense_adapter(network):
        found = _carried_forward(adapter, columns, channels, shares)
        if isinstance(head, NormalInverseGamma):
            found[()] = tf.unstack(head.constrain(tf.stack(found[()]), axis=0))
    else:

        def call(columns: list[Tensor]) -> Tensor:
            return tf.cast(network(tf.stack(columns, 1), training=training), dtype)

        with _running_statistics(network):
            found = tape_derivatives(call, columns, channels)
    return found


def weights_dtype(network: keras.Layer) -> str:
    """Derivatives are taken in it: under mixed precision, half would leave them no digits."""
    types = [v.dtype for v in network.weights if v.dtype in ("float32", "float64")]
    return min(types, default=keras.config.floatx())


def _carried_forward(
    adapter: DenseAdapter,
    columns: Sequence[Tensor],
    channels: tuple[Channel, ...],
    shares: Mapping[Channel, Tensor] | None,
) -> dict[Channel, list[Tensor]]:
    ones, axes = tf.ones_like(columns[0]), range(len(columns))
    slopes = [tf.stack([ones * (channel == (axis,)) for axis in axes]) for channel in channels[1:]]
    arguments = None, tf.stack([tf.stack(columns), *slopes]), channels
    found = adapter.merged_jets(*arguments, shares) if shares else adapter.forward(*arguments).jets
    return dict(zip(channels, map(tf.unstack, tf.unstack(found)), strict=True))


@contextlib.contextmanager
def _running_statistics(network: keras.Layer) -> Iterator[None]:
    """Batch normalisation that is not trainable works as in inference."""
    with contextlib.ExitStack() as stack:
        for layer in sublayers(network):
            if isinstance(layer, keras.layers.BatchNormalization) and layer.trainable:
                layer.trainable = False
                stack.callback(setattr, layer, "trainable", True)
        yield
