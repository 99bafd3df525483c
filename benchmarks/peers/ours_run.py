"""keras_pinn_uq with its default settings, charged for its posterior as well as its fit."""

import sys
from typing import Any

import keras
import sympy as sp

import keras_pinn_uq as pq

from .problems import Problem
from .trial import Trial

SHOWN = 6  # seconds of the curve that are drawn even after the aim is met


def describe(problem: Problem, seed: int) -> pq.Problem:
    """The problem as a user would write it."""
    symbols = {name: sp.Symbol(name) for name in problem.bounds}
    x, second = symbols.values()
    u, k = sp.Function("u")(x, second), sp.Symbol("k")
    axes: dict[sp.Symbol, Any] = {symbols[name]: ends for name, ends in problem.bounds.items()}
    if problem.periodic:
        axes[x] = pq.Axis(*axes[x], periodic=True)
    domain = pq.Box(axes)

    def field(by: str) -> sp.Expr:
        return u.diff(*(symbols[name] for name in by)) if by else u

    def ends(axis: sp.Symbol) -> Any:
        return domain.at(axis, axes[axis][0]) | domain.at(axis, axes[axis][1])

    terms = {"equation": pq.Equation(problem.residual(sp, field, k, x, second), 0)}
    if problem.start:
        terms["start"] = pq.Equation(u, problem.start(sp, x), on=domain.at(second, 0))
    if not problem.periodic:
        terms["walls"] = pq.Equation(u, 0, on=ends(x) if problem.start else ends(x) | ends(second))
    if problem.guess is None:
        return pq.Problem(domain, terms)
    sites, values = problem.readings(seed)
    terms["readings"] = pq.Observed(u, values, at=sites)
    return pq.Problem(domain, terms, unknowns={k: pq.Unknown(problem.guess)})


def run(trial: Trial) -> None:
    """Fit until the model stops by itself, the aim is met or the budget is spent."""
    network = pq.layers.MLP() if trial.settings.pop("network", False) else None
    model = pq.PINN(describe(trial.problem, trial.seed), network, trial.seed)
    print(f"Method: {'splines' if model.engine.trial.splines else 'network'}", file=sys.stderr)

    def measure(step: int = 0, logs: Any = None) -> None:
        trial.measure(lambda: model.predict(trial.points, verbose=0)["u"])
        seconds, error = trial.curve[-1]
        if trial.over or (seconds > SHOWN and error < trial.settings.get("tolerance", 0)):
            model.stop_training = True

    callback = keras.callbacks.LambdaCallback(on_train_batch_end=measure)
    model.fit(verbose=0, callbacks=[callback], **trial.settings)
    # A fit that stops by itself has found its posterior already. One that is stopped at any other
    # point of the curve has not, so a nudge to the weights makes the model find it again.
    weights = model.trainable_variables[0]
    weights.assign(weights.numpy() * (1 + 1e-12))
    start = trial.seconds
    model.distribution("u", trial.points).stddev()
    trial.save(surcharge=trial.seconds - start)


if __name__ == "__main__":
    run(Trial())
