"""Normal noise."""

import keras
import tensorflow as tf

from ..core.arrays import Config, Tensor
from ..losses import GaussianNLL
from .base import Likelihood, Scale, check_objective, tfd


@keras.saving.register_keras_serializable("keras_pinn_uq")
class Gaussian(Likelihood):
    """Normal noise.

    Args:
        scale: its standard deviation: a number, one per reading, a `layers.SigmaNetwork` to learn
            it as a function of the coordinates, or None to learn one number.
        independent: True turns off the search for correlation along each sensor's readings.
        objective: "published" minimises UQ-PINN's mean negative log-likelihood as it stands.

    Example:
        >>> known = pq.likelihoods.Gaussian(0.05)
        >>> varying = pq.likelihoods.Gaussian(pq.layers.SigmaNetwork())
    """

    def __init__(
        self, scale: Scale = None, independent: bool = False, objective: str | None = None
    ) -> None:
        self._set_scale(scale)
        self.independent = bool(independent)
        self.objective = check_objective(objective, "published")
        if objective and self.known_scale is not None:
            raise ValueError("The published objective learns the scale, so it cannot be known.")

    def predictive(self, mean: Tensor, scale: Tensor, tail: float) -> tfd.Distribution:
        return tfd.Normal(mean, scale)

    def loss(self, misfit: Tensor, law: Tensor) -> Tensor:
        predictions = tf.stack([misfit, law], -1)
        return GaussianNLL(dtype="float64")(tf.zeros_like(misfit), predictions)

    def get_config(self) -> Config:
        return super().get_config() | {"objective": self.objective}


@keras.saving.register_keras_serializable("keras_pinn_uq")
class SquaredError(Gaussian):
    """A plain PINN's loss: the mean square, in the term's own units.

    When every term has it, a first-order optimizer minimises their plain sum. Otherwise it is
    least squares within the default method: independent normal noise of one learned scale.

    Example:
        >>> x = sp.Symbol("x")
        >>> u = sp.Function("u")(x)
        >>> term = pq.Equation(u.diff(x), -u, likelihood=pq.likelihoods.SquaredError())
    """

    def __init__(self) -> None:
        super().__init__(independent=True)

    def get_config(self) -> Config:
        return {}
