"""What every posterior offers."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Protocol, runtime_checkable

import numpy as np
from tensorflow_probability import distributions as tfd

from ..core.arrays import Name, Points, Tensor, check_level
from ..core.graphs import as_written
from ..training.result import Result
from .queries import Queries, Query, is_traced


class Fit(Protocol):
    queries: Queries

    def result(self) -> Result:
        """For the present weights and readings."""


@runtime_checkable
class Model(Protocol):
    """What a posterior needs of a `PINN`."""

    @property
    def engine(self) -> Fit: ...


class Posterior(ABC):
    """Answers queries with distributions. A new kind implements `describe`.

    Args:
        model: a fitted `PINN`. The posterior describes it as it is now, and never changes it.

    Attributes:
        result: the fit, with its assessment and its Laplace approximation.
        queries: evaluates parsed queries, and their Jacobians, at any state.

    Example:
        >>> issubclass(pq.posteriors.HMC, pq.posteriors.Posterior)
        True
    """

    traceable = False  # whether `describe` is all in TensorFlow's operations

    def __init__(self, model: Model) -> None:
        if not isinstance(model, Model):
            raise TypeError(f"Expected a fitted PINN. Received: {model!r}")
        self.queries, self.result = model.engine.queries, model.engine.result()

    @abstractmethod
    def describe(self, queries: Sequence[Query], shape: tuple[int, ...] | None) -> tfd.Distribution:
        """The law of the queries' values: of batch shape `shape`, or joint if that is None."""

    @as_written
    def distribution(
        self, quantity: Name | Sequence[Name], points: Points | None = None, joint: bool = False
    ) -> tfd.Distribution:
        """As `PINN.distribution`."""
        if is_traced(points) and not self.traceable:
            raise TypeError(
                f"{type(self).__name__} gives no gradients in the points and cannot be traced. "
                "Give arrays, outside any tf.function; or ask the model itself."
            )
        return self.describe(*self.queries.parse_all(quantity, points, joint))

    def interval(
        self, quantity: Name | Sequence[Name], points: Points | None = None, level: float = 0.95
    ) -> tuple[Tensor, Tensor]:
        """As `PINN.interval`."""
        return central_interval(self.distribution(quantity, points), level, is_traced(points))


def central_interval(
    law: tfd.Distribution, level: float, traced: bool = False
) -> tuple[Tensor, Tensor]:
    check_level(level)
    # One call each: a list of two probabilities would broadcast against the batch.
    low, high = (law.quantile(np.float64(0.5 + side * level / 2)) for side in (-1, 1))
    return (low, high) if traced else (np.asarray(low), np.asarray(high))
