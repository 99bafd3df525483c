"""Split conformal prediction (Lei et al., 2018)."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from ..core.arrays import Array, Name, Points, check_level, naming
from ..distributions.draws import Draws
from .base import Model, Posterior, central_interval
from .laplace import Laplace
from .queries import Query


class Conformal(Posterior):
    """Rescales the model's intervals for one term, from readings that the fit has not seen.

    A new reading that is exchangeable with those lies in the `interval` with at least the stated
    probability, even if the equations or the noise model are wrong. It follows later fits.

    Args:
        model: a fitted `PINN`.
        term: one of its `Observed` terms.
        values: the held-out readings.
        at: their points.

    Example:
        >>> conformal = pq.posteriors.Conformal(model, "sensor", [0.62, 0.35], at=[0.25, 0.5])
        >>> conformal.interval("sensor", [0.1, 0.2], level=0.5)[0].shape
        (2,)
    """

    def __init__(self, model: Model, term: str, values: ArrayLike, at: Points) -> None:
        super().__init__(model)
        self.model, self.term, problem = model, term, self.queries.problem
        if term not in problem.terms or problem.terms[term].readings is None:
            raise ValueError(f"'{term}' is not an Observed term of the model.")
        with naming(f"Held-out readings of '{term}'"):
            self.readings = problem.readings(problem.terms[term].formula, values, at)

    def describe(self, queries: Sequence[Query], shape: tuple[int, ...] | None) -> Draws:
        """The held-out errors, of either sign, scaled to each point."""
        centre, spread, scores = self._scaled(queries, shape)
        return Draws.of(centre + np.multiply.outer(np.r_[-scores, scores], spread), 0)

    def interval(
        self, quantity: Name | Sequence[Name], points: Points | None = None, level: float = 0.95
    ) -> tuple[Array, Array]:
        count = len(self.readings.values)
        rank = math.ceil((count + 1) * check_level(level) - 1e-9)
        if rank > count:
            raise ValueError(
                f"{count} held-out readings support a level of at most {count / (count + 1):.4g}. "
                f"A level of {level} needs {math.ceil(level / (1 - level) - 1e-9)}."
            )
        centre, spread, scores = self._scaled(*self.queries.parse_all(quantity, points, False))
        return centre - scores[rank - 1] * spread, centre + scores[rank - 1] * spread

    def _scaled(self, queries: Sequence[Query], shape: tuple[int, ...] | None) -> tuple[Array, ...]:
        """The queries' centres and spreads, and the sorted scores, for the present weights."""
        held_out = self.queries.parse(self.term, self.readings.points)
        if shape is None or [query.term for query in queries] != [held_out.term]:
            raise ValueError(f"The guarantee is for single new readings of '{self.term}'.")
        own = Laplace(self.model)
        laws = own.describe(queries, shape), own.describe([held_out], held_out.shape)
        (low, high), (below, above) = (central_interval(law, 0.68) for law in laws)
        scores = np.abs(2 * self.readings.values - below - above) / (above - below)
        return (low + high) / 2, (high - low) / 2, np.sort(scores)
