"""The Keras model."""

import contextlib
import copy
import functools
import os
import random
import warnings
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import keras
import numpy as np
import pandas as pd
import tensorflow as tf
from numpy.typing import ArrayLike
from tensorflow_probability import distributions as tfd

from ..analysis import Plan, interface_terms, make_plan, plan_for_splines
from ..collocation.choice import check_splines, suits_splines
from ..core import memory, replicas
from ..core.arrays import Array, Config, Name, Points, Tensor, naming
from ..core.curvature import one_blas_thread
from ..core.datasets import as_arrays
from ..core.private import BuiltModel, force_jit_compile, replace_layer, resize_for
from ..core.stepping import Logs, endless_dataset, minimise_monitored, watches_batches
from ..distributions import NormalInverseGamma
from ..estimation.noise import with_own_network
from ..exceptions import ConvergenceWarning, NotFiniteError
from ..layers import Splines
from ..optimizers import FIRST_DAMPING, LevenbergMarquardt
from ..posteriors import Laplace
from ..posteriors.queries import Uncertainty
from ..problem import Problem
from ..problem.points import columns_of
from ..residuals.networks import Networks, choose_networks, narrow_layers
from ..residuals.opaque import refuse_hidden_jumps, refuse_mixing
from ..residuals.state import Scalars
from ..results.report import Report, build_report
from ..results.suggest import suggest
from ..saving import archive, serving
from ..saving.atomic import replacing
from ..training.cost import memory_needs
from ..training.policy import Verdict
from ..training.settings import EPOCHS, TOLERANCE, Settings
from .engine import Engine
from .ignored import refuse_ignored
from .loop import SolverLoop, SplineLoop, Step
from .progress_line import ProgressLine
from .recipe import RecipeLoop, check_objectives, is_recipe

type Truths = Mapping[Name, ArrayLike] | pd.DataFrame | ArrayLike


@keras.saving.register_keras_serializable("keras_pinn_uq")
class PINN(BuiltModel):
    """Solves a `Problem`, and says how wrong the answer may be.

    Args:
        problem: the equations, readings and unknowns.
        network: `layers.Splines()`; `layers.MLP()`, which widens as needed; any Keras model; or a
            mapping from field to network. A network receives `(N, d)` coordinates in [-1, 1] and
            returns a column per field. By default one of the first two, as suits the problem.
        seed: fixes the initial weights and every point drawn.
        scale: False leaves the network's inputs and outputs in physical units.

    Example:
        >>> t = sp.Symbol("t")
        >>> u, span = sp.Function("u")(t), pq.Box({t: (0, 1)})
        >>> terms = {"decay": pq.Equation(u.diff(t), -u), "at": pq.Equation(u, 1, span.at(t, 0))}
        >>> solver = pq.PINN(pq.Problem(span, terms), seed=0)
        >>> history = solver.fit(verbose=0)
        >>> solver.predict([1.0])["u"].round(3)
        array([0.368])
    """

    steps_per_execution: int
    train_function: object

    def __init__(
        self,
        problem: Problem | archive.Saved,
        network: Networks = None,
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
        self.problem.terms = {name: with_own_network(term) for name, term in problem.terms.items()}
        if not saved:
            self.problem.terms |= {term.name: term for term in interface_terms(self.problem)}
        sizes = len(problem.parameters), len(problem.fields), len(problem.fields)
        scalars = [
            self.add_weight(
                name=n, shape=(size,), initializer="zeros", trainable=n == "parameters" and size > 0
            )
            for n, size in zip(Scalars._fields, sizes, strict=True)
        ]
        self.networks: list[keras.Layer] = []
        # Whether splines are our choice and not the user's, so that a network may replace them.
        self.chose_splines = False
        if saved:
            engine = Engine(
                self.problem, saved.networks, Scalars(*scalars), self.scale, self.seed, saved.plan
            )
            engine.loading = True
            engine.incomplete.update(saved.incomplete)
        else:
            alone = self.distribute_strategy.num_replicas_in_sync == 1
            self.chose_splines = network is None and alone and suits_splines(self.problem)
            engine = self._engine(Splines() if self.chose_splines else network, Scalars(*scalars))
        self._attach(engine)
        self.given_layers = [f for f in problem.given.values() if isinstance(f, keras.Layer)]
        noises = zip(self.problem.terms, engine.discrete.noises, strict=True)
        self.noise_networks = {name: noise.network for name, noise in noises if noise.network}
        self.built = True
        self._compile(None)

    def _engine(self, network: Networks, scalars: Scalars) -> Engine:
        problem = copy.copy(self.problem)
        problem.terms = dict(problem.terms)
        networks = choose_networks(problem, network, self.seed)
        if any(isinstance(layer, Splines) for layer in networks.values()):
            check_splines(problem, self.distribute_strategy.num_replicas_in_sync)
            plan = plan_for_splines(problem)
        else:
            plan = Plan() if is_recipe(problem) else make_plan(problem)
        refuse_mixing(problem)
        engine = Engine(problem, networks, scalars, self.scale, self.seed, plan)
        refuse_hidden_jumps(engine.discrete.system, engine.discrete.scaling.initial)
        return engine

    def _attach(self, engine: Engine) -> None:
        self.engine, self.problem = engine, engine.problem
        self.networks.clear()
        self.networks.extend(engine.networks.values())
        replace_layer(self, "progress", engine.progress)

    @contextlib.contextmanager
    def _unchanged_on_error(self) -> Iterator[None]:
        variables, kept = [*self.variables, *self.optimizer.variables], self.chose_splines
        before, engine = [variable.numpy() for variable in variables], self.engine
        try:
            yield
        except BaseException:
            self._attach(engine)
            self.chose_splines = kept
            for variable, value in zip(variables, before, strict=True):
                variable.assign(value)
            raise

    def _use_network(self) -> None:
        self._attach(self._engine(None, self.engine.trial.scalars))
        self.chose_splines = False

    @contextlib.contextmanager
    def _on_network(self, cause: str | None) -> Iterator[None]:
        """For what only a network has. One takes the place of splines that were our own choice."""
        if cause is None or not self.engine.trial.splines:
            yield
        elif not self.chose_splines:
            raise ValueError(f"Splines take no {cause}. Drop it, or use network=layers.MLP().")
        else:
            with self._unchanged_on_error():
                status = self.progress.status()
                self._use_network()
                if status.verdict != Verdict.UNTRAINED:  # so that it goes on from a solution
                    self.fit(tolerance=status.tolerance or TOLERANCE, verbose=0)
                yield

    def compile(self, optimizer: keras.Optimizer | str | None = None, **kwargs: Any) -> None:
        """Choose the optimizer: Levenberg-Marquardt by default, or any of Keras's."""
        for name in ("loss", "loss_weights", "metrics", "weighted_metrics"):
            if kwargs.get(name) is not None:
                raise ValueError(f"A PINN takes no `{name}`: its terms and likelihoods set it.")
        usual = type(optimizer) is LevenbergMarquardt and optimizer.initial_damping == FIRST_DAMPING
        with self._on_network(None if optimizer is None or usual else "optimizer but the default"):
            self._compile(optimizer, **kwargs)
        self._check_precision()

    def _compile(
        self,
        optimizer: keras.Optimizer | str | None,
        jit_compile: bool | str = "auto",
        **kwargs: Any,
    ) -> None:
        # Keras's "auto" means no XLA on a CPU, which is several times slower here.
        jit_compile = not kwargs.get("run_eagerly") if jit_compile == "auto" else jit_compile
        shared = self.distribute_strategy.num_replicas_in_sync > 1
        with self.distribute_strategy.scope():
            optimizer = LevenbergMarquardt() if optimizer is None else optimizer
            super().compile(optimizer, jit_compile=jit_compile and not shared, **kwargs)
            self.optimizer.build(self.trainable_variables)
        if shared:  # Keras refuses XLA there for the all-reduce's sake, which we keep out of it
            force_jit_compile(self, bool(jit_compile))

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
        tolerance: float = TOLERANCE,
        callbacks: Sequence[keras.callbacks.Callback] | None = None,
        verbose: int | str = "auto",
        validation_data: tuple[Points, Truths] | tf.data.Dataset | None = None,
        validation_freq: int = 1,
        steps_per_epoch: int | None = None,
        initial_epoch: int = 0,
        batch_size: int | Mapping[str, int] | None = None,
    ) -> keras.callbacks.History:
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
        second_order = isinstance(self.optimizer, LevenbergMarquardt)
        recipe = is_recipe(self.problem) and not second_order
        steps = (10 if second_order else 100) if steps_per_epoch is None else steps_per_epoch
        settings = Settings(tolerance, second_order, batch_size, steps)
        callbacks, together = keras.tree.flatten(callbacks or []), self.steps_per_execution
        with self._on_network(None if batch_size is None else "`batch_size`"):
            engine = self.engine
            engine.check_complete()
            settings.check(engine.discrete.system)
            if is_recipe(self.problem):
                check_objectives(engine.discrete, second_order)
            refuse_ignored(engine.discrete, settings, callbacks, recipe)
            memory.require(memory_needs(engine.discrete, engine.iterate(), settings))
        kind = RecipeLoop if recipe else SplineLoop if engine.trial.splines else SolverLoop
        loop = kind(engine, settings)
        if isinstance(validation_data, tf.data.Dataset):
            validation_data = as_arrays(validation_data)
        loop.validate = functools.partial(self._validate, validation_data, validation_freq)
        loop.validate(-1)  # bad validation data fails now, not after the first epoch
        minimise_monitored(callbacks)
        cap = EPOCHS + max((n.frozen_epochs for n in self.noise_networks.values()), default=0)
        if together == 1 and not second_order and not any(map(watches_batches, callbacks)):
            self.steps_per_execution = steps
        if self.distribute_strategy.num_replicas_in_sync > 1:
            callbacks = [
                *callbacks,
                keras.callbacks.LambdaCallback(on_train_begin=loop.join_workers),
            ]
        if verbose in ("auto", 1) and not recipe:  # Keras would count up to the cap on epochs
            callbacks, verbose = [*callbacks, ProgressLine(tolerance)], 0
        engine.training, engine.failure, self.train_function = True, None, loop.run_step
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
            self.steps_per_execution, self.train_function, engine.training = together, None, False
            self.resumed_epoch = None  # BackupAndRestore would leave it set for the next fit
        if not engine.failure:
            engine.write_heads()
        verdict, capped = (
            engine.result().verdict,
            epochs is not None or self.stop_training or recipe,
        )
        ran_out = verdict == Verdict.UNFINISHED and not capped
        if verdict >= Verdict.STALLED or ran_out:
            warnings.warn(
                f"Not converged: {self.report().reason}", ConvergenceWarning, stacklevel=2
            )
        return history

    def make_train_function(self, force: bool = False) -> None:
        """`fit` has set it."""

    def train_step(self, data: Step) -> Logs:
        """One optimizer step on the epoch's points; returns the loss of each equation."""
        return data()

    def call(self, inputs: Tensor) -> dict[str, Tensor]:
        """Each field at `(N, d)` points, as differentiable tensors."""
        queries, layout = self.engine.queries, self.engine.trial.layout()
        evaluators = {n: queries.evaluator(queries.resolve(n).formula) for n in self.problem.fields}
        return {
            n: e.values(layout, layout.gather(), e.block(inputs)) for n, e in evaluators.items()
        }

    def predict(
        self,
        x: Points,
        batch_size: int | None = None,
        verbose: int | str = 0,
        steps: int | None = None,
    ) -> dict[str, Array]:
        """Each field at the points `x`, or at those of a dataset's batches, in physical units."""
        x = as_arrays(x, steps)[0] if isinstance(x, tf.data.Dataset) else x
        with tf.init_scope():
            queries, state = self.engine.queries, self.engine.trial.layout().state()
        return {name: queries.values(queries.parse(name, x), state) for name in self.problem.fields}

    def evaluate(
        self,
        x: Points | None = None,
        y: Truths | None = None,
        verbose: int | str = 0,
        return_dict: bool = False,
        *,
        batch_size: int | None = None,
        steps: int | None = None,
    ) -> dict[str, float] | list[float]:
        """The loss and each term's, on fresh points; or the mean squared errors against `y`.

        `x` may be a dataset of `(points, y)` batches. No result depends on `batch_size`.
        """
        if isinstance(x, tf.data.Dataset):
            x, y = as_arrays(x, steps)
        if x is None and y is None:
            residuals = self.report().residuals
            losses = {name: value**2 for name, value in residuals.items()}
            total = self.engine.result().assessment.loss
        else:
            losses = self._squared_errors(x, y)
            total = sum(losses.values())
        logs = {"loss": total} | {f"{name}_loss": loss for name, loss in losses.items()}
        return logs if return_dict else list(logs.values())

    def _squared_errors(self, points: Points | None, truths: Truths | None) -> dict[str, float]:
        columns, fields = columns_of(truths), list(self.problem.fields)
        if columns is None and truths is not None and len(fields) == 1:
            columns = columns_of({fields[0]: truths})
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

    def _validate(
        self, data: tuple[Points, Truths] | None, frequency: int, epoch: int
    ) -> dict[str, float]:
        if data is None or (epoch + 1) % frequency:
            return {}
        if len(data) != 2:
            raise ValueError("`validation_data` is (points, values): it takes no sample weights.")
        losses = {f"val_{name}_loss": loss for name, loss in self._squared_errors(*data).items()}
        return {"val_loss": sum(losses.values())} | losses

    def distribution(
        self, quantity: Name | Sequence[Name], points: Points | None = None, joint: bool = False
    ) -> tfd.Distribution:
        """The posterior law of a quantity.

        Args:
            quantity: a field, parameter, expression or term, or a list of them. A term stands for
                a new reading, or for an equation's residual.
            points: where, if it depends on coordinates.
            joint: whether the points (of each quantity in turn) form one event, with correlations.

        Returns:
            A TFP distribution, whose batch has the points' shape unless it is `joint`.

        Example:
            >>> model.distribution("u", {"t": [0.5, 1]}).mean().numpy().round(1)
            array([0.4, 0.1])
        """
        return Laplace(self).distribution(quantity, points, joint)

    def interval(
        self, quantity: Name | Sequence[Name], points: Points | None = None, level: float = 0.95
    ) -> tuple[Array, Array]:
        """The central interval of `distribution`.

        Args:
            quantity, points: as for `distribution`.
            level: the probability that the interval holds the quantity.

        Returns:
            The lower ends and the upper ones.

        Example:
            >>> np.round(model.interval("k"))
            array([2., 2.])
        """
        return Laplace(self).interval(quantity, points, level)

    def uncertainty(self, quantity: Name, points: Points | None = None) -> Uncertainty:
        """The band's two parts.

        Args:
            quantity, points: as for `distribution`.

        Returns:
            Standard deviations: `.aleatoric`, due to noise, and `.epistemic`, the rest.

        Example:
            >>> model.uncertainty("sensor", [0.5]).aleatoric.round(2)
            array([0.02])
        """
        queries = self.engine.queries
        return queries.uncertainty(queries.parse(quantity, points), Laplace(self).approximation)

    def evidence(self, term: str, points: Points) -> NormalInverseGamma:
        """The law of a term whose likelihood is `Evidential`.

        Args:
            term: its name.
            points: where.

        Returns:
            A `NormalInverseGamma`, centred on the term's reading or residual.

        Example:
            >>> model.evidence("sensor", [0.5]).predictive()  # doctest: +SKIP
        """
        queries = self.engine.queries
        return queries.evidence(queries.parse(term, points), Laplace(self).approximation)

    def report(self) -> Report:
        """Whether the fit converged and why, its errors and residuals, and the parameters.

        Returns:
            A `Report`, which prints as a short table.

        Example:
            >>> model.report().converged
            True
        """
        return build_report(Laplace(self), self.engine.failure)

    def suggest(
        self,
        quantity: Name,
        term: str,
        candidates: Points,
        count: int = 1,
        at: Points | None = None,
    ) -> pd.DataFrame:
        """Where to measure next.

        Args:
            quantity: what to learn the most of.
            term: the `Observed` term that would be read.
            candidates: the points at which it could be.
            count: how many of them to choose.
            at: where a quantity that varies is judged; by default over the whole domain.

        Returns:
            The chosen candidates, best first.

        Example:
            >>> model.suggest("k", "sensor", [0, 0.5, 1])["t"].tolist()
            [0.5]
        """
        return suggest(Laplace(self), quantity, term, candidates, count, at)

    def update(
        self,
        term: str,
        values: ArrayLike,
        at: Points | None = None,
        series: ArrayLike | None = None,
        scale: ArrayLike | None = None,
    ) -> None:
        """Replace a term's readings; the next `fit` goes on from here, with nothing recompiled.

        Args:
            term: the name of an `Observed` term.
            values, at, series: as for `Observed`. With no `at`, the points stay.
            scale: the readings' known noise, if the likelihood has one.

        Example:
            >>> pq.PINN(problem).update("sensor", [0.6, 0.4], at=[0.25, 0.5])
        """
        self.engine.replace_term(self.problem.with_readings(term, values, at, series, scale))
        self.progress.store(self.engine.iterate().for_new_readings())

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

    def set_weights(self, weights: Sequence[Array]) -> None:
        resize_for(self.weights, weights)
        super().set_weights(weights)

    def load_weights(self, filepath: str | os.PathLike[str], *args: Any, **kwargs: Any) -> None:
        """As in Keras, but a file that does not fit leaves the model as it was."""
        try:
            with self._unchanged_on_error():
                try:
                    shapes = _shapes(self.engine)
                    super().load_weights(filepath, *args, **kwargs)
                except ValueError:
                    if not self.chose_splines:
                        raise
                    self._use_network()  # the file may hold one
                    super().load_weights(filepath, *args, **kwargs)
                if _shapes(self.engine) not in (shapes, []):
                    raise ValueError("The file's splines have other numbers of axes or fields.")
        except BaseException as error:
            error.add_note("The model is unchanged. Are the fields, unknowns and network the same?")
            raise

    def export(
        self,
        filepath: str | os.PathLike[str],
        outputs: Mapping[str, Name] | str | None = None,
        format: str = "tf_saved_model",
        verbose: bool | None = None,
    ) -> None:
        """Write a SavedModel for TF Serving, with each field and each of the named `outputs`."""
        if isinstance(outputs, str):  # where Keras has the format
            format, outputs = outputs, {}
        if format != "tf_saved_model":
            raise ValueError(f"A PINN's only `format` is 'tf_saved_model'. Received: {format!r}")
        serving.export(Laplace(self), filepath, outputs or {})
        if verbose:
            print(f"Saved a SavedModel at {filepath}")

    def get_config(self) -> Config:
        own = {"name": self.name, "seed": self.seed, "scale": self.scale}
        own["chose_splines"] = self.chose_splines
        return own | archive.to_config(self.problem, self.engine.networks, self.engine.plan)

    @classmethod
    def from_config(cls, config: Config) -> PINN:
        saved = archive.from_config(config)
        model = cls(saved, seed=config["seed"], scale=config["scale"], name=config["name"])
        model.chose_splines = bool(config.get("chose_splines"))
        return model

    def compile_from_config(self, config: Config) -> None:
        self._compile(**keras.saving.deserialize_keras_object(config))

    def save_assets(self, dir_path: str) -> None:
        engine, laplace = self.engine, {}
        engine.check_complete()
        # A checkpoint in mid-training does without; its posterior is found again when asked for.
        if not engine.training:
            with contextlib.suppress(NotFiniteError):
                laplace = engine.result().laplace.to_arrays() | {
                    "digest": np.array(engine.digest())
                }
        archive.save_arrays(self.problem, laplace, dir_path)

    def load_assets(self, dir_path: str) -> None:
        engine = self.engine
        if engine.loading:  # `load_weights` from another file leaves the readings alone
            terms, laplace = archive.load_arrays(self.problem, engine.incomplete, dir_path)
            for term in terms:
                engine.replace_term(term)
            engine.saved_laplace = laplace
        engine.loading = False


def _shapes(engine: Engine) -> list[tuple[int, int]]:
    forms = [layer.form for layer in engine.networks.values() if isinstance(layer, Splines)]
    return [(len(form.axes), form.fields) for form in forms]
