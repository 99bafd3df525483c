"""The Keras model."""

import copy
import functools
import os
import random
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import keras
import numpy as np
import pandas as pd
import tensorflow as tf

from ..core import memory, replicas
from ..core.arrays import Array, Tensor, naming
from ..core.datasets import as_arrays
from ..core.private import BuiltModel, force_jit_compile
from ..core.stepping import endless_dataset, minimise_monitored, watches_batches
from ..exceptions import ConvergenceWarning
from ..optimizers import LevenbergMarquardt
from ..posteriors.queries import Uncertainty, central_interval, is_traced
from ..problem import Problem
from ..problem.points import columns_of
from ..residuals.networks import choose_networks, narrow_layers
from ..results import suggest as design
from ..results.report import Report
from ..saving import archive, serving
from ..saving.atomic import replacing
from ..training.progress import Verdict, store
from ..training.settings import Settings
from .engine import Engine, one_blas_thread
from .ignored import refuse_ignored
from .progress_line import ProgressLine

EPOCHS = 500


@keras.saving.register_keras_serializable("keras_pinn_uq")
class PINN(BuiltModel):
    """Solves a `Problem`, and says how wrong the answer may be.

    Args:
        problem: the equations, readings and unknowns.
        network: `layers.MLP([...])`, any Keras model, or a mapping from field to either. It
            receives `(N, d)` coordinates in [-1, 1] and returns a column per field. By default,
            a small MLP that widens when it needs to.
        seed: fixes the initial weights and every point drawn.
        scale: False leaves the network's inputs and outputs in physical units.
    """

    steps_per_execution: int

    def __init__(
        self,
        problem: Problem | archive.Saved,
        network: Any = None,
        seed: int | None = None,
        scale: bool = True,
        name: str | None = None,
    ) -> None:
        super().__init__(dtype="float64", name=name)
        saved = problem if isinstance(problem, archive.Saved) else None
        problem = saved.problem if saved else problem
        if not isinstance(problem, Problem):
            raise TypeError(f"Expected a Problem. Received: {problem!r}")
        with replicas.sharing(self.distribute_strategy):
            self.seed = int(replicas.gathered(random.getrandbits(31))[0] if seed is None else seed)
        self.scale = bool(scale)
        self.problem = copy.copy(problem)  # `update` must not reach other models of the problem
        self.problem.terms = dict(problem.terms)
        networks = saved.networks if saved else choose_networks(self.problem, network, self.seed)
        self.networks = list(networks.values())
        self.engine = engine = Engine(
            self.problem, networks, self.scale, self.seed, saved.plan if saved else None
        )
        engine.loading = saved is not None
        engine.incomplete.update(saved.incomplete if saved else ())
        self.progress = engine.progress
        self.given_layers = [f for f in problem.given.values() if isinstance(f, keras.Layer)]
        noises = zip(self.problem.terms, engine.objective.noises, strict=True)
        self.noise_networks = {name: noise.network for name, noise in noises if noise.network}
        counts = len(problem.parameters), len(problem.fields), len(problem.fields)
        engine.trial.scalars += [
            self.add_weight(name=label, shape=(count,), initializer="zeros", trainable=trainable)
            for label, count, trainable in zip(
                ("parameters", "offsets", "sizes"),
                counts,
                (counts[0] > 0, False, False),
                strict=True,
            )
        ]
        scales = engine.objective.initial_scales
        for variable, values in zip(engine.trial.scalars[1:], scales, strict=True):
            store(variable, values)
        self.built = True
        self._compile(None)

    def compile(self, optimizer: Any = None, **kwargs: Any) -> None:
        """Choose the optimizer: Levenberg-Marquardt by default, or any of Keras's."""
        for name in ("loss", "loss_weights", "metrics", "weighted_metrics"):
            if kwargs.get(name) is not None:
                raise ValueError(f"A PINN takes no `{name}`: its terms and likelihoods set it.")
        self._compile(optimizer, **kwargs)
        self._check_precision()

    def _compile(self, optimizer: Any, jit_compile: Any = "auto", **kwargs: Any) -> None:
        # Keras's "auto" means no XLA on a CPU, which is several times slower here.
        jit_compile = not kwargs.get("run_eagerly") if jit_compile == "auto" else jit_compile
        shared = self.distribute_strategy.num_replicas_in_sync > 1
        with self.distribute_strategy.scope():
            optimizer = LevenbergMarquardt() if optimizer is None else optimizer
            super().compile(optimizer, jit_compile=jit_compile and not shared, **kwargs)
            self.optimizer.build(self.trainable_variables)
        if shared:  # Keras refuses XLA there for the all-reduce's sake, which we keep out of it
            force_jit_compile(self, jit_compile)

    def _check_precision(self) -> None:
        if isinstance(self.optimizer, LevenbergMarquardt) and self.engine.trial.dtype != "float64":
            names = [name for network in self.networks for name in narrow_layers(network)]
            raise ValueError(
                f"Levenberg-Marquardt needs a float64 network, but {names} compute in float32. "
                "Give dtype='float64' to its Input and every layer, or use "
                "model.compile(optimizer='adam')."
            )

    def fit(
        self,
        x: None = None,
        *,
        epochs: int | None = None,
        tolerance: float = 1e-4,
        callbacks: Sequence[Any] | None = None,
        verbose: Any = "auto",
        validation_data: Any = None,
        validation_freq: int = 1,
        steps_per_epoch: int | None = None,
        initial_epoch: int = 0,
        batch_size: int | Mapping[str, int] | None = None,
    ) -> Any:
        """Train until the estimated error meets `tolerance`, or progress stops.

        Args:
            epochs: a cap. An epoch is 10 steps of Levenberg-Marquardt, or 100 of any other.
            tolerance: the L2 error to aim for, relative to |u - mean u|.
            verbose: 0 for silence, 2 for each epoch's losses; by default one line of progress.
            validation_data: `(points, {"u": values})`, or a dataset of them; logged as `val_loss`.
            batch_size: the number of collocation points, in all or by term. Automatic by default.

        Returns:
            Keras's `History`.
        """
        if x is not None:
            raise TypeError("A PINN takes no `x`: give readings as Observed terms of its Problem.")
        self._check_precision()
        self.engine.check_complete()
        loop, second_order = self.engine.loop, isinstance(self.optimizer, LevenbergMarquardt)
        steps = (10 if second_order else 100) if steps_per_epoch is None else steps_per_epoch
        plain = self.engine.plain and not second_order
        loop.settings = Settings(tolerance, second_order, batch_size, steps, plain)
        loop.settings.check(self.engine.objective)
        memory.require(self.engine.supervisor.planner.memory_needs(loop.settings))
        if isinstance(validation_data, tf.data.Dataset):
            validation_data = as_arrays(validation_data)
        loop.validate = functools.partial(self._validate, validation_data, validation_freq)
        loop.validate(-1)  # bad validation data fails now, not after the first epoch
        callbacks, together = keras.tree.flatten(callbacks or []), self.steps_per_execution
        refuse_ignored(self.engine.objective, loop.settings, callbacks)
        minimise_monitored(callbacks)
        noises = self.noise_networks.values()
        cap = EPOCHS + max((network.frozen_epochs for network in noises), default=0)
        if together == 1 and not second_order and not any(map(watches_batches, callbacks)):
            self.steps_per_execution = steps
        if self.distribute_strategy.num_replicas_in_sync > 1:
            callbacks = [
                *callbacks,
                keras.callbacks.LambdaCallback(on_train_begin=loop.join_workers),
            ]
        if verbose in ("auto", 1) and not plain:  # Keras would count up to the cap on epochs
            callbacks, verbose = [*callbacks, ProgressLine(tolerance)], 0
        loop.running = True
        try:
            with one_blas_thread():
                history = super().fit(
                    endless_dataset(self.distribute_strategy),
                    epochs=cap if epochs is None else epochs,
                    steps_per_epoch=steps,
                    callbacks=[loop, *callbacks],
                    verbose=verbose,
                    initial_epoch=initial_epoch,
                    shuffle=False,
                )
        finally:
            self.steps_per_execution, loop.running = together, False
            self._initial_epoch = None  # BackupAndRestore would leave it set for the next fit
        if not loop.failure:
            self.engine.write_heads()
        verdict = self.engine.verdict()
        ran_out = (
            epochs is None and verdict == Verdict.UNFINISHED and not (self.stop_training or plain)
        )
        if verdict >= Verdict.STALLED or ran_out:
            warnings.warn(
                f"Not converged: {self.report().reason}", ConvergenceWarning, stacklevel=2
            )
        return history

    def make_train_function(self, force: bool = False) -> None:
        self.train_function = self.engine.loop.run_step

    def train_step(self, data: Any) -> dict[str, Any]:
        """One optimizer step on the epoch's points; returns the loss of each equation."""
        return self.engine.loop.train_step(data)

    def call(self, inputs: Tensor) -> dict[str, Tensor]:
        """Each field at `(N, d)` points, as differentiable tensors."""
        queries, layout = self.engine.queries, self.engine.trial.layout()
        evaluators = {n: queries.evaluator(queries.resolve(n).formula) for n in self.problem.fields}
        return {
            n: e.values(layout, layout.gather(), e.block(inputs)) for n, e in evaluators.items()
        }

    def predict(
        self, x: Any, batch_size: int | None = None, verbose: Any = 0, steps: int | None = None
    ) -> dict[str, Array]:
        """Each field at the points `x`, or at those of a dataset's batches, in physical units."""
        x = as_arrays(x, steps)[0] if isinstance(x, tf.data.Dataset) else x
        with tf.init_scope():
            queries, state = self.engine.queries, self.engine.trial.layout().state()
        return {name: queries.values(queries.parse(name, x), state) for name in self.problem.fields}

    def evaluate(
        self,
        x: Any = None,
        y: Any = None,
        verbose: Any = 0,
        return_dict: bool = False,
        *,
        batch_size: int | None = None,
        steps: int | None = None,
    ) -> Any:
        """The loss and each term's, on fresh points; or the mean squared errors against `y`.

        `x` may be a dataset of `(points, y)` batches. No result depends on `batch_size`.
        """
        if isinstance(x, tf.data.Dataset):
            x, y = as_arrays(x, steps)
        if x is None and y is None:
            residuals = self.report().residuals
            losses = {name: value**2 for name, value in residuals.items()}
            total = self.engine.assessment().loss
        else:
            losses = self._squared_errors(x, y)
            total = sum(losses.values())
        logs = {"loss": total} | {f"{name}_loss": loss for name, loss in losses.items()}
        return logs if return_dict else list(logs.values())

    def _squared_errors(self, points: Any, truths: Any) -> dict[str, float]:
        columns, fields = columns_of(truths), list(self.problem.fields)
        if columns is None and truths is not None and len(fields) == 1:
            columns = {fields[0]: truths}
        if not columns:
            raise TypeError("Expected true values as a mapping, such as {'u': values}.")
        queries, state, errors = self.engine.queries, self.engine.trial.layout().state(), {}
        for name, values in columns.items():
            quantity = queries.resolve(name)
            with naming(f"The true values of '{name}'"):
                known = self.problem.readings(quantity.formula, values, points, anywhere=True)
            predicted = queries.values(queries.parse(name, known.points), state)
            errors[name] = float(np.mean((predicted - known.values) ** 2))
        return errors

    def _validate(self, data: Any, frequency: int, epoch: int) -> dict[str, float]:
        if data is None or (epoch + 1) % frequency:
            return {}
        if len(data) != 2:
            raise ValueError("`validation_data` is (points, values): it takes no sample weights.")
        return {f"val_{k}": v for k, v in self.evaluate(data[0], data[1], 0, True).items()}

    def distribution(self, quantity: Any, points: Any = None, joint: bool = False) -> Any:
        """A TFP distribution for a field, parameter, expression or term, or a list of them.

        A term stands for a new reading, or for an equation's residual. With `joint`, the points
        (of each quantity in turn) form one event, and draws are correlated.
        """
        return self.engine.distribution(quantity, points, joint)

    def interval(
        self, quantity: Any, points: Any = None, level: float = 0.95
    ) -> tuple[Array, Array]:
        """The ends of the central interval that holds the quantity with probability `level`."""
        return central_interval(
            self.engine.distribution(quantity, points, False), level, is_traced(points)
        )

    def uncertainty(self, quantity: Any, points: Any = None) -> Uncertainty:
        """Standard deviations: `.aleatoric`, due to noise, and `.epistemic`, the rest."""
        queries = self.engine.queries
        return queries.uncertainty(queries.parse(quantity, points), self.engine.queried_posterior())

    def evidence(self, term: str, points: Any) -> Any:
        """An evidential term's `NormalInverseGamma` law, centred on its reading or residual."""
        queries = self.engine.queries
        return queries.evidence(queries.parse(term, points), self.engine.queried_posterior())

    def report(self) -> Report:
        """Whether the fit converged and why, its errors and residuals, and the parameters."""
        return self.engine.report()

    def suggest(
        self, quantity: Any, term: str, candidates: Any, count: int = 1, at: Any = None
    ) -> pd.DataFrame:
        """The `count` candidate points at which to read `term`, to learn the most of `quantity`.

        A quantity that varies is judged at the points `at`, by default over the whole domain.
        """
        return design.suggest(self.engine, quantity, term, candidates, count, at)

    def update(
        self, term: str, values: Any, at: Any = None, series: Any = None, scale: Any = None
    ) -> None:
        """Replace a term's readings; the next `fit` goes on from here, with nothing recompiled."""
        self.engine.update(term, values, at, series, scale)

    def save(self, filepath: str | os.PathLike[str], overwrite: bool = True) -> None:
        """Write a `.keras` file with everything in it. If that fails, an earlier file is intact."""
        path = Path(filepath)
        if path.suffix != ".keras":
            raise ValueError(f"The file's name must end in '.keras'. Received: {filepath}")
        if path.exists() and not overwrite:
            raise FileExistsError(f"{filepath} exists, and overwrite=False.")
        with replacing(path) as temporary:
            super().save(temporary)

    def save_weights(self, filepath: str | os.PathLike[str], overwrite: bool = True) -> None:
        """As in Keras, but a process killed while writing leaves the earlier file intact."""
        if Path(filepath).exists() and not overwrite:
            raise FileExistsError(f"{filepath} exists, and overwrite=False.")
        with replacing(Path(filepath)) as temporary:
            super().save_weights(temporary)

    def load_weights(self, filepath: str | os.PathLike[str], *args: Any, **kwargs: Any) -> None:
        """As in Keras, but a file that does not fit leaves the model as it was."""
        variables = [*self.variables, *self.optimizer.variables]
        before = [variable.numpy() for variable in variables]
        try:
            super().load_weights(filepath, *args, **kwargs)
        except BaseException as error:
            for variable, value in zip(variables, before, strict=True):
                variable.assign(value)
            error.add_note("The model is unchanged. Are the fields, unknowns and network the same?")
            raise

    def export(
        self,
        filepath: str | os.PathLike[str],
        outputs: Mapping[str, Any] | str | None = None,
        format: str = "tf_saved_model",
        verbose: bool | None = None,
    ) -> None:
        """Write a SavedModel for TF Serving, with each field and each of the named `outputs`."""
        if isinstance(outputs, str):  # where Keras has the format
            format, outputs = outputs, {}
        if format != "tf_saved_model":
            raise ValueError(f"A PINN's only `format` is 'tf_saved_model'. Received: {format!r}")
        serving.export(self.engine, filepath, outputs or {})
        if verbose:
            print(f"Saved a SavedModel at {filepath}")

    def get_config(self) -> dict[str, Any]:
        own = {"name": self.name, "seed": self.seed, "scale": self.scale}
        return own | archive.to_config(self.engine)

    @classmethod
    def from_config(cls, config: Mapping[str, Any], custom_objects: Any = None) -> PINN:
        saved = archive.from_config(config)
        return cls(saved, seed=config["seed"], scale=config["scale"], name=config["name"])

    def compile_from_config(self, config: dict[str, Any]) -> None:
        self._compile(**keras.saving.deserialize_keras_object(config))

    def save_assets(self, dir_path: str) -> None:
        self.engine.check_complete()
        archive.save_arrays(self.engine, dir_path)

    def load_assets(self, dir_path: str) -> None:
        if self.engine.loading:  # `load_weights` from another file leaves the readings alone
            archive.load_arrays(self.engine, dir_path)
        self.engine.loading = False
