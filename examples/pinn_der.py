"""Table 1 and the figures of PINN-DER, beside our runs of its recipes and our default.

Yip, de Conto and Easwaran (2025), "Quantifying Uncertainty in Physics-Informed Neural Networks".
Methods: "pinn" is squared error, "squared" the objective in the authors' code, "published" the
one printed in the paper. Unlike their code, we put no penalty on u leaving its known range, and
each of our two boundary terms is a mean of its own.
"""

import os
from typing import Any, NamedTuple

# TensorFlow reads these when it is imported. They hide its start-up lines.
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")

import keras
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import sympy as sp
from papers import exact, study
from scipy.stats import spearmanr

import keras_pinn_uq as pq

x, y, t = sp.symbols("x y t")


def burgers(likelihood):
    u = sp.Function("u")(x, t)
    domain = pq.Box({x: (-1, 1), t: (0, 1)})
    equations = {
        "burgers": (u.diff(t) + u * u.diff(x), 0.01 / sp.pi * u.diff(x, 2), None),
        "start": (u, -sp.sin(sp.pi * x), domain.at(t, 0)),
        "walls": (u, 0, domain.at(x, -1) | domain.at(x, 1)),
    }
    return pq.Problem(domain, {k: pq.Equation(*v, likelihood()) for k, v in equations.items()})


def laplace(likelihood):
    u = sp.Function("u")(x, y)
    domain = pq.Box({x: (0, 1), y: (0, 1)})
    equations = {
        "laplace": (u.diff(x, 2) + u.diff(y, 2), 0, None),
        "top": (u, 1, domain.at(y, 1)),
        "sides": (u, 0, domain.at(x, 0) | domain.at(x, 1) | domain.at(y, 0)),
    }
    return pq.Problem(domain, {k: pq.Equation(*v, likelihood()) for k, v in equations.items()})


class Case(NamedTuple):
    problem: Any
    truth: Any
    hidden: tuple
    activation: str
    steps: int
    points: dict
    weight: float
    grid: tuple
    lines: tuple


CASES = {
    "burgers": Case(
        burgers,
        exact.burgers,
        (32, 32),
        "tanh",
        steps=8000,
        points={"burgers": 1000, "start": 100, "walls": 100},
        weight=100,
        grid=(np.linspace(-1, 1, 256), np.arange(100) / 100),
        lines=({t: 0.25}, {t: 0.75}),
    ),
    "laplace": Case(
        laplace,
        exact.laplace,
        (30, 30),
        "silu",
        steps=5000,
        points={"laplace": 500, "top": 200, "sides": 600},
        weight=1,
        grid=(np.linspace(0, 1, 200),) * 2,
        lines=({x: 0.5}, {y: 0.5}),
    ),
}
METHODS = {
    "pinn": "PINN, our run",
    "squared": "PINN-DER, our run (authors' code)",
    "published": "PINN-DER, our run (as printed)",
    "default": "Our default",
}
ERRORS = {"max_error": "max error", "mse": "MSE", "nrmse": "NRMSE", "rmse": "RMSE"}
BAND = {
    "coverage": "coverage",
    "width_over_error": "rms half-width / RMSE",
    "rank_correlation": "rank correlation with error",
}
PUBLISHED = {
    "burgers": {
        "PINN": (1.6624, 0.0179, 0.0655, 0.1310),
        "PINN-DER": (1.2026, 0.0385, 0.0927, 0.1854),
    },
    "laplace": {
        "PINN": (0.7147, 0.0027, 0.0339, 0.0399),
        "PINN-DER": (0.6690, 0.0108, 0.0845, 0.0996),
    },
}


def fit(name, method, seed, quick):
    case = CASES[name]
    dtype = "float64" if method == "default" else "float32"
    network = study.network(2, case.hidden, case.activation, seed, dtype, method != "pinn")
    if method == "default":
        model = pq.PINN(case.problem(pq.likelihoods.Evidential), network=network, seed=seed)
        history, scores = study.timed_fit(
            model, **({"epochs": 1, "steps_per_epoch": 2, "batch_size": 300} if quick else {})
        )
        scores["converged"] = bool(model.report().converged)
    else:

        def likelihood():
            if method == "pinn":
                return pq.likelihoods.SquaredError()
            return pq.likelihoods.Evidential(objective=method, coefficient=1e-4, weight=case.weight)

        model = pq.PINN(case.problem(likelihood), network=network, seed=seed, scale=False)
        model.compile(keras.optimizers.AdamW(3e-3))
        # The paper's epoch is one step. Ours is 20, and the weights of the best one are kept.
        epochs = 3 if quick else case.steps // 20
        best = keras.callbacks.EarlyStopping("loss", patience=epochs, restore_best_weights=True)
        history, scores = study.timed_fit(
            model, [best], epochs=epochs, steps_per_epoch=20, batch_size=case.points
        )
    return scores | score(model, name, method, quick), lambda: draw(
        model, history, name, method, quick
    )


def score(model, name, method, quick):
    case = CASES[name]
    points = np.stack(np.meshgrid(*case.grid), -1).reshape(-1, 2)[:: 41 if quick else 1]
    truth, predicted = case.truth(*points.T), model.predict(points)["u"]
    scores = {key: getattr(pq.metrics, key)(truth, predicted) for key in ERRORS}
    if name == "laplace":  # no continuous function follows the jump at the corners
        inside = ((points > 0) & (points < 1)).all(axis=1)
        points, truth, predicted = points[inside], truth[inside], predicted[inside]
        scores["interior_rmse"] = pq.metrics.rmse(truth, predicted)
    if method == "pinn":
        return scores
    if method == "default":
        low, high = model.interval("u", points)
    else:  # the paper takes the head's own spread as the band on u
        law = model.evidence(name, points).predictive()
        half = np.asarray(law.quantile(0.975) - law.loc, float)
        low, high = predicted - half, predicted + half
    error, half = np.abs(predicted - truth), (high - low) / 2
    return scores | {
        "coverage": float(np.mean((low <= truth) & (truth <= high))),
        "width_over_error": float(np.linalg.norm(half) / np.linalg.norm(error)),
        "rank_correlation": float(spearmanr(half, error).statistic),
    }


def draw(model, history, name, method, quick):
    case, count = CASES[name], 30 if quick else 200
    yield "solution", pq.plots.solution_maps(model, "u", case.truth, count=count)[0].figure
    yield "history", pq.plots.history(history).figure
    if method == "pinn":
        return
    own = method != "default"
    maps = pq.plots.uncertainty_maps(model, name if own else "u", evidence=own, count=count)
    yield "uncertainty", maps[0].figure
    figure, axes = plt.subplots(2, 2, figsize=(10, 7), layout="constrained")
    for row, line in zip(axes, case.lines, strict=True):
        for ax, part in zip(row, ("aleatoric", "epistemic"), strict=True):
            evidence = name if own else None
            pq.plots.band(model, "u", line, truth=case.truth, part=part, evidence=evidence, ax=ax)
    yield "profiles", figure


def tabulate(results):
    for name, rows in results.groupby("case"):
        errors = {
            f"{method}, published": dict(zip(ERRORS.values(), values, strict=True))
            for method, values in PUBLISHED[name].items()
        }
        interior = {"interior_rmse": "interior RMSE"} if name == "laplace" else {}
        bands, peaks = {}, {}
        for method, title in METHODS.items():
            if len(own := rows[rows.method == method]):
                columns = ERRORS | interior | {"seconds": "seconds"}
                errors[title] = study.summarise(own, columns, np.median)
                peaks[method] = errors[title]["max error"]
                if method != "pinn":
                    bands[title] = study.summarise(own, BAND, np.median)
        study.show(f"{name.title()}: errors, median over seeds", pd.DataFrame(errors).T)
        if {"pinn", "squared"} <= peaks.keys():
            verdict = "holds" if peaks["squared"] < peaks["pinn"] else "does not hold"
            print(f"The paper's headline, a lower maximum error than the PINN's, {verdict}.")
        if "default" in peaks:
            converged = rows[rows.method == "default"].converged
            print(
                f"The default reported convergence in {converged.sum():d} of {len(converged)} fits."
            )
        if bands:
            where = "interior points" if interior else "grid"
            study.show(f"{name.title()}: the 95% band on u over the {where}", pd.DataFrame(bands).T)


def main(arguments=None):
    options = study.parse(
        arguments,
        __doc__,
        CASES,
        METHODS,
        seeds=5,
        quick_case="laplace",
        quick_methods=["pinn", "squared", "default"],
    )
    tabulate(study.run(options, fit))


if __name__ == "__main__":
    main()
