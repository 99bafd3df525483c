"""What posteriors made of refitted copies of a model share."""

import contextlib
import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ..core.arrays import Array
from ..estimation.laplace import numerical_factor
from ..models.pinn import PINN
from ..residuals import State
from .queries import Query, central_interval, is_traced


class Refitted(ABC):
    """Describes the model as it was when this was made."""

    members: list[State]

    def __init__(self, model: PINN) -> None:
        if not isinstance(model, PINN):
            raise TypeError(f"Expected a fitted PINN. Received: {model!r}")
        self.model, self.engine, self.queries = model, model.engine, model.engine.queries
        self.found, self.posterior = self.engine.assessment(), self.engine.posterior()
        # The part of the band that refitting cannot show: numerical error and free constants.
        factor, _ = numerical_factor(self.engine.objective, self.found)
        self.remainder = dataclasses.replace(self.posterior, factor=factor, noisy=0)

    def distribution(self, quantity: Any, points: Any = None, joint: bool = False) -> Any:
        """As `PINN.distribution`."""
        if is_traced(points):
            raise TypeError(
                f"{type(self).__name__} gives no gradients in the points and cannot be traced. "
                "Give arrays, outside any tf.function; or ask the model itself."
            )
        return self._distribution(*self.queries.parse_all(quantity, points, joint))

    def interval(
        self, quantity: Any, points: Any = None, level: float = 0.95
    ) -> tuple[Array, Array]:
        """As `PINN.interval`."""
        return central_interval(self.distribution(quantity, points), level)

    @abstractmethod
    def _distribution(self, queries: Sequence[Query], shape: tuple[int, ...] | None) -> Any:
        """`shape` is None for a joint distribution."""

    def _member_values(self, queries: Sequence[Query]) -> Array:
        """`(members, N)`."""
        values = self.queries.values
        return np.array([np.hstack([values(q, m).ravel() for q in queries]) for m in self.members])

    @contextlib.contextmanager
    def _borrowed(self) -> Iterator[None]:
        """Train the model itself, so that nothing is compiled again, and then put it back."""
        model, engine = self.model, self.engine
        variables = [*model.variables, *model.optimizer.variables]
        values = [variable.value.read_value() for variable in variables]
        terms, stored = list(engine.problem.terms.values()), engine.stored
        history = getattr(model, "history", None)
        try:
            yield
        finally:
            for variable, value in zip(variables, values, strict=True):
                variable.assign(value)
            for term in terms:
                engine.replace_term(term)
            engine.stored, model.history = stored, history
            engine.objective.prior_shifts[:] = 0
