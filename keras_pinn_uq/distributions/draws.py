"""A distribution known by its draws."""

import functools
from typing import Any

import numpy as np
import tensorflow as tf
import tensorflow_probability as tfp

from ..arrays import Array, Tensor


class Draws(tfp.distributions.Empirical):
    """`draws` has the draws on its first axis, and `event_ndims` event axes last."""

    def __init__(self, draws: Array, event_ndims: int = 0) -> None:
        super().__init__(np.moveaxis(draws, 0, draws.ndim - 1 - event_ndims), event_ndims)

    @classmethod
    def _parameter_properties(cls, dtype: Any, num_classes: Any = None) -> dict[str, Any]:
        return super()._parameter_properties(dtype, num_classes)

    @functools.cached_property
    def _ordered(self) -> Array:
        return np.sort(self.samples, -1)

    def _quantile(self, value: Tensor, **kwargs: Any) -> Tensor:
        """Broadcast against the batch, as in every other distribution but `Empirical`."""
        ordered = self._ordered
        position = np.asarray(value, float) * (ordered.shape[-1] - 1)
        shape = np.broadcast_shapes(position.shape, ordered.shape[:-1])
        ordered = np.broadcast_to(ordered, (*shape, ordered.shape[-1]))
        position = np.broadcast_to(position, shape)[..., None]
        below, above = (
            np.take_along_axis(ordered, step(position).astype(int), -1)
            for step in (np.floor, np.ceil)
        )
        return tf.constant((below + (above - below) * (position % 1))[..., 0])

    def _covariance(self) -> Tensor:
        return tfp.stats.covariance(self.samples, sample_axis=-2)
