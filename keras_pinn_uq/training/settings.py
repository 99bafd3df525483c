"""What one call of `fit` asks for."""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Integral

import numpy as np

from ..likelihoods import Gaussian
from ..residuals.system import Objective


@dataclass(frozen=True)
class Settings:
    tolerance: float = 1e-4
    second_order: bool = True
    batch_size: int | Mapping[str, int] | None = None
    steps_per_epoch: int = 10
    plain: bool = False  # minimise the plain sum of the terms' losses, on fixed points

    def check(self, objective: Objective) -> None:
        if not 0 < self.tolerance < np.inf:
            raise ValueError(f"`tolerance` must be a positive number. Received: {self.tolerance}")
        if not isinstance(self.steps_per_epoch, Integral) or self.steps_per_epoch < 1:
            raise ValueError(
                f"`steps_per_epoch` must be positive. Received: {self.steps_per_epoch}"
            )
        for term, noise in zip(objective.terms, objective.noises, strict=True):
            likelihood = noise.likelihood
            if likelihood.objective and self.second_order:
                raise ValueError(
                    f"Term '{term.name}': the objective '{likelihood.objective}' is a recipe for "
                    "a first-order optimizer. Use model.compile(optimizer='adam'), or drop it."
                )
            bare = (
                isinstance(likelihood, Gaussian) and likelihood.known_scale is noise.network is None
            )
            if self.plain and not (likelihood.objective or bare):
                raise ValueError(
                    f"Term '{term.name}': beside a published objective, its likelihood must be a "
                    "published one or SquaredError()."
                )
        sizes = self.batch_size
        names = [objective.terms[index].name for index in objective.equations]
        if isinstance(sizes, Mapping) and not set(sizes) <= set(names):
            raise ValueError(f"`batch_size` names {list(sizes)}, but the equations are {names}.")
        for size in sizes.values() if isinstance(sizes, Mapping) else [sizes]:
            if size is not None and (not isinstance(size, Integral) or size < 1):
                raise ValueError(f"`batch_size` must be a positive integer. Received: {size!r}")

    @property
    def may_add_points(self) -> bool:
        return self.second_order and self.batch_size is None

    @property
    def patience(self) -> int:
        """Reviews within which the loss must halve."""
        return 4 if self.second_order else 6
