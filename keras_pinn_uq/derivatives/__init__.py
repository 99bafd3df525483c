"""A network's derivatives in its inputs, and their per-point gradients in its weights.

Both adapters work on *jets*: tensors `(channels, columns, points)` that hold a value and its
derivatives. A channel is a sorted tuple of axes, so `(0, 0, 1)` is d3/dx0 dx0 dx1.
"""

import keras

from .channels import Channel, closure
from .dense import DenseAdapter, dense_adapter
from .network import forward
from .representation import Representation
from .tape import TapeAdapter


def adapt(network: keras.Layer, dtype: str) -> Representation:
    """The forward pass for a plain stack of dense layers, and nested tapes for anything else."""
    adapter = dense_adapter(network)
    return adapter if adapter and adapter.dtype == dtype else TapeAdapter(network, dtype)


__all__ = ["Channel", "DenseAdapter", "Representation", "adapt", "closure", "forward"]
