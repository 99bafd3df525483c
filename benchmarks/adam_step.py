"""The time of an Adam step on Burgers' equation, against each of DeepXDE's backends.

Both sides have the same network, points and precision, and are timed through their usual loop
after a first call has compiled it. Ours includes what `fit` does between epochs: new points, and
estimates of the error. Keep the machine otherwise idle.
"""

import argparse
import json
import time
from pathlib import Path
from statistics import median

from peers.environments import BENCHMARKS, PEERS
from peers.ours_run import describe
from peers.problems import PROBLEMS

import keras_pinn_uq as pq

SIZES = {"3x20": ([20] * 3, 2500, 6000), "4x128": ([128] * 4, 20_000, 100)}  # and steps to time
BACKENDS = {
    "tensorflow.compat.v1": ("tensorflow.compat.v1", False),  # it offers XLA on a GPU only
    "tensorflow": ("tensorflow", False),
    "tensorflow, XLA": ("tensorflow", True),
    "jax": ("jax", True),
    "pytorch": ("pytorch", False),
}


def ours(hidden, points, dtype, steps, seed):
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
        best, pairs = min(times, key=times.get), []
        for seed in range(options.seeds):  # in turns, since a machine's speed drifts
            pairs.append((ours(**job, steps=steps, seed=seed), theirs(best)))
            print(
                f"{size}, ours and {best}:", *(f"{1e3 * t:.3g} ms" for t in pairs[-1]), flush=True
            )
        own, peer = map(median, zip(*pairs, strict=True))
        ratio = median(b / a for a, b in pairs)
        print(f"{size}, medians: {1e3 * own:.3g} ms and {1e3 * peer:.3g} ms; ratio {ratio:.2f}")


if __name__ == "__main__":
    main()
