"""Second-order training."""

from collections.abc import Callable, Sequence
from typing import Any

import keras
import tensorflow as tf

from .arrays import Tensor
from .curvature import Linearization, damped_cholesky, solve

PROBE = 0.1  # the fraction of a step over which curvature is measured
ATTEMPTS = 8


@keras.saving.register_keras_serializable("keras_pinn_uq")
class LevenbergMarquardt(keras.optimizers.Optimizer):
    """Damped Gauss-Newton steps with geodesic acceleration (Transtrum and Sethna, 2012).

    v = -(J^T J + damping I)^-1 J^T r, and the step is v + a / 2, where a solves the same system
    for the residuals' second derivative along v. It needs residuals, so it trains a `PINN` only.
    """

    def __init__(self, initial_damping: float = 1e-3, name: str | None = None) -> None:
        if not initial_damping > 0:
            raise ValueError(f"`initial_damping` must be positive. Received: {initial_damping}")
        super().__init__(learning_rate=1.0, name=name or "levenberg_marquardt")
        self.initial_damping = float(initial_damping)

    def build(self, variables: Sequence[Any]) -> None:
        if not self.built:
            self.damping = self.add_variable((), dtype="float64", name="damping")
            self.damping.assign(tf.constant(self.initial_damping, "float64"))
            super().build(variables)

    def find_step(
        self, linear: Linearization, residuals_after: Callable[[Tensor], Tensor]
    ) -> tuple[Tensor | None, Tensor]:
        """A step that lowers the sum of squares, or None; and the residuals that it leaves."""
        loss, damping = _squares(linear.residuals), float(self.damping.numpy())
        self._iterations.assign_add(1)
        # Far below the loss, damping no longer restrains a step; far above, no step is left.
        damping = min(max(damping, 1e-9 * loss), 1e9 * loss + 1e-30)
        outcome = None, linear.residuals
        for attempt in range(ATTEMPTS):
            factor = damped_cholesky(linear.gram, tf.constant(damping, "float64"))
            step = -solve(factor, linear.gradient)
            change = linear.pull(residuals_after(PROBE * step) - linear.residuals)
            step = _accelerated(factor, linear.gram, step, change)
            residuals = residuals_after(step)
            if _squares(residuals) < loss:
                damping, outcome = damping / 3, (step, residuals)
                break
            damping *= 2.5 * 2**attempt
        self.damping.assign(tf.constant(damping, "float64"))
        return outcome

    def update_step(self, gradient: Tensor, variable: Any, learning_rate: Tensor) -> None:
        raise TypeError("LevenbergMarquardt needs residuals, not gradients: use it with a PINN.")

    def get_config(self) -> dict[str, Any]:
        return {"name": self.name, "initial_damping": self.initial_damping}


def _squares(vector: Tensor) -> float:
    return float(2 * tf.nn.l2_loss(vector))


@tf.function(
    input_signature=[tf.TensorSpec([None] * rank, "float64") for rank in (2, 2, 1, 1)],
    autograph=False,
)
def _accelerated(factor: Tensor, gram: Tensor, velocity: Tensor, change: Tensor) -> Tensor:
    curvature = 2 / PROBE * (change / PROBE - tf.linalg.matvec(gram, velocity))
    acceleration = -solve(factor, curvature)
    usable = tf.norm(acceleration) < 1.5 * tf.norm(velocity)
    return tf.where(usable, velocity + acceleration / 2, velocity)
