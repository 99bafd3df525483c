"""The increasing map from the real line into a quantity's bounds."""

import numpy as np
import tensorflow as tf
import tensorflow_probability as tfp

from ..core.arrays import Tensor

_TINY = 1e-300


class Bounds(tfp.bijectors.AutoCompositeTensorBijector):
    """x, low + exp(x), high - exp(-x) or low + (high - low) sigmoid(x), by the finite ends."""

    def __init__(self, low: Tensor, high: Tensor, name: str = "bounds") -> None:
        parameters = dict(locals())
        self.low, self.high = (tf.convert_to_tensor(end, "float64") for end in (low, high))
        super().__init__(
            forward_min_event_ndims=0, dtype=tf.float64, parameters=parameters, name=name
        )

    @classmethod
    def _is_increasing(cls) -> bool:
        return True

    @classmethod
    def _parameter_properties(cls, dtype: tf.DType) -> dict[str, object]:
        return dict.fromkeys(("low", "high"), tfp.util.ParameterProperties())

    @property
    def side(self) -> Tensor:
        """1 if only `low` is finite, -1 if only `high` is, and otherwise 0."""
        below, above = (tf.cast(tf.math.is_finite(e), "float64") for e in (self.low, self.high))
        return below - above

    @property
    def end(self) -> Tensor:
        """The finite end; the lower one of two; or 0."""
        end = tf.where(self.side < 0, self.high, self.low)
        return tf.where(tf.math.is_finite(end), end, np.float64(0))

    def invert(self, values: Tensor) -> tuple[Tensor, Tensor]:
        """The unconstrained values, and the slopes d value / d free there, in their own kind."""
        free = tf.identity(self.inverse(tf.convert_to_tensor(values, "float64")))
        slopes = tf.exp(self._forward_log_det_jacobian(free))
        return (free, slopes) if tf.is_tensor(values) else (np.array(free), np.array(slopes))

    def _width(self) -> Tensor:
        return tf.where(tf.math.is_finite(self.high - self.low), self.high - self.low, 1)

    def _pick(self, neither: Tensor, one: Tensor, both: Tensor) -> Tensor:
        other = tf.where(tf.math.is_finite(self.low), both, neither)
        return tf.where(self.side == 0, other, one)

    def _forward(self, x: Tensor) -> Tensor:
        side = self.side
        return self.end + self._pick(x, side * tf.exp(side * x), self._width() * tf.sigmoid(x))

    def _inverse(self, y: Tensor) -> Tensor:
        def log(value: Tensor) -> Tensor:
            return tf.math.log(tf.maximum(value, _TINY))

        side, offset = self.side, y - self.end
        return self._pick(y, side * log(side * offset), log(offset) - log(self._width() - offset))

    def _forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        both = tf.math.log_sigmoid(x) + tf.math.log_sigmoid(-x) + tf.math.log(self._width())
        return self._pick(tf.zeros_like(x), self.side * x, both)
