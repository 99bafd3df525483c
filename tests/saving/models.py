"""Small fitted models that between them use everything a file can hold."""

import keras
import numpy as np
import sympy as sp
import tensorflow_probability as tfp

import keras_pinn_uq as pq
from tests.problems import skip_network

x, a = sp.symbols("θ a")
u = sp.Function("ux")(x)
LINE = pq.Box({x: (0, 1)})
POINTS = {"θ": np.linspace(0, 1.2, 7)}


@keras.saving.register_keras_serializable("tests")
def decay_residual(at, fields, tape):
    return tape.gradient(fields["ux"], at["θ"]) + fields["a"] * fields["ux"]


def decay(likelihood=None, equation=None, count=40, prior=None):
    sites = np.linspace(0, 1, count)
    readings = np.exp(-2 * sites) + 0.02 * np.random.default_rng(0).standard_normal(count)
    terms = {
        "config": equation or pq.Equation(u.diff(x), -a * u / sp.pi * 3.14159),
        "class_name": pq.Equation(u, 1, on=LINE.at(x, 0)),
        "probe": pq.Observed(u, readings, at={x: sites}, likelihood=likelihood),
    }
    return pq.Problem(LINE, terms, {a: pq.Unknown(1, lower=0, prior=prior)}, fields=[u])


def mixed():
    """A term for each likelihood, a prior, a long record, and a bounded inferred field."""
    k, rng, kinds = sp.Function("k")(x), np.random.default_rng(0), pq.likelihoods
    likelihoods = {
        "plain": None,
        "known": kinds.Gaussian(np.linspace(0.02, 0.03, 300), independent=True),
        "varying": kinds.Gaussian(pq.layers.SigmaNetwork((4,))),
        "robust": kinds.StudentT(),
        "own": tfp.distributions.Logistic(0.0, 0.01),
        "square": kinds.SquaredError(),
        "evident": kinds.Evidential(),
    }
    terms = {
        "config": pq.Equation(u.diff(x), -a * u, likelihood=kinds.Evidential()),
        "class_name": pq.Equation(u, 1, on=LINE.at(x, 0)),
        "probe": pq.Observed(k, 2 + 0.1 * rng.standard_normal(20), at={x: np.linspace(0, 1, 20)}),
    }
    for name, likelihood in likelihoods.items():
        sites = np.linspace(0, 1, 300 if name == "known" else 30)
        readings = np.exp(-2 * sites) + 0.02 * rng.standard_normal(len(sites))
        terms[name] = pq.Observed(u, readings, at={x: sites}, likelihood=likelihood)
    prior = tfp.distributions.LogNormal(0.5, 1.0)
    unknowns = {a: pq.Unknown(1, prior=prior), k: pq.Unknown(1, lower=0)}
    model = pq.PINN(pq.Problem(LINE, terms, unknowns), seed=0)
    model.fit(verbose=0, tolerance=1e-2)
    return model


def own_network():
    model = pq.PINN(decay(equation=pq.Residual(decay_residual)), skip_network(), seed=0)
    model.fit(verbose=0, epochs=5)
    return model


def published():
    layers = [keras.layers.Dense(8, "tanh"), pq.layers.NormalInverseGamma(1)]
    equation = pq.Equation(u.diff(x), -a * u, likelihood=pq.likelihoods.Evidential("squared"))
    problem = decay(pq.likelihoods.Gaussian(objective="published"), equation)
    model = pq.PINN(problem, keras.Sequential([keras.Input((1,)), *layers]), seed=0)
    model.compile("adam")
    model.fit(verbose=0, epochs=2)
    return model


def moments(model):
    """Name to mean and standard deviation, for everything that the model has."""
    problem, found = model.problem, {}
    for name in [*problem.fields, *problem.parameters, *problem.terms]:
        law = model.distribution(name, {"θ": POINTS["θ"][:-2]})
        found[name] = np.stack([law.mean(), law.stddev()])
    return found
