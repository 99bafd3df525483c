"""The papers' objectives: a `PhysicsModel`'s step, on a plain sum of a problem's terms."""

from collections.abc import Callable
from typing import Any

import keras

from ..core.arrays import Tensor
from ..core.stepping import Logs
from ..domains import Box
from ..residuals.evaluator import Block
from ..residuals.state import Layout
from ..residuals.system import Objective
from ..training.first_order import replica_losses
from .physics import PhysicsModel


class Recipe(PhysicsModel):
    """It shares the layers and the optimizer of a `PINN`, and has no batches of its own."""

    def __init__(self, objective: Objective, model: keras.Model) -> None:
        trial = objective.trial
        with model.distribute_strategy.scope():
            super().__init__(keras.layers.Identity(), Box({"x": (0, 1)}), {}, ["_"], seed=0)
        self.objective, self.precision = objective, "float64"
        self.shared = [part.network for part in trial.parts]
        self.shared += [noise.network for noise in objective.noises if noise.network is not None]
        self.owner: Callable[[], keras.Model] = lambda: model  # untracked

    @property
    def trainable_variables(self) -> list[keras.Variable]:
        trial = self.objective.trial
        return super().trainable_variables + (trial.scalars[:1] if trial.parameters else [])

    def step(self, layout: Layout, block: Block) -> Logs:
        self.optimizer = self.owner().optimizer
        self.rows = lambda: (layout, block)
        return self.train_step(None)

    def residual_losses(self, training: bool = False) -> dict[str, Tensor]:
        objective, replicas = self.objective, self.distribute_strategy.num_replicas_in_sync

        def mean_loss(index: int, rows: Tensor, points: Tensor) -> Tensor:
            return objective.noises[index].loss(rows, points)

        layout, block = self.rows()
        options = self.trainable_variables, self.owner().jit_compile, mean_loss
        parts = replica_losses(objective, layout, block, *options)
        losses = {objective.terms[index].name: replicas * part for index, part in parts.items()}
        self.latest = lambda: losses
        return losses

    def log(self, loss: Tensor, *batch: Any) -> Logs:
        """Those of the last step, by which the papers keep their best weights."""
        total = loss * self.distribute_strategy.num_replicas_in_sync
        return {"loss": total} | {f"{name}_loss": value for name, value in self.latest().items()}
