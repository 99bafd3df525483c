"""The seconds that each thing a user calls takes, on a small and a large input.

The problem is a cooling plate with a hole, an unknown diffusivity and three thermometers. A first
call includes tracing and compiling; the size is that of the readings, or of the points asked about.
"""

import io
import itertools
import tempfile
import time
from pathlib import Path

SIZES = 120, 30_000
POINTS = 100, 1_000_000


def timed(label, work):
    start = time.perf_counter()
    result = work()
    print(f"{label:52}{time.perf_counter() - start:8.3f}", flush=True)
    return result


timed("import TensorFlow and Keras", lambda: __import__("keras"))
timed("import TFP", lambda: __import__("tensorflow_probability").distributions.Normal)
pq = timed("import keras_pinn_uq, after them", lambda: __import__("keras_pinn_uq"))

import keras  # noqa: E402
import numpy as np  # noqa: E402
import sympy as sp  # noqa: E402

x, y, t, d = sp.symbols("x y t D")
u, rng = sp.Function("u")(x, y, t), np.random.default_rng(0)
truth = sp.sin(2 * x + 1) * sp.cos(y) * sp.exp(-t)
exact = sp.lambdify([x, y, t], truth)
plate = pq.Polygon((x, y), [(0, 0), (1, 0), (1.2, 1), (0, 1)]) - pq.Disc({x: 0.5, y: 0.5}, 0.1)
domain = plate * pq.Box({t: (0, 1)})
LIKELIHOODS = {
    "Gaussian": lambda: None,
    "StudentT": pq.likelihoods.StudentT,
    "SigmaNetwork": lambda: pq.likelihoods.Gaussian(pq.layers.SigmaNetwork()),
    "Evidential": pq.likelihoods.Evidential,
}


def readings(count):
    sites = np.repeat([(0.2, 0.3), (0.8, 0.5), (0.4, 0.8)], count // 3, 0)
    points = np.c_[sites, rng.random(count)]
    return rng.normal(exact(*points.T), 0.02), points


def problem(count, likelihood=None):
    terms = {
        "heat": pq.Equation(u.diff(t), d * (u.diff(x, 2) + u.diff(y, 2))),
        "edges": pq.Equation(u, truth, on=domain.edge(plate) | domain.at(t, 0)),
        "probes": pq.Observed(u, *readings(count), likelihood=likelihood),
    }
    return pq.Problem(domain, terms, {d: pq.Unknown(0.5, lower=0)})


def fits():
    stated = timed("Problem", lambda: problem(SIZES[0]))
    model = timed("PINN", lambda: pq.PINN(stated, seed=0))
    timed("first step", lambda: model.fit(epochs=1, steps_per_epoch=1, verbose=0))
    model.compile("adam")
    timed("first Adam step", lambda: model.fit(epochs=1, steps_per_epoch=1, verbose=0))
    timed("1,000 Adam steps", lambda: model.fit(epochs=10, verbose=0))
    for (name, likelihood), count in itertools.product(reversed(LIKELIHOODS.items()), SIZES[::-1]):
        model = pq.PINN(problem(count, likelihood()), seed=0)
        timed(f"fit, {name}, {count:,}", lambda model=model: model.fit(verbose=0))
    model.update("probes", *readings(SIZES[0]))
    timed("fit after update", lambda: model.fit(verbose=0))
    return model


def queries(model):
    timed("report", model.report)
    for count in (POINTS[0], *POINTS):
        points = timed(f"domain.sample, {count:,}", lambda count=count: domain.sample(count, rng))
        timed(f"predict, {count:,}", lambda points=points: model.predict(points))
        timed(f"distribution, {count:,}", lambda points=points: model.distribution(u, points))
    points = domain.sample(10_000, rng)
    timed("joint draws, 10,000", lambda: model.distribution(u, points, joint=True).sample(100))
    timed("suggest, 10,000", lambda: model.suggest(d, "probes", points, 5))
    for name in ("Ensemble", "HMC"):
        posterior = timed(name, lambda name=name: getattr(pq.posteriors, name)(model))
        timed(f"{name}.interval, 10,000", lambda p=posterior: p.interval(u, points))
    conformal = timed("Conformal", lambda: pq.posteriors.Conformal(model, "probes", *readings(999)))
    timed("Conformal.interval, 10,000", lambda: conformal.interval("probes", points))


def plots(model):
    for name, arguments in {
        "band": (model, u, {x: 0.2, y: 0.3}),
        "solution_maps": (model, u, exact, {t: 0.5}),
        "uncertainty_maps": (model, u, {t: 0.5}),
        "pairs": (model, [d]),
    }.items():
        axes = timed(f"plots.{name}", lambda n=name, a=arguments: getattr(pq.plots, n)(*a))
        np.ravel(axes)[0].figure.savefig(io.BytesIO())


def files(model):
    with tempfile.TemporaryDirectory() as folder:
        timed("save", lambda: model.save(Path(folder, "model.keras")))
        loaded = timed("load_model", lambda: keras.saving.load_model(Path(folder, "model.keras")))
        timed("its first distribution", lambda: loaded.distribution(u, {x: 0.2, y: 0.2, t: 0.5}))
        timed("export", lambda: model.export(Path(folder, "export")))


def plain_keras():
    inputs, targets = rng.random((2, 100_000, 1))
    for name, head, loss in (
        ("Dense and mean squared error", keras.layers.Dense(4), "mse"),
        ("NormalInverseGamma", pq.layers.NormalInverseGamma(1), pq.losses.EvidentialRegression()),
    ):
        net = keras.Sequential([keras.Input((1,)), keras.layers.Dense(64, "tanh"), head])
        net.compile("adam", loss)
        timed(f"plain Keras epoch, {name}", lambda n=net: n.fit(inputs, targets, 256, verbose=0))


if __name__ == "__main__":
    fitted = fits()
    for part in (queries, plots, files):
        part(fitted)
    plain_keras()
