"""What the helpers use of a `PhysicsModel`, whose module imports them."""

from collections.abc import Callable
from typing import Protocol

import keras

from ...core.arrays import Config, Tensor
from ...domains import Domain


class Host(Protocol):
    network: keras.Layer
    domain: Domain
    fields: tuple[str, ...]
    width: int
    precision: str
    seed: int
    loss: keras.Loss | None
    variables: list[keras.Variable]
    requested: Callable[[], Config]

    def __call__(self, inputs: Tensor) -> Tensor: ...
    def parameters(self) -> dict[str, float]: ...
    def parameter_tensors(self) -> dict[str, Tensor]: ...
