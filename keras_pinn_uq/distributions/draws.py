"""A distribution known by its draws."""

import numpy as np
import tensorflow as tf
import tensorflow_probability as tfp

from ..core.arrays import Array, Tensor


class Draws(tfp.distributions.Empirical):
    """`Empirical`, with a covariance, and quantiles that broadcast as other laws' do."""

    @classmethod
    def of(cls, draws: Array, event_ndims: int) -> Draws:
        """`draws` has the draws on its first axis, and `event_ndims` event axes last."""
        return cls(np.moveaxis(draws, 0, draws.ndim - 1 - event_ndims), event_ndims)

    @classmethod
    def _parameter_properties(cls, dtype: tf.DType, num_classes: None = None) -> dict[str, object]:
        return super()._parameter_properties(dtype, num_classes)

    def _quantile(self, value: Tensor, **kwargs: object) -> Tensor:
        if self.event_shape.rank:
            raise NotImplementedError("A joint law has no quantile: ask without `joint=True`.")
        ordered = tf.sort(self.samples)
        count = ordered.shape[-1]
        starts = tf.reshape(tf.range(0, tf.size(ordered), count), self.batch_shape_tensor())
        position = tf.cast(value, self.dtype) * (count - 1)
        below, above = (
            tf.gather(tf.reshape(ordered, [-1]), starts + tf.cast(step(position), "int32"))
            for step in (tf.floor, tf.math.ceil)
        )
        return below + (above - below) * (position - tf.floor(position))

    def _covariance(self) -> Tensor:
        if not self.event_shape.rank:
            raise NotImplementedError("For a covariance, ask with `joint=True`.")
        return tfp.stats.covariance(self.samples, sample_axis=-2)
