"""What the solver needs of whatever represents a field."""

from collections.abc import Hashable
from typing import Protocol

import numpy as np

from ..core.arrays import Array, Tensor
from .channels import Channel


class Jets(Protocol):
    """Values and derivatives at some points, as `(channels, columns, points)`."""

    @property
    def jets(self) -> Tensor: ...

    def gradients(self, cotangent: Tensor, chosen: Tensor | None = None) -> list[Tensor]:
        """The Jacobian of sum(cotangent * jets) at each point, in bands of `(weights, points)`."""


class Representation(Protocol):
    """A function of a weight vector. Only `read` and `write` touch the Keras layer behind it.

    One that the user gave is fixed. An `adaptive` one is ours to refine and rescale.
    """

    dtype: str
    size: int  # of the weight vector
    variable_sizes: list[int]  # of its pieces
    units: int  # numbers held for each point and channel
    signature: Hashable  # equal if one traced graph serves both
    adaptive: bool = False
    coarsest: bool = False  # whether it is adaptive, and has yet to be refined
    refinable: bool = False
    eager_calls: int = 0  # so many cost less than tracing, and may be all that there are
    located: bool = False  # whether the unit coordinates follow its other inputs
    resizable: bool = False  # whether its weights end the vector, apart from its `size` directions

    def read(self) -> Tensor: ...

    def write(self, weights: Tensor) -> None: ...

    def forward(
        self, weights: Tensor, inputs: Tensor, channels: tuple[Channel, ...], compiled: bool
    ) -> Jets:
        """`inputs` are the jets of its inputs."""

    def refined(
        self, weights: Array, rng: np.random.Generator, sharp: bool
    ) -> tuple[Representation, Array]:
        """The same function in a larger space; `sharp` if what is missing is very fine."""
        return self, weights

    def rescaled(self, weights: Array, factors: Array) -> Array:
        """The weights with which each column is divided by its factor. For an adaptive one."""
        raise TypeError("A fixed representation cannot be rescaled.")
