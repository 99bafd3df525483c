"""Where training stands, kept in Keras variables so that it is saved and restored with them."""

import enum
from dataclasses import dataclass, fields
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from ..core.arrays import Array

HISTORY = 24
WINDOWS = (0.06, 0.12, 0.2, 0.3, 0.4, 0.5, 0.62, 0.74, 0.87, 1)  # of the time axis, when marching
STATUS = 32  # room for more entries: saved files fix the order, so add new ones last


class Verdict(enum.IntEnum):
    UNTRAINED = 0
    UNFINISHED = 1
    TOLERANCE_MET = 2
    NOISE_LIMITED = 3
    STALLED = 4
    CONFLICT = 5
    UNDETERMINED = 6
    NOT_FINITE = 7

    @property
    def converged(self) -> bool:
        return self in (Verdict.TOLERANCE_MET, Verdict.NOISE_LIMITED)


@dataclass
class Status:
    epoch: float = 0  # epochs over all fits; with the seed, it keys every random draw
    steps: float = 0  # since the last review
    verdict: float = Verdict.UNTRAINED
    checksum: float = 0  # of the weights that the verdict is about
    tolerance: float = 0
    doublings: float = 0  # of the number of points
    reviews: float = 0  # entries of the loss history
    due: float = 0  # whether the stored step has yet to be taken
    anchored: float = 0  # whether the stored step is followed by anchors, not by a jump
    halvings: float = 0  # of the outer step, after it has turned back on itself
    outer_steps: float = 0
    resizes: float = 0
    reweightings: float = 0  # changes of the noise networks
    stage: float = 0  # of marching in time: 0 before it, and past the last once it is over
    warmed: float = 0  # review intervals spent warming up
    enough: float = 0  # a training loss below which the rest of an epoch would be wasted
    # Points held over several epochs are drawn again from the weights in the stored step.
    held_steps: float = 0  # taken on those points
    held_epoch: float = 0  # at which they were drawn
    held_size: float = 0  # of that vector; 0 if no points are held
    loss: float = 0  # on fresh points, when the verdict was reached

    @property
    def marching(self) -> bool:
        return 0 < self.stage <= len(WINDOWS)


@keras.saving.register_keras_serializable("keras_pinn_uq")
class Progress(keras.Layer):
    def __init__(self, size: int, **kwargs: Any) -> None:
        super().__init__(dtype="float64", **kwargs)
        self.size = size
        self.numbers, self.history, self.step = (
            self.add_weight(name=name, shape=(count,), initializer="zeros", trainable=False)
            for name, count in (
                ("status", STATUS),
                ("history", HISTORY),
                ("step", size),
            )
        )
        self.built = True

    def read(self) -> Status:
        return Status(*self.numbers.numpy()[: len(fields(Status))].tolist())

    def write(self, status: Status) -> None:
        store(self.numbers, np.array(list(vars(status).values()), float))

    def get_config(self) -> dict[str, Any]:
        return {"name": self.name, "size": self.size}


def store(variable: Any, values: Array) -> None:
    """Assign to the start of a float64 vector, and zero the rest."""
    variable.assign(tf.constant(np.pad(values, (0, variable.shape[0] - len(values))), "float64"))


def checksum(vector: Any) -> float:
    values = np.asarray(vector)
    return float(np.sum(values * np.cos(np.arange(len(values)))))
