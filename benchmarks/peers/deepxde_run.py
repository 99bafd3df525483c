"""DeepXDE on its `tensorflow` backend under XLA: Adam, then L-BFGS on residual-driven points.

SciPy's L-BFGS-B drives DeepXDE's loss directly, as DeepXDE itself means to on
`tensorflow.compat.v1`. There it feeds trial weights to resource variables, which TensorFlow 2.22
ignores: the loss never changes, so the first line search fails. That backend is also slower.
"""

import itertools
from dataclasses import dataclass, replace
from typing import Any

import deepxde as dde
import numpy as np
import tensorflow as tf
from scipy.optimize import minimize

from .trial import Trial


@dataclass(frozen=True)
class Settings:
    """What a user of DeepXDE would tune."""

    interior: int = 2500
    edge: int = 200
    width: int = 20
    depth: int = 3
    adam_steps: int = 1000
    redraw_every: int = 1000  # L-BFGS steps; a redraw also clears its memory
    memory: int = 50


SMOOTH = Settings(interior=1000, adam_steps=200, redraw_every=5000)
TUNED = {"poisson": SMOOTH, "inverse": SMOOTH}
NO_TOLERANCE = {"ftol": 0, "gtol": 0}  # only the clock or a redraw stops L-BFGS


def build(trial: Trial, settings: Settings, k: Any = None) -> dde.Model:
    """The trial's problem with a tanh network; periodic by construction where the problem is."""
    problem = trial.problem
    axes = list(problem.bounds)

    def equation(at: Any, u: Any) -> Any:
        def field(by: str) -> Any:
            return dde.grad.jacobian(field(by[1:]), at, j=axes.index(by[0])) if by else u

        return problem.residual(tf, field, k, at[:, :1], at[:, 1:])

    def features(at: Any) -> Any:
        # By products: under XLA, a concatenation has no third derivative.
        angles = at @ np.array([[np.pi, np.pi, 0], [0, 0, 0]]) + np.array([np.pi / 2, 0, 0])
        return tf.sin(angles) + at @ np.array([[0.0, 0, 0], [0, 0, 1]])

    counts = {"num_domain": settings.interior, "num_boundary": settings.edge}
    if problem.start:
        space, time = problem.bounds.values()
        domain = dde.geometry.GeometryXTime(
            dde.geometry.Interval(*space), dde.geometry.TimeDomain(*time)
        )
        terms = [dde.icbc.IC(domain, lambda at: problem.start(np, at[:, :1]), lambda _, on: on)]
        make_data, counts["num_initial"] = dde.data.TimePDE, settings.edge
    else:
        domain = dde.geometry.Rectangle(*zip(*problem.bounds.values(), strict=True))
        make_data, terms = dde.data.PDE, []
    network = dde.nn.FNN([2, *[settings.width] * settings.depth, 1], "tanh", "Glorot normal")
    if problem.periodic:
        network.apply_feature_transform(features)
    else:
        terms.append(dde.icbc.DirichletBC(domain, lambda _: 0, lambda _, on: on))
    if problem.guess is not None:
        sites, values = problem.readings(trial.seed)
        terms.append(dde.icbc.PointSetBC(sites, values[:, None]))
    return dde.Model(make_data(domain, equation, terms, **counts), network)


def redraw(model: dde.Model, residual: Any) -> None:
    """Residual-based adaptive distribution, the resampling that DeepXDE's authors recommend."""
    count = len(model.data.train_x_all)  # unchanged, so that nothing compiles again
    pool = model.data.geom.random_points(10 * count)
    size = np.abs(residual(pool)).ravel()
    odds = size / size.mean() + 1
    chosen = np.random.choice(len(pool), count, replace=False, p=odds / odds.sum())
    model.data.replace_with_anchors(pool[chosen])


def run(trial: Trial) -> None:
    """Train until the budget is spent."""
    settings = replace(TUNED.get(trial.name, Settings()), **trial.settings)
    dde.config.set_default_float("float64")  # L-BFGS needs it for the last digits
    dde.config.set_random_seed(trial.seed)
    dde.config.enable_xla_jit()
    guess = trial.problem.guess
    unknowns = [] if guess is None else [tf.Variable(guess, dtype="float64")]
    model = build(trial, settings, *unknowns)
    model.compile("adam", lr=3e-3, external_trainable_variables=unknowns, verbose=0)
    model.train(iterations=settings.adam_steps, verbose=0)
    variables = [*model.net.trainable_variables, *unknowns]
    sizes, steps = [int(np.prod(variable.shape)) for variable in variables], itertools.count()

    def flatten(tensors: list[Any]) -> tf.Tensor:
        return tf.concat([tf.reshape(tensor, [-1]) for tensor in tensors], axis=0)

    @tf.function(jit_compile=True)
    def loss_and_gradient(weights: tf.Tensor, points: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        for variable, part in zip(variables, tf.split(weights, sizes), strict=True):
            variable.assign(tf.reshape(part, variable.shape))
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(model.outputs_losses_train(points, None, None)[1])
        return loss, flatten(tape.gradient(loss, variables))

    # Traced once: `model.predict(operator=...)` would trace again at every call.
    residual = tf.function(lambda points: model.data.pde(points, model.net(points)))

    def watch(weights: np.ndarray) -> None:
        if next(steps) % 50 == 0:
            trial.measure(lambda: model.predict(trial.points))
        if trial.over:
            raise StopIteration  # SciPy's signal to stop

    while not trial.over:
        minimize(
            lambda *arguments: [part.numpy() for part in loss_and_gradient(*arguments)],
            flatten(variables).numpy(),
            args=(tf.constant(model.data.train_x),),
            jac=True,
            method="L-BFGS-B",
            callback=watch,
            options={"maxcor": settings.memory, "maxiter": settings.redraw_every, **NO_TOLERANCE},
        )
        redraw(model, residual)
    trial.save()


if __name__ == "__main__":
    run(Trial())
