"""A layer with a local basis."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from ..core.arrays import Array, Config, Tensor
from ..core.basis import b_splines
from ..core.private import ResizableVariable, resize_for
from ..core.spline import Form, Spline, derivatives

MOST_AXES = 3


@keras.saving.register_keras_serializable("keras_pinn_uq")
class Splines(keras.Layer):
    """Piecewise polynomials on a grid of cells, in float64. Its weights grow with the grid.

    A `PINN` lays the grid over its domain, refines it and marches it in time. The layer then maps
    coordinates in physical units, or their logarithms on a log axis, to the fields. In any other
    model it is a cubic spline on 8 even cells of [-1, 1] for each input, and starts at zero.

    Args:
        units: the number of outputs; by default 1. A `PINN` fills it in.
        **kwargs: those of a Keras layer.

    Example:
        >>> pq.PINN(problem, network=pq.layers.Splines()).report().method
        'splines'
    """

    def __init__(self, units: int | None = None, **kwargs: Any) -> None:
        kwargs.setdefault("dtype", "float64")
        super().__init__(**kwargs)
        if self.dtype_policy.name != "float64":
            raise ValueError(f"Splines compute in float64. Received: dtype={kwargs['dtype']!r}")
        self.units = units

    def build(self, input_shape: Sequence[Any]) -> None:
        if not 0 < (axes := input_shape[-1]) <= MOST_AXES:
            raise ValueError(f"Splines take 1 to {MOST_AXES} inputs. Received: {axes}")
        basis = b_splines(np.linspace(-1, 1, 9), 3)
        start = Spline((basis,) * axes, np.zeros([*[basis.size] * axes, self.units or 1, 1]))
        self.coefficients = ResizableVariable(start.coefficients.ravel(), name="coefficients")
        self.mesh = ResizableVariable(start.mesh(), trainable=False, name="mesh")

    @property
    def form(self) -> Form:
        with tf.init_scope():
            return Form.of(self.mesh.value.numpy())

    def packed(self) -> Tensor:
        return tf.concat([self.coefficients.value, self.mesh.value], 0)

    def assign(self, spline: Spline) -> None:
        self.coefficients.assign(spline.coefficients[..., 0].ravel())
        self.mesh.assign(spline.alone().mesh())

    def set_weights(self, weights: Sequence[Array]) -> None:
        resize_for(self.weights, weights)
        super().set_weights(weights)

    def call(self, inputs: Tensor) -> Tensor:
        form = self.form
        points = tf.unstack(inputs, len(form.axes), axis=1)
        return derivatives(self.packed(), form, points, [[0] * len(points)])[:, 0, :, 0]

    def compute_output_shape(self, input_shape: Sequence[int | None]) -> tuple[int | None, ...]:
        return (*input_shape[:-1], self.units or 1)

    def get_config(self) -> Config:
        return super().get_config() | {"units": self.units}
