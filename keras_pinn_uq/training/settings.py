"""What one call of `fit` asks for."""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Integral

import numpy as np

from ..residuals.system import System

TOLERANCE = 1e-4
EPOCHS = 500  # the default cap


@dataclass(frozen=True)
class Settings:
    tolerance: float = TOLERANCE
    second_order: bool = True
    batch_size: int | Mapping[str, int] | None = None
    steps_per_epoch: int = 10

    def check(self, system: System) -> None:
        if not 0 < self.tolerance < np.inf:
            raise ValueError(f"`tolerance` must be a positive number. Received: {self.tolerance}")
        if not isinstance(self.steps_per_epoch, Integral) or self.steps_per_epoch < 1:
            raise ValueError(
                f"`steps_per_epoch` must be positive. Received: {self.steps_per_epoch}"
            )
        sizes, names = self.batch_size, [system.terms[index].name for index in system.equations]
        if isinstance(sizes, Mapping) and not set(sizes) <= set(names):
            raise ValueError(f"`batch_size` names {list(sizes)}, but the equations are {names}.")
        for size in sizes.values() if isinstance(sizes, Mapping) else [sizes]:
            if size is not None and (not isinstance(size, Integral) or size < 1):
                raise ValueError(f"`batch_size` must be a positive integer. Received: {size!r}")
