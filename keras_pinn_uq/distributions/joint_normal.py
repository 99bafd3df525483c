"""The normal law of correlated values."""

import numpy as np
import tensorflow as tf
from tensorflow_probability import distributions as tfd

from ..core.arrays import Tensor


class JointNormal(tfd.MultivariateNormalDiagPlusLowRankCovariance):
    """TFP's law of that form, with a stable density, and the divergences that TFP lacks."""

    @classmethod
    def _parameter_properties(cls, dtype: tf.DType, num_classes: None = None) -> dict[str, object]:
        return dict(super()._parameter_properties(dtype, num_classes))

    def _log_prob(self, value: Tensor) -> Tensor:
        """By QR. Woodbury's formula loses every digit where the diagonal is nearly nil."""
        root = tf.sqrt(self.cov_diag_factor)
        factor, error = self.cov_perturb_factor / root[..., None], (value - self.mean()) / root
        rank, size = tf.shape(factor)[-1], tf.cast(tf.shape(error)[-1], self.dtype)
        prior = tf.eye(rank, batch_shape=tf.shape(factor)[:-2], dtype=self.dtype)
        basis, upper = tf.linalg.qr(tf.concat([factor, prior], -2))
        error = tf.concat([error, tf.linalg.matvec(0 * factor, error, transpose_a=True)], -1)
        left = error - tf.linalg.matvec(basis, tf.linalg.matvec(basis, error, transpose_a=True))
        logs = (tf.reduce_sum(tf.math.log(abs(v)), -1) for v in (root, tf.linalg.diag_part(upper)))
        return -(tf.reduce_sum(left * left, -1) + size * np.log(2 * np.pi)) / 2 - sum(logs)

    def _prob(self, value: Tensor) -> Tensor:
        return tf.exp(self._log_prob(value))


@tfd.RegisterKL(JointNormal, JointNormal)
@tfd.RegisterKL(JointNormal, tfd.MultivariateNormalLinearOperator)
@tfd.RegisterKL(tfd.MultivariateNormalLinearOperator, JointNormal)
def _divergence(a: tfd.Distribution, b: tfd.Distribution, name: str | None = None) -> Tensor:
    return tfd.kl_divergence(*map(_triangular, (a, b)))


def _triangular(law: tfd.Distribution) -> tfd.Distribution:
    """By QR of the factor: the covariance itself may be too near singular to factorise."""
    if not isinstance(law, JointNormal):
        return law
    root = tf.concat([tf.linalg.diag(tf.sqrt(law.cov_diag_factor)), law.cov_perturb_factor], -1)
    upper = tf.linalg.qr(tf.linalg.matrix_transpose(root))[1]
    return tfd.MultivariateNormalTriL(law.mean(), tf.linalg.matrix_transpose(upper))
