"""Table 2 and the figure of UQ-PINN, beside our runs of its recipes and our default.

Claessen, Shapovalova and Heskes (2024), "Heteroscedastic Uncertainty Quantification in
Physics-Informed Neural Networks". -u'' = f on [-1, 1] is known only through noisy readings of f
and of both ends. The noise levels here are ours, so only the rankings compare with the paper's.
"""

import os

# TensorFlow reads these when it is imported. They hide its start-up lines.
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")

import keras
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import sympy as sp
from papers import study

import keras_pinn_uq as pq

x = sp.Symbol("x")
u = sp.Function("u")(x)

NOISE = {
    "homoscedastic": lambda x: np.full_like(x, 0.5),
    "linear": lambda x: 0.1 + 0.7 * (x + 1),
    "periodic": lambda x: 0.2 + 0.8 * np.sin(np.pi * x) ** 2,
}
END_NOISE = 0.1
METHODS = ("split", "constant", "vanilla", "default")
SCORES = {
    "mean_residual": "mean residual",
    "relative_l2": "L2",
    "js_source": "JS source",
    "js_boundary": "JS boundary",
}
PUBLISHED = {
    "homoscedastic": {
        "split": (0.00644, 0.0207, 0.0550, 0.150),
        "constant": (0.00762, 0.0210, 0.0347, 0.170),
        "vanilla": (0.00793, 0.0201, np.nan, np.nan),
    },
    "linear": {
        "split": (0.0485, 0.237, 0.121, 0.149),
        "constant": (0.0370, 0.222, 0.182, 0.546),
        "vanilla": (0.0189, 0.220, np.nan, np.nan),
    },
    "periodic": {
        "split": (0.0103, 0.221, 0.149, 0.0664),
        "constant": (0.0154, 0.223, 0.182, 0.116),
        "vanilla": (0.0168, 0.222, np.nan, np.nan),
    },
}
QUALITY = {
    "log_sigma_error": "rms error of log σ",
    "relative_l2": "L2",
    "coverage": "95% band covers u",
    "seconds": "seconds",
    "compiled_seconds": "once compiled",
}


def solution(x):
    return np.sin(np.pi * x)


def source(x):
    return np.pi**2 * np.sin(np.pi * x)


def problem(shape, seed, likelihood):
    """Five readings at each of 16 sites and at both ends; the same for every method."""
    rng = np.random.default_rng([seed, list(NOISE).index(shape)])
    sites, ends = np.linspace(-1, 1, 16).repeat(5), np.repeat([-1.0, 1.0], 5)
    readings = rng.normal(source(sites), NOISE[shape](sites))
    terms = {
        "source": pq.Observed(-u.diff(x, 2), readings, {x: sites}, likelihood()),
        "ends": pq.Observed(u, rng.normal(0, END_NOISE, 10), {x: ends}, likelihood()),
    }
    return pq.Problem(pq.Box({x: (-1, 1)}), terms)


def fit(shape, method, seed, quick):
    epochs, steps = (4, 25) if quick else (100, 1000)  # the paper's epoch is one step
    Gaussian, SigmaNetwork = pq.likelihoods.Gaussian, pq.layers.SigmaNetwork
    likelihood = {
        "split": lambda: Gaussian(
            scale=SigmaNetwork(frozen_epochs=epochs // 2, dtype="float32"), objective="published"
        ),
        "constant": lambda: Gaussian(objective="published"),
        "vanilla": pq.likelihoods.SquaredError,
        "default": lambda: Gaussian(scale=SigmaNetwork()),
    }[method]
    keras.utils.set_random_seed(seed)
    if method == "default":
        model = pq.PINN(problem(shape, seed, likelihood), pq.layers.MLP(), seed)
        history, scores = study.timed_twice(model, epochs=2 if quick else None)
    else:
        network = study.network(1, (50, 50, 50), "tanh", seed, "float32")
        model = pq.PINN(problem(shape, seed, likelihood), network=network, seed=seed, scale=False)
        model.compile(keras.optimizers.Adam(1e-3))
        history, scores = study.timed_fit(model, epochs=epochs, steps_per_epoch=steps)
    return scores | score(model, shape, method), lambda: draw(model, history, shape, method)


def score(model, shape, method):
    points, ends = np.linspace(-1, 1, 1000), np.array([-1.0, 1.0])
    truth, sigma = solution(points), NOISE[shape](points)
    fitted = model.distribution("source", points).mean()
    scores = {
        "mean_residual": pq.metrics.mean_residual(source(points), fitted),
        "relative_l2": pq.metrics.relative_l2(truth, model.predict(points)["u"]),
    }
    if method != "vanilla":
        estimate = model.uncertainty("source", points).aleatoric
        at_ends = model.uncertainty("ends", ends).aleatoric
        scores["js_source"] = pq.metrics.jensen_shannon(sigma, estimate)
        scores["js_boundary"] = pq.metrics.jensen_shannon([END_NOISE] * 2, at_ends)
        scores["log_sigma_error"] = pq.metrics.rmse(np.log(sigma), np.log(estimate))
    if method == "default":
        low, high = model.interval(u, points)
        scores["coverage"] = float(np.mean((low <= truth) & (truth <= high)))
        scores["converged"] = bool(model.report().converged)
    return scores


def draw(model, history, shape, method):
    figure, axes = plt.subplots(1, 3, figsize=(14, 4), layout="constrained")
    figure.suptitle(f"{method.title()}, {shape} noise")
    pq.plots.band(model, "source", truth=source, ax=axes[0])
    pq.plots.noise(model, "source", truth=NOISE[shape], ax=axes[1])
    pq.plots.band(model, u, readings="ends", truth=solution, ax=axes[2])
    yield "fit", figure
    yield "history", pq.plots.history(history).figure


def ranking(table, column):
    return " < ".join(table[column].dropna().sort_values().index)


def by_method(rows, columns):
    groups = {method: rows[rows.method == method] for method in METHODS}
    return pd.DataFrame(
        {name: study.summarise(own, columns, np.mean) for name, own in groups.items() if len(own)}
    ).T


def tabulate(results):
    print("\nOur L2 is |error| / |u|. The paper prints its square over the number of test points.")
    for shape, rows in results.groupby("case"):
        published = pd.DataFrame(PUBLISHED[shape], index=list(SCORES.values())).T
        ours = by_method(rows, SCORES | QUALITY).drop(columns="once compiled")
        table = pd.concat({"published": published, "ours": ours})
        study.show(f"{shape.title()} noise, mean over seeds", table)
        if set(published.index) <= set(ours.index):
            for column in published:
                theirs, mine = (
                    ranking(published, column),
                    ranking(ours.loc[published.index], column),
                )
                verdict = "the same in ours" if mine == theirs else f"ours {mine}"
                print(f"{column}: published {theirs}; {verdict}")
    pooled = by_method(results, QUALITY).rename(columns={"seeds": "fits"})
    study.show("All noise shapes, mean over fits", pooled)
    print("Once compiled: the default's fit repeated; for a recipe, epochs × the median epoch.")
    if "default" in pooled.index:
        converged = results[results.method == "default"].converged
        print(f"The default reported convergence in {converged.sum():d} of {len(converged)} fits.")
    # A stopped study has more fits of one method than of another: compare on the same data.
    both = results[results.method.isin(["split", "default"])]
    both = both[both.duplicated(["case", "seed"], keep=False)]
    if len(both):
        means = by_method(both, QUALITY).drop(columns=["seeds", QUALITY["coverage"]])
        ratio = (means.loc["default"] / means.loc["split"]).to_frame("default / split").T
        study.show(f"On the {len(both) // 2} data set(s) that both have fitted", ratio)


def main(arguments=None):
    options = study.parse(arguments, __doc__, NOISE, METHODS, seeds=25, quick_case="linear")
    tabulate(study.run(options, fit))


if __name__ == "__main__":
    main()
