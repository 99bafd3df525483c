"""Split conformal prediction (Lei et al., 2018)."""

import math
from typing import Any

import numpy as np

from ..core.arrays import Array, check_level, naming
from ..expressions import name_of
from ..models.pinn import PINN


class Conformal:
    """Rescales the model's intervals for one term, from readings that the fit has not seen.

    A new reading that is exchangeable with those lies in the interval with at least the stated
    probability, even if the equations or the noise model are wrong.
    """

    def __init__(self, model: PINN, term: str, values: Any, at: Any) -> None:
        problem = model.problem
        if term not in problem.terms or problem.terms[term].readings is None:
            raise ValueError(f"'{term}' is not an Observed term of the model.")
        self.model, self.term = model, term
        with naming(f"Held-out readings of '{term}'"):
            self.readings = problem.readings(problem.terms[term].formula, values, at)

    def interval(
        self, quantity: Any, points: Any = None, level: float = 0.95
    ) -> tuple[Array, Array]:
        check_level(level)
        if not isinstance(quantity, str) or name_of(quantity) != self.term:
            raise ValueError(f"The guarantee is for new readings of '{self.term}', not {quantity}.")
        count = len(self.readings.values)
        rank = math.ceil((count + 1) * level - 1e-9)
        if rank > count:
            raise ValueError(
                f"{count} held-out readings support a level of at most {count / (count + 1):.4g}. "
                f"A level of {level} needs {math.ceil(level / (1 - level) - 1e-9)}."
            )
        # Scored now, so that the scores always describe the model's present weights.
        centre, spread = self._centre_and_spread(self.readings.points)
        multiple = np.sort(np.abs(self.readings.values - centre) / spread)[rank - 1]
        centre, spread = self._centre_and_spread(points)
        return centre - multiple * spread, centre + multiple * spread

    def _centre_and_spread(self, points: Any) -> tuple[Array, Array]:
        low, high = self.model.interval(self.term, points, 0.68)
        return (low + high) / 2, (high - low) / 2
