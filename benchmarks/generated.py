"""Hunt for converged wrong answers among random problems, and measure how well the bands fit."""

import argparse
import time
import warnings
from unittest import mock

import numpy as np
import pandas as pd
import sympy as sp
from generated_problems import KINDS, generate

import keras_pinn_uq as pq
from keras_pinn_uq.training import review

TOLERANCE = 1e-4
ROUNDING = 1e-9  # of the spread; below it, an error is that of the truth's own arithmetic
MOST_EPOCHS = 12
# The network, the optimizer and the epochs. A fit that is stopped draws its number.
FITS = {
    "default": lambda rng: (None, None, MOST_EPOCHS),
    "network": lambda rng: (pq.layers.MLP(), None, MOST_EPOCHS),
    "stopped": lambda rng: (
        pq.layers.MLP(),
        *[(None, 1), ("adam", rng.integers(6))][rng.integers(2)],
    ),
}


def measure(seed: int, fit: str) -> dict[str, object]:
    (problem, exact, determined), rng = generate(seed), np.random.default_rng([seed, 1])
    (network, optimizer, epochs), checks = FITS[fit](rng), [0.0]

    def timed(*arguments: object, check=review.assess_thoroughly) -> object:
        start, found = time.process_time(), check(*arguments)
        checks.append(time.process_time() - start)
        return found

    start = time.process_time()
    with (
        mock.patch.object(review, "assess_thoroughly", timed),
        warnings.catch_warnings(action="ignore", category=pq.ConvergenceWarning),
    ):
        model = pq.PINN(problem, network, seed=seed)
        model.compile(optimizer)
        model.fit(epochs=int(epochs), verbose=0)
        seconds, report = time.process_time() - start, model.report()
    points = problem.domain.sample(2000, rng)
    truth = sp.lambdify(problem.domain.symbols, exact)(*points.T)
    low, high = model.interval("u", points)
    errors, size = model.predict(points)["u"] - truth, truth.std()
    error, widths = np.sqrt(np.mean(errors**2)) / size, (high - low) / 2 / size
    clear = error if error > ROUNDING else np.nan
    return {
        "seed": seed,
        "kind": KINDS[seed % len(KINDS)].__name__,
        "method": report.method,
        "converged": report.converged,
        "wrong": report.converged and (error > 3 * TOLERANCE or not determined),
        "error": error,
        "estimated/true": report.numerical_error["u"] / clear,
        "width/error": np.sqrt(np.mean(widths**2)) / clear,
        "coverage": np.mean(np.abs(errors) / size <= widths + ROUNDING),
        "seconds": seconds,
        "check's share": sum(checks) / seconds,
    }


def summary(rows: pd.DataFrame) -> pd.DataFrame:
    medians = ["estimated/true", "width/error", "seconds", "check's share"]
    return rows.groupby(["method", "converged"]).agg(
        fits=("seed", "size"),
        wrong=("wrong", "sum"),
        largest_error=("error", "max"),
        coverage=("coverage", "mean"),
        under_90=("coverage", lambda shares: np.sum(shares < 0.9)),
        **{f"median {name}": (name, "median") for name in medians},
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=0, help="seed")
    parser.add_argument("--count", type=int, default=330)
    parser.add_argument("--fits", nargs="+", choices=FITS, default=list(FITS))
    arguments = parser.parse_args()
    for fit in arguments.fits:
        rows = []
        for seed in range(arguments.first, arguments.first + arguments.count):
            rows.append(row := measure(seed, fit))
            print(
                fit, *(f"{v:.3g}" if isinstance(v, float) else v for v in row.values()), flush=True
            )
        print(summary(pd.DataFrame(rows)).to_string(float_format="{:.3g}".format), flush=True)


if __name__ == "__main__":
    main()
