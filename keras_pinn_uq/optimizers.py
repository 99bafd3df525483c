"""Second-order training."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import keras
import tensorflow as tf

from .core.arrays import Config, Tensor
from .core.curvature import Linearization
from .core.graphs import any_size

ATTEMPTS = 8  # dampings tried in one step
CORRECTIONS = 10  # trial steps at one damping
MEMORY = 5  # of them that are mixed into the next
DECAY = 0.007
FIRST_DAMPING = 1e-3


@keras.saving.register_keras_serializable("keras_pinn_uq")
class LevenbergMarquardt(keras.optimizers.Optimizer):
    """Damped Gauss-Newton steps, corrected until they follow the valley's curve.

    With J held fixed, a step s is improved by s - (J^T J + damping I)^-1 (J^T r(s) + damping s).
    From zero that gives the usual step, and then its geodesic acceleration (Transtrum and Sethna,
    2012). Each further round, sped up by Anderson mixing, costs a fraction of a new Jacobian and
    allows far less damping. It needs residuals, so it trains a `PINN` only.

    Args:
        initial_damping: that of the first step; later ones adapt it.

    Example:
        >>> pq.PINN(problem).compile(pq.optimizers.LevenbergMarquardt(initial_damping=1e-2))
    """

    def __init__(self, initial_damping: float = FIRST_DAMPING, name: str | None = None) -> None:
        if not initial_damping > 0:
            raise ValueError(f"`initial_damping` must be positive. Received: {initial_damping}")
        super().__init__(learning_rate=1.0, name=name or "levenberg_marquardt")
        self.initial_damping = float(initial_damping)

    def build(self, variables: Sequence[keras.Variable]) -> None:
        if not self.built:
            self.damping = self.add_variable((), dtype="float64", name="damping")
            self.damping.assign(tf.constant(self.initial_damping, "float64"))
            super().build(variables)

    def find_step(
        self,
        linear: Linearization,
        residuals_after: Callable[[Tensor], Tensor],
        weights: Tensor,
    ) -> tuple[Tensor | None, Tensor]:
        """A step that lowers the sum of squares, or None; and the residuals that it leaves.

        In the directions that the residuals hardly feel, it shrinks the `weights` a little. Over
        many fits they would otherwise grow without end, and make the network rough.
        """
        self.build([])
        loss, damping = _squares(linear.residuals), float(self.damping.numpy())
        self._iterations.assign_add(1)
        # Far below the loss, damping no longer restrains a step; far above, no step is left.
        damping = min(max(damping, 1e-9 * loss), 1e9 * loss + 1e-30)
        decay = min(DECAY, math.sqrt(0.02 * loss / (damping * _squares(weights) + 1e-300)))
        outcome = None, linear.residuals
        for attempt in range(ATTEMPTS):
            centre = weights * (0.0 if attempt else -decay)
            best = _best_step(linear, damping, centre, loss, residuals_after)
            if best.gain > 0:
                outcome = best.step, best.residuals
                if best.gain > 0.6:
                    damping /= 3 if best.rounds <= 4 else 2
                elif best.gain < 0.3:
                    damping *= 2
                break
            damping *= 3 * 2**attempt
        self.damping.assign(tf.constant(damping, "float64"))
        return outcome

    def pass_step(self) -> None:
        """Count a step that was not needed."""
        self._iterations.assign_add(1)

    def update_step(
        self, gradient: Tensor, variable: keras.Variable, learning_rate: Tensor
    ) -> None:
        raise TypeError("LevenbergMarquardt needs residuals, not gradients: use it with a PINN.")

    def get_config(self) -> Config:
        return {"name": self.name, "initial_damping": self.initial_damping}


class _Trial(NamedTuple):
    gain: float  # the fall of the loss, over the fall that the linear model foresees
    rounds: int
    step: Tensor
    residuals: Tensor


def _best_step(
    linear: Linearization,
    damping: float,
    centre: Tensor,
    loss: float,
    residuals_after: Callable[[Tensor], Tensor],
) -> _Trial:
    factor, right = linear.factor(damping), damping * centre - linear.gradient
    step = factor.solve(right)
    foreseen, length = _foreseen(step, right, tf.constant(damping, "float64"), centre)
    foreseen = max(float(foreseen), 1e-300)
    best, before = _Trial(0.0, 0, None, None), math.inf
    steps = changes = tf.zeros([0, linear.count], "float64")
    for done in range(1, CORRECTIONS + 1):
        residuals = residuals_after(step)
        left = _squares(residuals)
        if (gain := (loss - left) / foreseen) > best.gain:
            best = _Trial(gain, done, step, residuals)
        if gain > 0.8 or not left < 3 * before or done == CORRECTIONS:
            break
        before, change = (
            left,
            factor.solve(damping * (centre - step) - linear.transposed(residuals)),
        )
        step, steps, changes, size = _mixed(step, change, steps, changes)
        if done == 1 and float(size) > 0.7 * float(length):  # it bends too much to follow
            break
    return best._replace(rounds=done)


def _squares(vector: Tensor) -> float:
    return 2 * float(tf.nn.l2_loss(vector))


@any_size(1, 1, 0, 1)
def _foreseen(step: Tensor, right: Tensor, damping: Tensor, centre: Tensor) -> tuple[Tensor, ...]:
    """The fall of the loss if the residuals were linear, and the step's length."""
    return tf.reduce_sum(step * (damping * (step - 2 * centre) + right)), tf.norm(step)


@any_size(1, 1, 2, 2)
def _mixed(step: Tensor, change: Tensor, steps: Tensor, changes: Tensor) -> tuple[Tensor, ...]:
    """The next step, the latest corrected steps and their corrections, and this one's length."""
    steps = tf.concat([steps[1 - MEMORY :], [step + change]], 0)
    changes = tf.concat([changes[1 - MEMORY :], [change]], 0)
    # The mixture, with shares that sum to 1, whose corrections come nearest to cancelling.
    products = tf.matmul(changes, changes, transpose_b=True)
    squares = tf.linalg.diag_part(products)
    products = tf.linalg.set_diag(products, (1 + 1e-10) * squares + 1e-300)
    shares = tf.linalg.cholesky_solve(tf.linalg.cholesky(products), tf.ones_like(squares)[:, None])
    return tf.reduce_sum(shares * steps, 0) / tf.reduce_sum(shares), steps, changes, tf.norm(change)
