"""Recover a conductivity field k(x, y) from 200 simulated readings of head, with 1% noise.

Water crosses the square from left to right, so the head's gradient never vanishes, and the inflow
is known. Together these determine k everywhere. The recharge is manufactured from the true fields.
"""

import numpy as np
import sympy as sp
from common import options, panels, save, solve

import keras_pinn_uq as pq

x, y = sp.symbols("x y")
TRUE_K = 1 + 0.3 * x + 0.6 * sp.exp(-((x - 0.4) ** 2 + (y - 0.6) ** 2) / 0.08)
TRUE_H = 1 - x + 0.1 * sp.sin(sp.pi * x) * sp.cos(sp.pi * y)
true_k, true_h = (sp.lambdify((x, y), field) for field in (TRUE_K, TRUE_H))


def outflow(k, h):
    return -(k * h.diff(x)).diff(x) - (k * h.diff(y)).diff(y)


def problem(seed=0):
    h, k = sp.Function("h")(x, y), sp.Function("k")(x, y)
    domain, rng = pq.Box({x: (0, 1), y: (0, 1)}), np.random.default_rng(seed)
    wells = rng.random((200, 2))
    heads = true_h(*wells.T)
    terms = {
        "darcy": pq.Equation(outflow(k, h), outflow(TRUE_K, TRUE_H)),
        "outlet": pq.Equation(h, 0, on=domain.at(x, 1)),
        "sides": pq.Equation(h.diff(y), 0, on=domain.at(y, 0) | domain.at(y, 1)),
        "inflow": pq.Equation(-k * h.diff(x), -TRUE_K * TRUE_H.diff(x), on=domain.at(x, 0)),
        "heads": pq.Observed(h, rng.normal(heads, 0.01 * heads.std()), at=wells),
    }
    return pq.Problem(domain, terms, unknowns={k: pq.Unknown(2, lower=0)})


def main(argv=None):
    args = options(__doc__, "conductivity_field.png").parse_args(argv)
    print("Simulating 200 readings, with noise of 1% of the heads' standard deviation.")
    model = solve(problem(), args)
    points = model.problem.domain.sample(2000, np.random.default_rng(1))
    truth, fit = true_k(*points.T), model.predict(points)["k"]
    low, high = model.interval("k", points)
    print(
        f"\nk: relative L2 error {pq.metrics.relative_l2(truth, fit):.2%}, "
        f"coverage of the 95% band {np.mean((low <= truth) & (truth <= high)):.1%}, "
        f"half-width / rms error {np.mean(high - low) / 2 / pq.metrics.rmse(truth, fit):.1f}"
    )
    figure, axes = panels(2, 3)
    pq.plots.solution_maps(model, "k", true_k, ax=axes[0])
    pq.plots.domain(model.problem, ax=axes[1, 0])
    for ax, height in zip(axes[1, 1:], (0.2, 0.6), strict=True):
        pq.plots.band(model, "k", {y: height}, truth=true_k, ax=ax)
    save(figure, model, "Conductivity from simulated readings", args)


if __name__ == "__main__":
    main()
