"""Time and peak memory as the points, the readings and the network grow.

Each run has a process of its own, so that its peak is its own. Seconds include building,
compiling and a band on 1,000 points. Runs that vary the points take three epochs; the others go on
until they converge.
"""

import argparse
import itertools
import multiprocessing
import resource
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np

RUNS = {
    "points": (10_000, 100_000),
    "adam-points": (10_000, 100_000),
    "readings": (10_000, 100_000, 1_000_000),
    "free-readings": (10_000, 100_000, 1_000_000),
    "width": (128,),
}


def run(kind, size, seed):
    """Heat flow in a rod. Free readings also stand in for its initial condition."""
    import sympy as sp

    import keras_pinn_uq as pq

    x, t, d = sp.symbols("x t D")
    u, rod = sp.Function("u")(x, t), pq.Box({x: (0, 1), t: (0, 1)})
    rng = np.random.default_rng(seed)
    truth = sum(sp.sin(n * sp.pi * x) * sp.exp(-((n * sp.pi) ** 2) * t / 10) / n for n in (1, 3))
    exact, unknowns = sp.lambdify([x, t], truth), {}
    terms = {
        "heat": pq.Equation(u.diff(t), (d if "readings" in kind else 0.1) * u.diff(x, 2)),
        "ends": pq.Equation(u, 0, on=rod.at(x, 0) | rod.at(x, 1)),
    }
    if kind != "free-readings":
        terms["start"] = pq.Equation(u, truth.subs(t, 0), on=rod.at(t, 0))
    if "readings" in kind:
        sites = {x: np.linspace(0.05, 0.95, 10).repeat(size // 10), t: rng.random(size)}
        terms["probes"] = pq.Observed(u, rng.normal(exact(*sites.values()), 0.05), at=sites)
        unknowns = {d: pq.Unknown(0.3, lower=0)}
    points, start = rod.sample(1000, rng), time.perf_counter()
    network = pq.layers.MLP([size] * 4) if kind == "width" else pq.layers.MLP()
    model = pq.PINN(pq.Problem(rod, terms, unknowns), network, seed=seed)
    model.compile("adam" if kind == "adam-points" else None)
    fixed = {"batch_size": size, "epochs": 3, "tolerance": 1e-12} if "points" in kind else {}
    model.fit(verbose=0, **fixed)
    band, values = model.distribution(u, points), exact(*points.T)
    return (
        f"{kind} {size:,}, seed {seed}: {time.perf_counter() - start:.1f} s, "
        f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.2f} GiB, "
        f"{len(model.history.epoch)} epochs, converged {model.report().converged}, "
        f"error {pq.metrics.relative_l2(values, band.mean()):.1e}, "
        f"coverage {pq.metrics.coverage(values, band):.2f}"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kinds", nargs="+", choices=RUNS, default=list(RUNS), help="default: all")
    parser.add_argument("--sizes", nargs="+", type=int, help="instead of each kind's own")
    parser.add_argument("--seeds", nargs="+", type=int, default=range(5), help="default: 0 to 4")
    options = parser.parse_args()
    for seed, kind in itertools.product(options.seeds, options.kinds):
        for size in options.sizes or RUNS[kind]:
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                print(pool.submit(run, kind, size, seed).result(), flush=True)


if __name__ == "__main__":
    main()
