"""Burgers and the Oude Korendijk pumping test against their references.

The reference data's folder is named by PINN_UQ_REFERENCE_DATA.
"""

import argparse
import os
import resource
import time
from pathlib import Path

import numpy as np
import scipy.io
import sympy as sp

import keras_pinn_uq as pq

# Least squares on the Theis formula: each estimate, and its relative standard error.
THEIS = {"T": (462.6, 0.0248), "S": (1.779e-4, 0.0939)}
STARTS = [(10, 10), (0.1, 0.1), (10, 0.1), (0.1, 10)]


def fit(problem: pq.Problem, seed: int, options: argparse.Namespace) -> tuple[pq.PINN, str]:
    start = time.perf_counter()
    model = pq.PINN(problem, pq.layers.MLP() if options.network else None, seed)
    model.fit(verbose=0, tolerance=options.tolerance)
    seconds = time.perf_counter() - start
    report = model.report()
    return model, f"seed {seed}  {report.method}  {seconds:5.1f} s  converged {report.converged}"


def burgers(folder: Path, seed: int, options: argparse.Namespace) -> str:
    x, t = sp.symbols("x t")
    u, domain = sp.Function("u")(x, t), pq.Box({x: (-1, 1), t: (0, 1)})
    terms = {
        "burgers": pq.Equation(u.diff(t) + u * u.diff(x), 0.01 / sp.pi * u.diff(x, 2)),
        "start": pq.Equation(u, -sp.sin(sp.pi * x), on=domain.at(t, 0)),
        "walls": pq.Equation(u, 0, on=domain.at(x, -1) | domain.at(x, 1)),
    }
    model, line = fit(pq.Problem(domain, terms), seed, options)
    data = scipy.io.loadmat(folder / "raissi" / "burgers_shock.mat")
    grid = dict(zip("xt", np.meshgrid(data["x"], data["t"], indexing="ij"), strict=True))
    return f"{line}  error {pq.metrics.relative_l2(data['usol'], model.predict(grid)['u']):.1e}"


def pumping_test(folder: Path, seed: int, options: argparse.Namespace) -> str:
    r, t, T, S = sp.symbols("r t T S")
    s = sp.Function("s")(r, t)
    files = {at: np.loadtxt(folder / "oude_korendijk" / f"piezometer_h{at}.txt") for at in (30, 90)}
    radii, minutes, heads = np.vstack([np.insert(rows, 0, at, 1) for at, rows in files.items()]).T
    domain = pq.Box({r: pq.Axis(0.2, 1e4, log=True), t: pq.Axis(1e-6, 0.6, log=True)})
    likelihood = pq.likelihoods.Gaussian(independent=True)
    terms = {
        "flow": pq.Equation(S * s.diff(t), T * (s.diff(r, 2) + s.diff(r) / r)),
        "well": pq.Equation(-2 * sp.pi * r * T * s.diff(r), 788, on=domain.at(r, 0.2)),
        "far": pq.Equation(s, 0, on=domain.at(r, 1e4)),
        "rest": pq.Equation(s, 0, on=domain.at(t, 1e-6)),
        "drawdown": pq.Observed(s, -heads, {r: radii, t: minutes / 1440}, likelihood),
    }
    factors = zip((T, S), STARTS[seed % len(STARTS)], strict=True)
    unknowns = {p: pq.Unknown(factor * THEIS[p.name][0], lower=0) for p, factor in factors}
    model, line = fit(pq.Problem(domain, terms, unknowns), seed, options)
    for name, (value, error) in THEIS.items():
        law = model.distribution(name)
        line += f"  {name} {(law.mean() / value - 1) / error:+.2f} standard errors off,"
        line += f" its own {law.stddev() / (value * error):.2f} times Theis's"
    return line


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=5)
    cases = {case.__name__: case for case in (pumping_test, burgers)}
    parser.add_argument("--problems", nargs="+", choices=cases, default=list(cases))
    parser.add_argument("--tolerance", type=float, default=1e-4)
    parser.add_argument(
        "--network", action="store_true", help="insist on the network, in place of the default"
    )
    options, folder = parser.parse_args(), Path(os.environ["PINN_UQ_REFERENCE_DATA"])
    for name in options.problems:
        for seed in range(options.seeds):
            print(f"{name:13}", cases[name](folder, seed, options), flush=True)
    print(f"Peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.2f} GiB")


if __name__ == "__main__":
    main()
