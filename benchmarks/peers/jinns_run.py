"""jinns in float64, under its natural gradient or its self-scaled Broyden method."""

from dataclasses import dataclass, replace
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import jinns
import numpy as np
import optax
from jax.experimental import io_callback
from jax.flatten_util import ravel_pytree
from jinns.solver import GetJinnsVariableName
from jinns.validation import AbstractValidationModule

from .problems import Problem
from .trial import Trial

jax.config.update("jax_enable_x64", True)


@dataclass(frozen=True)
class Settings:
    """What a user of jinns would tune."""

    optimizer: str = "ngd"  # or "broyden"
    interior: int = 5000
    edge: int = 200
    width: int = 16
    depth: int = 3
    ridge: float = 1e-5  # natural gradient only; 1e-7 and below diverged
    redraw_every: int = 0  # steps between residual-driven redraws; 0 for none


TUNED = {
    "burgers": Settings(redraw_every=10),  # on fixed points the error stalls near 6e-3
    "poisson": Settings(interior=1500),
    "allen-cahn": Settings(interior=3000, redraw_every=10),
    # The natural gradient moves an unknown coefficient by first-order steps only.
    "inverse": Settings("broyden", interior=1000),
}


def arrange(problem: Problem, pair: Any) -> Any:
    """Swap between our order of coordinates and jinns's, which has time first."""
    return pair[..., ::-1] if problem.start else pair


def build_network(problem: Problem, settings: Settings, key: jax.Array) -> tuple[Any, Any]:
    """A tanh network and its parameters; periodic by construction where the problem is."""

    def features(at: jax.Array, params: Any) -> jax.Array:
        return jnp.stack([at[0], jnp.cos(jnp.pi * at[1]), jnp.sin(jnp.pi * at[1])])

    inputs, layers = 3 if problem.periodic else 2, []
    for _ in range(settings.depth):
        layers += [(eqx.nn.Linear, inputs, settings.width), (jnp.tanh,)]
        inputs = settings.width
    network, weights = jinns.nn.PINN_MLP.create(
        key=key,
        eqx_list=(*layers, (eqx.nn.Linear, inputs, 1)),
        eq_type="PDENonStatio" if problem.start else "PDEStatio",
        input_transform=features if problem.periodic else None,
    )
    unknowns = {} if problem.guess is None else {"k": jnp.array(problem.guess)}
    return network, jinns.parameters.Params(nn_params=weights, eq_params=unknowns)


def build_loss(problem: Problem, network: Any, params: Any) -> Any:
    """The equation with its conditions, all weighted equally."""
    directions = dict(zip(problem.bounds, arrange(problem, np.eye(2)), strict=True))

    class Equation(jinns.loss.PDENonStatio if problem.start else jinns.loss.PDEStatio):
        def equation(self, at: jax.Array, u: Any, params: Any) -> jax.Array:
            # Forward mode along one axis at a time is far cheaper than a whole Hessian.
            def field(by: str, at: jax.Array = at) -> jax.Array:
                if not by:
                    return u(at, params)
                return jax.jvp(lambda at: field(by[1:], at), (at,), (directions[by[0]],))[1]

            k = None if problem.guess is None else params.eq_params.k
            return problem.residual(jnp, field, k, *arrange(problem, at))

    walls = None if problem.periodic else jinns.loss.Dirichlet()
    shared = {"u": network, "dynamic_loss": Equation(), "boundary_condition": walls}
    weights = {
        "dyn_loss": 1.0,
        "boundary_loss": None if problem.periodic else 1.0,
        "observations": None if problem.guess is None else 1.0,
    }
    if not problem.start:
        weights = jinns.loss.LossWeightsPDEStatio(**weights)
        return jinns.loss.LossPDEStatio(params=params, loss_weights=weights, **shared)
    keys = jinns.parameters.DerivativeKeysPDENonStatio.from_str(params, dyn_loss="both")
    return jinns.loss.LossPDENonStatio(
        initial_condition_fun=lambda x: problem.start(jnp, x),
        loss_weights=jinns.loss.LossWeightsPDENonStatio(initial_condition=1.0, **weights),
        derivative_keys=keys,
        **shared,
    )


def build_points(problem: Problem, settings: Settings, key: jax.Array) -> Any:
    """The collocation points."""
    shared = {"key": key, "n": settings.interior, "nb": None if problem.periodic else settings.edge}
    if settings.redraw_every:
        shared["rar_parameters"] = jinns.data.RARParameters(
            update_every=settings.redraw_every, novelty_proportion=0.2, method="G"
        )
    low, high = zip(*problem.bounds.values(), strict=True)
    if not problem.start:
        return jinns.data.CubicMeshPDEStatio(dim=2, min_pts=low, max_pts=high, **shared)
    return jinns.data.CubicMeshPDENonStatio(
        dim=1,
        min_pts=low[:1],
        max_pts=high[:1],
        tmin=low[1],
        tmax=high[1],
        ni=settings.edge,
        **shared,
    )


def build_optimizer(problem: Problem, settings: Settings) -> dict[str, Any]:
    """The arguments of `jinns.solve` that choose the optimizer."""
    if settings.optimizer == "ngd":
        optimizer = jinns.optimizers.vanilla_ngd(
            gram_reg=settings.ridge,
            linesearch=optax.scale_by_backtracking_linesearch(15),  # the default, but silent
            eq_params_tx=None if problem.guess is None else {"k": optax.adam(1e-1)},
        )
        return {"optimizer": optimizer}

    # jinns recognises these two by the prefix of their names.
    def callback_value(params: Any, batch: Any, loss: Any) -> jax.Array:
        return loss.evaluate(params, batch)[0]

    def callback_gradient(params: Any, batch: Any, loss: Any) -> Any:
        return jax.grad(lambda params: loss.evaluate(params, batch)[0])(params)

    names = {"value": "train_loss_value", "grad_pt": "grads", "batch": "batch", "loss": "loss"}
    extras = {argument: GetJinnsVariableName(name) for argument, name in names.items()}
    extras |= {"value_fn": callback_value, "grad_fn": callback_gradient}
    optimizer = jinns.optimizers.scale_by_SSBroyden_family()
    return {"optimizer": optimizer, "extra_optax_args_and_kwargs": extras}


def run(trial: Trial) -> None:
    """Train in one compiled loop, keeping copies of the weights to be scored afterwards."""
    problem = trial.problem
    settings = replace(TUNED[trial.name], **trial.settings)
    keys = jax.random.split(jax.random.PRNGKey(trial.seed), 4)
    network, params = build_network(problem, settings, keys[0])
    snapshots: list[tuple[float, np.ndarray]] = []

    def keep(weights: np.ndarray) -> np.bool_:
        snapshots.append((trial.seconds, np.array(weights)))
        return np.bool_(trial.over)

    class Watch(AbstractValidationModule):
        call_every: int = eqx.field(kw_only=True, static=True)

        def __call__(self, params: Any) -> tuple[Any, ...]:
            stop = io_callback(keep, jax.ShapeDtypeStruct((), bool), ravel_pytree(params)[0])
            return self, stop, jnp.zeros(()), False

    readings = None
    if problem.guess is not None:
        sites, values = map(jnp.asarray, problem.readings(trial.seed))
        readings = jinns.data.DataGeneratorObservations(
            key=keys[1], observed_pinn_in=arrange(problem, sites), observed_values=values
        )
    jinns.solve(
        n_iter=int(1000 * trial.budget),  # never reached: the clock stops the loop
        init_params=params,
        data=build_points(problem, settings, keys[2]),
        obs_data=readings,
        loss=build_loss(problem, network, params),
        validation=Watch(call_every=5 if settings.optimizer == "ngd" else 50),
        key=keys[3],
        verbose=False,
        **build_optimizer(problem, settings),
    )

    unravel, points = ravel_pytree(params)[1], arrange(problem, trial.points)
    predict = jax.jit(lambda weights: jax.vmap(network, (0, None))(points, unravel(weights)))
    for seconds, weights in snapshots:
        trial.measure(lambda weights=weights: predict(weights), at=seconds)
    trial.save()


if __name__ == "__main__":
    run(Trial())
