"""Each public name has an example, and every example in the package runs."""

import doctest
import importlib
import inspect
import pkgutil

import keras
import matplotlib.pyplot as plt
import numpy as np
import pytest
import sympy as sp
import tensorflow as tf
import tensorflow_probability as tfp

import keras_pinn_uq as pq
from tests.problems import fitted, t

MODULES = [
    importlib.import_module(m.name) for m in pkgutil.walk_packages(pq.__path__, "keras_pinn_uq.")
]


@pytest.fixture(scope="module")
def names():
    """What examples may assume: the usual imports, and a fitted decay whose rate k is 2."""
    u, k, span = sp.Function("u")(t), sp.Symbol("k"), pq.Box({t: (0, 1)})
    times = np.linspace(0, 1, 100)
    terms = {"decay": pq.Equation(u.diff(t), -k * u), "start": pq.Equation(u, 1, span.at(t, 0))}
    terms["sensor"] = pq.Observed(
        u, np.random.default_rng(1).normal(np.exp(-2 * times), 0.02), times
    )
    problem = pq.Problem(span, terms, {k: pq.Unknown(1, lower=0)})
    plt.switch_backend("agg")
    modules = {"keras": keras, "np": np, "pq": pq, "sp": sp, "tf": tf, "tfp": tfp}
    yield modules | {"problem": problem, "model": fitted(problem)}
    plt.close("all")


@pytest.mark.parametrize(
    "module", [m for m in MODULES if ">>>" in inspect.getsource(m)], ids=lambda m: m.__name__
)
def test_the_examples_run(module, names):
    reports = []
    for example in doctest.DocTestFinder().find(module, extraglobs=names):
        doctest.DocTestRunner(verbose=False).run(example, out=reports.append)
    assert not reports, "".join(reports)


def test_each_public_name_has_an_example():
    packages = pq, pq.distributions, pq.layers, pq.likelihoods, pq.metrics, pq.plots, pq.posteriors
    public = [getattr(package, name) for package in packages for name in package.__all__]
    lacking = [each for each in public if callable(each) and ">>>" not in (each.__doc__ or "")]
    assert lacking == []
