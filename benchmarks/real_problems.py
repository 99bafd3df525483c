"""The six real-problem examples with default settings, against their references.

All but conductivity_field need the folder that PINN_UQ_REFERENCE_DATA names, with
pinnacle/{poisson1_cg_data,lid_driven_a4}.dat (i207M/PINNacle), raissi/{AC,KdV}.mat
(maziarraissi/PINNs) and linz/Linz.csv (wouterpeere/pyTRT).

Each fit prints a line. Seconds include building and compiling. Relative L2 is |error| /
|reference|, over both components for the cavity's velocity. The truth, for the reference's own
error and for all that follows it, is a spectral solution. A field's estimated and true errors are
relative to |u - mean u|. Coverage and half-width are those of the 95% band.
"""

import argparse
import importlib
import os
import sys
import time
from pathlib import Path

import numpy as np
import real_solutions
from scipy.io import loadmat

import keras_pinn_uq as pq

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "examples"))

FILES = {
    "four_holes": "pinnacle/poisson1_cg_data.dat",
    "cavity": "pinnacle/lid_driven_a4.dat",
    "allen_cahn": "raissi/AC.mat",
    "kdv": "raissi/KdV.mat",
    "borehole": "linz/Linz.csv",
    "conductivity_field": None,
}
# Least squares on the exact solution for a cylinder, in W/mK and mK/W.
BOREHOLE = {"lambda": 2.045, "R_b": 0.0972}


def reference(path):
    """Points, and each field's values there. The cavity's pressure is left out."""
    if path.suffix == ".mat":
        data = loadmat(path)
        x, t = np.meshgrid(data["x"], data["tt"], indexing="ij")
        return np.c_[x.ravel(), t.ravel()], {"u": data["uu"].real.ravel()}
    table = np.loadtxt(path, comments="%", encoding="utf-8")
    return table[:, :2], dict(zip("uv", table[:, 2:].T, strict=False))


def fit(label, problem, seed, network):
    start = time.perf_counter()
    model = pq.PINN(problem, pq.layers.MLP() if network else None, seed)
    model.fit(verbose=0)
    report, seconds = model.report(), time.perf_counter() - start
    return (
        model,
        f"{label}, seed {seed}, {report.method}: {seconds:.1f} s, converged {report.converged}",
    )


def relative_l2(truths, fits):
    together = (np.concatenate([fields[name] for name in truths]) for fields in (truths, fits))
    return f"{pq.metrics.relative_l2(*together):.2e}"


def field_scores(model, points, published, truths):
    fits = model.predict(points)
    yield f"relative L2 {relative_l2(published, fits)}"
    if published is not truths:
        yield f"the reference's own {relative_l2(truths, published)}"
    for name, truth in truths.items():
        error, (low, high) = pq.metrics.rmse(truth, fits[name]), model.interval(name, points)
        yield (
            f"{name}: estimated error {model.report().estimated_error[name]:.2e}, "
            f"true {error / truth.std():.2e}, "
            f"coverage {np.mean((low <= truth) & (truth <= high)):.1%}, "
            f"half-width / rms error {np.mean(high - low) / 2 / error:.1f}"
        )


def parameter_scores(model):
    for name, exact in BOREHOLE.items():
        value, low, high = model.report().parameters[name]
        yield f"{name} {value:.4g} ({low:.4g} to {high:.4g}), {value / exact - 1:+.2%} from {exact}"


def run(name, seed, path, network):
    """One line for each fit."""
    example = importlib.import_module(name)
    if name == "borehole":
        for label, independent in [("independent", True), ("default", False)]:
            problem = example.problem(example.read(path), independent)
            model, head = fit(f"borehole ({label})", problem, seed, network)
            yield "; ".join([head, *parameter_scores(model)])
        return
    if name == "conductivity_field":
        problem = example.problem(seed)
        points = problem.domain.sample(2000, np.random.default_rng(1))
        published = truths = {"k": example.true_k(*points.T)}
    else:
        problem, (points, published) = example.problem(), reference(path)
        truths = getattr(real_solutions, name)(points)
    model, head = fit(name, problem, seed, network)
    yield "; ".join([head, *field_scores(model, points, published, truths)])


def main(argv=None):
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--problems", nargs="+", choices=list(FILES), default=list(FILES))
    parser.add_argument("--seeds", nargs="+", type=int, default=[0], help="each seed; default: 0")
    parser.add_argument(
        "--network", action="store_true", help="insist on the network, in place of the default"
    )
    args = parser.parse_args(argv)
    folder = os.environ.get("PINN_UQ_REFERENCE_DATA")
    paths = {name: Path(folder or "", FILES[name]) for name in args.problems if FILES[name]}
    for name, path in paths.items():
        if not (folder and path.is_file()):
            parser.error(f"{name} needs {FILES[name]} in the folder PINN_UQ_REFERENCE_DATA names")
    for seed in args.seeds:
        for name in args.problems:
            for line in run(name, seed, paths.get(name), args.network):
                print(line, flush=True)


if __name__ == "__main__":
    main()
