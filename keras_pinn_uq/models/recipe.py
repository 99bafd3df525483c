"""The papers' objectives: a `PhysicsModel`'s step, on a plain sum of a problem's terms."""

import functools
from collections.abc import Callable

import keras

from ..core import chunks
from ..core.arrays import Tensor
from ..core.stepping import Logs
from ..domains import Box
from ..estimation import Discretization
from ..likelihoods import Gaussian, SquaredError
from ..problem import Problem
from ..residuals import Rows
from ..residuals.evaluator import Block
from ..residuals.state import Layout
from ..training import epochs
from ..training.first_order import replica_losses
from ..training.policy import Verdict
from ..training.progress import Iterate
from .loop import Loop
from .physics import PhysicsModel

SIDE_POINTS = 128


def is_recipe(problem: Problem) -> bool:
    """Whether a first-order optimizer minimises the plain sum of its terms' losses."""
    given = [term.likelihood for term in problem.terms.values()]
    published = any(getattr(each, "objective", None) for each in given)
    return published or all(isinstance(each, SquaredError) for each in given)


def check_objectives(discrete: Discretization, second_order: bool) -> None:
    for term, noise in zip(discrete.system.terms, discrete.noises, strict=True):
        likelihood = noise.likelihood
        if likelihood.objective and second_order:
            raise ValueError(
                f"Term '{term.name}': the objective '{likelihood.objective}' is a recipe for "
                "a first-order optimizer. Use model.compile(optimizer='adam'), or drop it."
            )
        bare = isinstance(likelihood, Gaussian) and likelihood.known_scale is noise.network is None
        if not (second_order or likelihood.objective or bare):
            raise ValueError(
                f"Term '{term.name}': beside a published objective, its likelihood must be a "
                "published one or SquaredError()."
            )


class RecipeLoop(Loop):
    """Fixed points, no scaling, and no review."""

    def on_train_begin(self, logs: object = None) -> None:
        for noise in self.discrete.noises:
            if noise.network is not None:
                noise.network.gate.follow(self.model.optimizer)

    def begin(self, iterate: Iterate) -> tuple[Iterate, dict[int, Rows]]:
        system, rng = self.system, self.discrete.rng(8)
        counts = dict.fromkeys(system.side, SIDE_POINTS)
        counts |= epochs.point_counts(self.discrete, iterate.state, self.settings, 0)
        rows = {index: Rows(system.regions[index].sample(n, rng)) for index, n in counts.items()}
        status = {"epoch": iterate.status.epoch + 1, "verdict": Verdict.UNFINISHED}
        return iterate.with_status(**status), rows | system.reading_rows()

    def division(self, layout: Layout, rows: int) -> chunks.Division:
        if any(noise.likelihood.objective for noise in self.discrete.noises):
            return chunks.Division()  # their means would count the padding
        return super().division(layout, rows)

    def runner(self, iterate: Iterate) -> Callable[[int], Logs]:
        _ = self.recipe  # its variables are made outside any graph
        return super().runner(iterate)

    @functools.cached_property
    def recipe(self) -> _Recipe:
        with self.model.distribute_strategy.scope():
            return _Recipe(self.discrete, self.model.optimizer)

    def first_order_step(self, layout: Layout, block: Block, division: chunks.Division) -> Logs:
        recipe, losses = self.recipe, dict[int, Tensor]()

        def residual_losses(training: bool) -> dict[str, Tensor]:
            variables, noises = recipe.trainable_variables, self.discrete.noises
            means = [noise.loss for noise in noises]
            losses.update(
                replica_losses(self.system, self.model, layout, block, division, variables, means)
            )
            return {str(index): loss for index, loss in losses.items()}

        recipe.residual_losses = residual_losses  # type: ignore[method-assign,assignment]
        total = recipe.train_step(None)
        return self.named(losses, list(losses)) | total

    def end(self, logs: dict[str, float]) -> None:
        pass


class _Recipe(PhysicsModel):
    """It shares the layers and the optimizer of a `PINN`, and has no batches of its own."""

    def __init__(self, discrete: Discretization, optimizer: keras.Optimizer) -> None:
        super().__init__(keras.layers.Identity(), Box({"x": (0, 1)}), {}, seed=0)
        self.trial, self.optimizer, self.precision = discrete.trial, optimizer, "float64"
        self.shared = [part.network for part in self.trial.parts]
        self.shared += [noise.network for noise in discrete.noises if noise.network is not None]

    @property
    def trainable_variables(self) -> list[keras.Variable]:
        parameters = [self.trial.scalars.parameters] if self.trial.parameters else []
        return super().trainable_variables + parameters

    def log(self, loss: Tensor, *batch: Tensor) -> Logs:
        """The last step's own loss, by which the papers keep their best weights."""
        return {"loss": loss * self.distribute_strategy.num_replicas_in_sync}
