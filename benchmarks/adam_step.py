"""The time of an Adam step on Burgers' equation, against each of DeepXDE's backends.

Both sides have the same network, points and precision, and are timed through their usual loop
after a first call has compiled it. Ours includes what `fit` does between epochs of 100 steps,
and drawing new points; for a `PINN`, estimates of the error too. Keep the machine otherwise idle.
"""

import argparse
import json
import time
from pathlib import Path

import numpy as np
from peers.environments import BENCHMARKS, PEERS
from peers.ours_run import describe
from peers.problems import PROBLEMS, VISCOSITY

import keras_pinn_uq as pq

SIZES = {"3x20": ([20] * 3, 2500, 6000), "4x128": ([128] * 4, 20_000, 100)}  # and steps to time
BACKENDS = {
    "tensorflow.compat.v1": ("tensorflow.compat.v1", False),  # it offers XLA on a GPU only
    "tensorflow": ("tensorflow", False),
    "tensorflow, XLA": ("tensorflow", True),
    "jax": ("jax", True),
    "pytorch": ("pytorch", False),
}


def burgers(at, fields, tape):
    u_x, u_t = tape.gradient(fields["u"], [at["x"], at["t"]])
    return u_t + fields["u"] * u_x - VISCOSITY * tape.gradient(u_x, at["x"])


def toolkit(hidden, points, dtype, steps, seed):
    domain, rng = pq.Box(PROBLEMS["burgers"].bounds), np.random.default_rng(seed)
    walls = (domain.at("x", -1) | domain.at("x", 1)).sample(points["walls"], rng)
    edges = np.vstack([walls, domain.at("t", 0).sample(points["start"], rng)])
    network = pq.layers.MLP(hidden, dtype=dtype, seed=seed)
    model = pq.PhysicsModel(network, domain, {"burgers": burgers}, ["u"], points["burgers"], seed)
    model.compile("adam", "mse")
    data = edges, -np.sin(np.pi * edges[:, 0]), len(edges)
    model.fit(*data, steps_per_epoch=2, verbose=0)
    start = time.perf_counter()
    model.fit(*data, epochs=steps // 100, steps_per_epoch=100, verbose=0)
    return (time.perf_counter() - start) / steps


def solver(hidden, points, dtype, steps, seed):
    problem = describe(PROBLEMS["burgers"], seed)
    model = pq.PINN(problem, pq.layers.MLP(hidden, dtype=dtype), seed=seed)
    model.compile("adam")
    counts = {"equation": points["burgers"], "walls": points["walls"], "start": points["start"]}
    options = {"batch_size": counts, "verbose": 0, "tolerance": 1e-12}
    model.fit(epochs=1, steps_per_epoch=2, **options)
    model.report()  # compiles the estimate of the error
    start = time.perf_counter()
    epochs = len(model.fit(epochs=steps // 100, **options).epoch)
    return (time.perf_counter() - start) / (100 * epochs)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--sizes", nargs="+", choices=SIZES, default=list(SIZES), help="default: both")
    add("--backends", nargs="+", choices=BACKENDS, default=list(BACKENDS), help="default: all")
    add("--dtype", choices=["float32", "float64"], default="float32")
    add("--seeds", type=int, default=5, help="runs of ours and the fastest backend; default: 5")
    add("--environments", type=Path, default=BENCHMARKS / ".peers", metavar="DIR")
    options = parser.parse_args()
    for size in options.sizes:
        hidden, inner, steps = SIZES[size]
        points = {"burgers": inner, "walls": 80, "start": 160}
        job = {"hidden": hidden, "points": points, "dtype": options.dtype}

        def theirs(name, job=job, steps=steps):
            backend, xla = BACKENDS[name]
            arguments = json.dumps(job | {"xla": xla, "steps": steps // 3})
            side, variables = PEERS["deepxde"], {"DDE_BACKEND": backend}
            return float(
                side.call(options.environments, "step", [arguments], variables).split()[-1]
            )

        times = {}
        for name in options.backends:
            times[name] = theirs(name)
            print(f"{size}, DeepXDE on {name}: {1e3 * times[name]:.3g} ms", flush=True)
        best, rows = min(times, key=times.get), []
        for seed in range(options.seeds):  # in turns, since a machine's speed drifts
            own = [side(**job, steps=steps, seed=seed) for side in (toolkit, solver)]
            rows.append([*own, theirs(best)])
            print(f"{size}, PhysicsModel, PINN and {best}:", milliseconds(rows[-1]), flush=True)
        ratios = np.median(np.array(rows)[:, 2:] / np.array(rows)[:, :2], 0).round(2)
        print(f"{size}, medians: {milliseconds(np.median(rows, 0))}; ratios {ratios}")


def milliseconds(times):
    return ", ".join(f"{1e3 * seconds:.3g} ms" for seconds in times)


if __name__ == "__main__":
    main()
