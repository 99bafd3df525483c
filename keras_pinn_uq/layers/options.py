"""The arguments of `keras.layers.Dense` that our layers pass on to theirs."""

import functools

import keras
import numpy as np

from ..core.arrays import Config, Tensor

_KINDS = {
    f"{weight}_{kind}": module
    for weight in ("kernel", "bias")
    for kind, module in (
        ("initializer", keras.initializers),
        ("regularizer", keras.regularizers),
        ("constraint", keras.constraints),
    )
}


class DenseOptions:
    """Takes those that are given out of `kwargs`."""

    def __init__(self, kwargs: dict[str, object]) -> None:
        given = {name: kwargs.pop(name, None) for name in _KINDS}
        self.given = {n: _KINDS[n].get(value) for n, value in given.items() if value is not None}

    def get_config(self) -> Config:
        return {name: _KINDS[name].serialize(value) for name, value in self.given.items()}

    def for_dense(self) -> dict[str, object]:
        """Keras cannot add a float64 layer's penalty to its float32 loss."""
        return self.given | {
            name: functools.partial(_in_floatx, value)
            for name, value in self.given.items()
            if name.endswith("regularizer")
        }

    def initializer(self, name: str, rng: np.random.Generator) -> keras.Initializer | None:
        """A copy of one with a seed from `rng`: a single instance would repeat its draws."""
        initializer = self.given.get(name)
        if isinstance(initializer, keras.Initializer) and "seed" in initializer.get_config():
            config = initializer.get_config()
            if config["seed"] is None:
                return type(initializer).from_config(config | {"seed": int(rng.integers(2**31))})
        return initializer


def _in_floatx(regularizer: keras.Regularizer, weights: Tensor) -> Tensor:
    return keras.ops.cast(regularizer(weights), keras.config.floatx())
