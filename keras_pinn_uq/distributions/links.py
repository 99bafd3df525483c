"""Increasing maps from the real line into a quantity's bounds."""

from typing import Any, NamedTuple

import numpy as np
import sympy as sp
import tensorflow as tf
import tensorflow_probability as tfp

from ..arrays import Tensor

LINEAR, EXPONENTIAL, LOGISTIC = range(3)


class Link(NamedTuple):
    """value = shift + scale * f(free), for f(x) = x, exp(sign(scale) x) or sigmoid(x + centre).

    For `LinkBijector`, each member may be an array with an entry for each element.
    """

    kind: Any = LINEAR
    shift: Any = 0.0
    scale: Any = 1.0
    centre: Any = 0.0

    def expression(self, free: sp.Expr) -> sp.Expr:
        logistic = (1 + sp.tanh((free + self.centre) / 2)) / 2
        exponential = sp.exp(int(np.sign(self.scale)) * free)
        return self.shift + self.scale * (free, exponential, logistic)[self.kind]

    def apply(self, free: Tensor) -> Tensor:
        return np.array(LinkBijector(self).forward(tf.constant(free, "float64")))

    def invert(self, values: Tensor) -> tuple[Tensor, Tensor]:
        """The unconstrained values, and the slopes d value / d free there, in their own kind."""
        bijector = LinkBijector(self)
        free = tf.identity(bijector.inverse(tf.convert_to_tensor(values, "float64")))
        slopes = tf.exp(bijector.forward_log_det_jacobian(free, 0))
        return (free, slopes) if tf.is_tensor(values) else (np.array(free), np.array(slopes))


class LinkBijector(tfp.bijectors.Bijector):
    def __init__(self, link: Link, name: str = "link") -> None:
        parameters = dict(locals())
        self._link = Link(*(np.asarray(member, np.float64) for member in link))
        super().__init__(
            forward_min_event_ndims=0, dtype=tf.float64, parameters=parameters, name=name
        )

    @classmethod
    def _is_increasing(cls) -> bool:
        return True

    @classmethod
    def _parameter_properties(cls, dtype: Any) -> dict[str, Any]:
        return {}

    def _pick(self, linear: Tensor, exponential: Tensor, logistic: Tensor) -> Tensor:
        kind = self._link.kind
        return tf.where(kind == LINEAR, linear, tf.where(kind == LOGISTIC, logistic, exponential))

    def _forward(self, x: Tensor) -> Tensor:
        _, shift, scale, centre = self._link
        return self._pick(x, tf.exp(x * np.sign(scale)), tf.sigmoid(x + centre)) * scale + shift

    def _inverse(self, y: Tensor) -> Tensor:
        _, shift, scale, centre = self._link
        ratio = (y - shift) / scale
        logarithm = tf.math.log(tf.maximum(ratio, 1e-300))
        logit = logarithm - tf.math.log(tf.maximum(1 - ratio, 1e-300))
        return self._pick(ratio, logarithm * np.sign(scale), logit - centre)

    def _forward_log_det_jacobian(self, x: Tensor) -> Tensor:
        _, _, scale, centre = self._link
        logistic = tf.math.log_sigmoid(x + centre) + tf.math.log_sigmoid(-x - centre)
        return self._pick(tf.zeros_like(x), x * np.sign(scale), logistic) + np.log(np.abs(scale))
