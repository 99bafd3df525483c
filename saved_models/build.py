"""Train and export a small model for each problem of the PINN-DER and UQ-PINN papers."""

import argparse
import sys
import time
from pathlib import Path

import keras

import keras_pinn_uq as pq

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent / "examples"))

import pinn_der  # noqa: E402
import uq_pinn  # noqa: E402
from papers import study  # noqa: E402

NAMES = [*pinn_der.CASES, *(f"poisson_{shape}" for shape in uq_pinn.NOISE)]
SEED = 0
TOLERANCE, EPOCHS = 1e-2, 30  # looser than the defaults, to keep the rebuild short


def untrained(name: str) -> pq.PINN:
    keras.utils.set_random_seed(SEED)
    if case := pinn_der.CASES.get(name):
        network = study.network(2, case.hidden, case.activation, SEED, "float64", evidential=True)
        return pq.PINN(case.problem(pq.likelihoods.Evidential), network=network, seed=SEED)
    problem = uq_pinn.problem(
        name.removeprefix("poisson_"),
        SEED,
        lambda: pq.likelihoods.Gaussian(scale=pq.layers.SigmaNetwork()),
    )
    return pq.PINN(problem, pq.layers.MLP(), SEED)


def build(name: str, folder: Path) -> None:
    start, model = time.perf_counter(), untrained(name)
    model.fit(epochs=EPOCHS, tolerance=TOLERANCE, verbose=0)
    model.export(folder / name / "1")
    print(f"{name}: {time.perf_counter() - start:.0f} s\n{model.report()}\n", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=NAMES, default=NAMES, help="build only these")
    parser.add_argument("--folder", type=Path, default=HERE, help="where to write the models")
    options = parser.parse_args()
    for name in options.only:
        build(name, options.folder)


if __name__ == "__main__":
    main()
