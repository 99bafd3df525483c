"""The types of the figures' arguments."""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Protocol

from numpy.typing import ArrayLike
from tensorflow_probability import distributions as tfd

from ..core.arrays import Array, Name, Points
from ..problem import Problem

if TYPE_CHECKING:
    import matplotlib.axes

type Axes = matplotlib.axes.Axes  # evaluated lazily, so signatures can be inspected
type Panels = Axes | Sequence[Axes] | Array | None
type Values = Mapping[Name, float] | None
type Units = Mapping[Name, str] | None
type Truth = Callable[..., ArrayLike]


class Posterior(Protocol):
    def distribution(
        self, quantity: Name | list[str], points: Points | None = None, joint: bool = False
    ) -> tfd.Distribution: ...


class Fitted(Posterior, Protocol):
    """What the figures use of a `PINN`."""

    problem: Problem

    def predict(self, x: Points) -> Mapping[str, Array]: ...
    def interval(self, quantity: Name, points: Points, level: float) -> tuple[Array, Array]: ...
    def uncertainty(self, quantity: Name, points: Points) -> tuple[Array, Array]: ...
    def evidence(self, term: str, points: Points) -> tfd.Distribution: ...
