"""Latency, throughput and peak memory of an export, and its `mean` beside a plain Keras MLP.

The model is Burgers' equation with evidential terms, so it has every signature, on the default
network after one epoch. A second process times it. That imports TensorFlow only,
and calls each signature as TF Serving does: by its SignatureDef, in a session.
"""

import argparse
import functools
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

SIZES = (1, 1_000, 1_000_000)
MAX_RATIO, MAX_MEMORY = 1.5, 2 * 2**30


def export(folder: Path) -> None:
    import keras

    import keras_pinn_uq as pq

    sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "examples"))
    from pinn_der import burgers

    model = pq.PINN(burgers(pq.likelihoods.Evidential), seed=0)
    model.fit(epochs=1, verbose=0)
    model.export(folder / "ours")
    network = model.networks[0]
    hidden = [int(network.width.numpy())] * len(network.hidden)
    layers = [keras.layers.Dense(width, "tanh", dtype="float64") for width in hidden]
    plain = keras.Sequential(
        [keras.Input((2,), dtype="float64"), *layers, keras.layers.Dense(1, dtype="float64")]
    )
    plain(np.zeros((1, 2)))
    plain.export(folder / "plain", verbose=False)
    print(f"Hidden layers in use: {hidden}, float64", flush=True)


def medians(calls: list[Callable[[], Any]], seconds: float) -> list[float]:
    """The calls take turns, so that a change in the machine's load reaches them alike."""
    times: list[list[float]] = [[] for _ in calls]
    end = time.perf_counter() + seconds
    while not times[0] or time.perf_counter() < end:
        for call, own in zip(calls, times, strict=True):
            start = time.perf_counter()
            call()
            own.append(time.perf_counter() - start)
    return [statistics.median(own) for own in times]


def peak_memory() -> int:
    status = Path("/proc/self/status")
    if status.exists():  # Linux's getrusage would include the peak of the parent process
        return 1024 * int(status.read_text().split("VmHWM:")[1].split()[0])
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def measure(folder: Path) -> bool:
    blocked: dict[str, Any] = dict.fromkeys(["keras_pinn_uq", "tensorflow_probability", "sympy"])
    sys.modules.update(blocked)
    import tensorflow as tf

    def load(name: str) -> tuple[Any, Any]:
        session = tf.compat.v1.Session(graph=tf.Graph())
        with session.graph.as_default():
            graph = tf.compat.v1.saved_model.load(session, ["serve"], str(folder / name))
        return session, {k: v for k, v in graph.signature_def.items() if not k.startswith("__")}

    (ours, signatures), (plain, plain_signatures) = load("ours"), load("plain")

    def request(key: str, size: int) -> Callable[[], Any]:
        points = np.random.default_rng(0).uniform((-1, 0), (1, 1), (size, 2))
        if key == "plain MLP":
            session, signature = plain, plain_signatures["serving_default"]
            inputs = dict.fromkeys(signature.inputs, points)
        else:
            session, signature = ours, signatures[key]
            x, t = points.T.copy()
            inputs = {"x": x, "t": t, "probability": np.array([0.975])}
        feeds = {tensor.name: inputs[name] for name, tensor in signature.inputs.items()}
        return functools.partial(session.run, [t.name for t in signature.outputs.values()], feeds)

    print(f"{'signature':16}{'points':>10}{'median ms':>12}{'points/s':>12}")
    ratios = {}
    for keys in [["mean", "plain MLP"], *([k] for k in sorted(signatures) if k != "mean")]:
        for key in keys:
            for size in (1, 1_000, 20_000):  # the first call on each path optimises its graph
                request(key, size)()
        for size in SIZES:
            seconds = 2 if len(keys) > 1 and size == SIZES[-1] else 0.4
            times = medians([request(key, size) for key in keys], seconds)
            for key, taken in zip(keys, times, strict=True):
                print(f"{key:16}{size:>10,}{1e3 * taken:>12,.2f}{size / taken:>12,.0f}", flush=True)
            if len(keys) > 1:
                ratios[size] = times[0] / times[1]
    memory = peak_memory()
    print("mean / plain MLP:", ", ".join(f"{r:.2f} at {size:,}" for size, r in ratios.items()))
    print(f"Peak memory: {memory / 2**30:.2f} GiB")
    return max(ratios.values()) <= MAX_RATIO and memory <= MAX_MEMORY


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--measure", type=Path, help=argparse.SUPPRESS)
    if folder := parser.parse_args().measure:
        sys.exit(0 if measure(folder) else f"Over the limit of {MAX_RATIO} times or 2 GiB.")
    with tempfile.TemporaryDirectory() as scratch:
        export(Path(scratch))
        sys.exit(subprocess.run([sys.executable, __file__, "--measure", scratch]).returncode)


if __name__ == "__main__":
    main()
