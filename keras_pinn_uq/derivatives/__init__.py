"""A network's derivatives in its inputs, and their per-point gradients in its weights.

Both adapters work on *jets*: tensors `(channels, columns, points)` that hold a value and its
derivatives. A channel is a sorted tuple of axes, so `(0, 0, 1)` is d3/dx0 dx0 dx1.
"""

from typing import Any

from ..layers.mlp import GrowingMLP
from .channels import Channel, closure
from .dense import DenseAdapter, dense_layers
from .tape import TapeAdapter

Adapter = DenseAdapter | TapeAdapter


def adapt(network: Any, dtype: str) -> Adapter:
    """The forward pass for a plain stack of dense layers, and nested tapes for anything else."""
    layers = dense_layers(network)
    if not layers or {layer.variable_dtype for layer in layers} != {dtype}:
        return TapeAdapter(network, dtype)
    if isinstance(network, GrowingMLP):
        return DenseAdapter(layers, int(network.width.numpy()), network.bypass)
    return DenseAdapter(layers)


__all__ = ["Adapter", "Channel", "adapt", "closure"]
