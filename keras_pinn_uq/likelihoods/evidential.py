"""PINN-DER (Yip, de Conto and Easwaran, 2025)."""

import keras
import tensorflow as tf

from ..core.arrays import Coefficient, Config, Tensor, as_coefficient, coefficient_as, value_of
from ..layers.sigma import SigmaNetwork
from ..losses import evidential_terms
from .base import check_objective
from .student_t import StudentT


@keras.saving.register_keras_serializable("keras_pinn_uq")
class Evidential(StudentT):
    """A normal-inverse-gamma law for the term at each point; see `PINN.evidence`.

    By default the solution is found by least squares, and the law is then fitted to what is
    left: alpha and beta to the residuals, and nu, which no likelihood identifies (Meinert et al.,
    2023), to the posterior.

    Args:
        objective: for a network that ends in `layers.NormalInverseGamma`, "published" minimises
            mean(NLL + coefficient * REG) as the paper prints it, which can collapse to u = 0;
            "squared" minimises mean(NLL^2) + coefficient * mean(REG^2), as its authors' code does.
        coefficient: that of the regulariser, REG.
        weight: multiplies either objective.
        independent: as for `Gaussian`.

    Example:
        >>> as_in_the_paper = pq.likelihoods.Evidential("published", coefficient=0.01)
    """

    def __init__(
        self,
        objective: str | None = None,
        coefficient: Coefficient = 1e-4,
        weight: Coefficient = 1.0,
        independent: bool = False,
    ) -> None:
        self.objective = check_objective(objective, "published", "squared")
        self.coefficient = as_coefficient(coefficient, "`coefficient`")
        self.weight = as_coefficient(weight, "`weight`")
        super().__init__(None, None if objective else SigmaNetwork(), independent)
        self.tails = () if objective else self.tails

    def loss(self, misfit: Tensor, law: Tensor) -> Tensor:
        centred = tf.concat([tf.zeros_like(law[:, :1]), law[:, 1:]], 1)
        nll, regulariser = evidential_terms(misfit[:, None], centred)
        if self.objective == "squared":
            nll, regulariser = tf.square(nll), tf.square(regulariser)
        penalty = coefficient_as(self.coefficient, nll.dtype) * regulariser
        return coefficient_as(self.weight, nll.dtype) * tf.reduce_mean(nll + penalty)

    def get_config(self) -> Config:
        numbers = {name: value_of(getattr(self, name)) for name in ("coefficient", "weight")}
        return numbers | {"objective": self.objective, "independent": self.independent}
