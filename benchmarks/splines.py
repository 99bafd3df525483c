"""Solve textbook problems with the defaults, and print each one's CPU time, error and coverage."""

import argparse
import time

import numpy as np
from spline_problems import STANDARD, TUNED, Case

import keras_pinn_uq as pq

TRUTH_ERROR = 1e-9  # of a field's spread: no truth here is known better


def row(case: Case) -> str:
    """The error and the coverage are those of the worst field."""
    start = time.process_time()
    model = pq.PINN(case.problem())
    model.fit(verbose=0)
    seconds, report, errors, shares = time.process_time() - start, model.report(), [], []
    for name, truth in case.truth().items():
        (low, high), slack = model.interval(name, case.points), TRUTH_ERROR * truth.std()
        errors.append(pq.metrics.rmse(truth, (low + high) / 2) / truth.std())
        shares.append(np.mean((low - slack <= truth) & (truth <= high + slack)))
    size = 8 * model.count_params() / 2**20
    return (
        f"{report.method:8} {report.converged!s:9} {seconds:7.1f} {max(errors):8.1e} "
        f"{max(report.numerical_error.values()):9.1e} {min(shares):8.2f} {size:7.2f}"
    )


def main() -> None:
    cases, parser = TUNED | STANDARD, argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--problems", nargs="+", choices=cases, default=list(cases))
    print(f"{'problem':21} method   converged seconds    error estimated coverage     MiB")
    for name in parser.parse_args().problems:
        print(f"{name:21} {row(cases[name]())}", flush=True)


if __name__ == "__main__":
    main()
