"""Where training stands: as a value, and in Keras variables, which are saved and restored."""

from dataclasses import astuple, dataclass, fields, replace

import keras
import numpy as np
import tensorflow as tf

from ..core.arrays import Array, Config
from ..estimation import Discretization
from ..residuals import State
from .policy import HISTORY, Status, Verdict

STATUS = 32  # entries, which leaves room for more


@dataclass(frozen=True)
class Iterate:
    """All that changes during a fit, but for the optimizer's own state."""

    state: State
    status: Status
    losses: tuple[float, ...]  # of the reviews since the last change, latest first
    step: Array  # the outer step, over the whole vector

    def with_status(self, **changes: float) -> Iterate:
        return replace(self, status=replace(self.status, **changes))  # type: ignore[arg-type]

    def resampled(self, discrete: Discretization) -> Iterate:
        """With this epoch's subset of a large network's weights."""
        rng = discrete.rng(2, self.status.epoch)
        return replace(self, state=self.state.layout.state(rng, self.state.vector))

    def for_new_readings(self) -> Iterate:
        """Without what was concluded from the former ones."""
        old = self.status
        status = Status(
            old.epoch, 0, min(old.verdict, Verdict.UNFINISHED), 0, old.tolerance, old.doublings
        )
        status = replace(
            status, anchored=old.anchored, warm_ups=old.warm_ups, target_loss=old.target_loss
        )
        status = replace(
            status, local_tolerance=old.local_tolerance, failure=old.failure, reached=old.reached
        )
        return Iterate(self.state, status, (), 0 * self.step)


@keras.saving.register_keras_serializable("keras_pinn_uq")
class Progress(keras.Layer):
    def __init__(self, size: int, name: str | None = None) -> None:
        super().__init__(dtype="float64", name=name)
        self.size = size
        self.numbers, self.history, self.step = (
            self.add_weight(name=name, shape=(count,), initializer="zeros", trainable=False)
            for name, count in (("status", STATUS), ("history", HISTORY), ("step", size))
        )
        self.built = True

    def status(self) -> Status:
        pairs = zip(fields(Status), self.numbers.numpy().tolist(), strict=False)
        return Status(*(field.type(number) for field, number in pairs))  # type: ignore[operator]

    def load(self, state: State) -> Iterate:
        status = self.status()
        losses = tuple(self.history.numpy()[: status.reviews].tolist())
        return Iterate(state, status, losses, self.step.numpy()[: state.layout.size])

    def store(self, iterate: Iterate) -> None:
        """And write its weights to the networks."""
        iterate.state.layout.write(iterate.state.vector)
        status = astuple(replace(iterate.status, reviews=len(iterate.losses)))
        stored = {"numbers": status, "history": iterate.losses, "step": iterate.step}
        for name, values in stored.items():
            variable, array = getattr(self, name), np.array(values, float)
            variable.assign(tf.constant(np.pad(array, (0, variable.shape[0] - len(array)))))

    def get_config(self) -> Config:
        return {"name": self.name, "size": self.size}
