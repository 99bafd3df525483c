"""Splines as the representation of the solved fields."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from ..core.arrays import Tensor
from ..core.spline import Form, Spline, derivatives
from ..layers import Splines
from .channels import Channel
from .representation import Representation


class _Jets(NamedTuple):
    jets: Tensor
    directions: Tensor  # (points, channels, fields, directions)

    def gradients(self, cotangent: Tensor, chosen: Tensor | None = None) -> list[Tensor]:
        return [tf.einsum("cfn,ncfk->kn", cotangent, self.directions)]


class SplineAdapter(Representation):
    """Its Jacobian is taken along the spline's further columns, of which there are `size`.

    Those are the few directions that a posterior needs, out of what may be millions of weights.
    """

    dtype, resizable = "float64", True

    def __init__(self, layer: Splines, form: Form, half_widths: Sequence[float]) -> None:
        self.layer, self.form, self.half_widths = layer, form, half_widths
        self.signature, self.size = form, form.columns - 1
        self.variable_sizes, self.units = [self.size], 0

    def read(self) -> Tensor:
        return self.layer.packed()

    def write(self, weights: Tensor) -> None:
        self.layer.assign(Spline.unpacked(np.asarray(weights)))

    def forward(
        self, weights: Tensor, inputs: Tensor, channels: tuple[Channel, ...], compiled: bool
    ) -> _Jets:
        axes = range(len(self.form.axes))
        orders = np.array([[channel.count(axis) for axis in axes] for channel in channels])
        found = derivatives(weights, self.form, tf.unstack(inputs[0], len(axes)), orders.tolist())
        found *= np.prod(np.power(self.half_widths, orders), 1)[:, None, None]  # to unit axes
        return _Jets(tf.transpose(found[..., 0], [1, 2, 0]), found[..., 1:])
