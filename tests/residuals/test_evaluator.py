"""Residuals in physical units, against SymPy's derivatives of the same network."""

import numpy as np
import pytest
import sympy as sp
import tensorflow as tf

import keras_pinn_uq as pq
from keras_pinn_uq.residuals import Batch, Evaluator, Rows

x1, x10, theta, c = sp.symbols("x1 x10 θ c")
AXES = x1, x10, theta
DOMAIN = pq.Box({x10: (-2, 3), x1: pq.Axis(0.1, 10, log=True), theta: (0, 2)})
k, ux, uy = (sp.Function(name)(*AXES) for name in ("k", "ux", "uy"))
POINTS = DOMAIN.sample(8, np.random.default_rng(0))
EXPRESSIONS = {
    "laplacian_x": sum(ux.diff(axis, 2) for axis in AXES),
    "laplacian_y": sum(uy.diff(axis, 2) for axis in AXES),
    "diffusion": (k * ux.diff(x1)).diff(x1),
    "mixed": uy.diff(x1, 2, x10) + c * x1 * ux * ux.diff(theta),
    "sites": ux - ux.subs(x10, 0) * uy.diff(x1).subs(x1, 1) + uy.subs(theta, 2 - theta),
}


def mixed(at, fields, tape):
    slope = fields["uy"]
    for name in ("x1", "x10", "x1"):
        slope = tape.gradient(slope, at[name])
    return slope + fields["c"] * at["x1"] * fields["ux"] * tape.gradient(fields["ux"], at["θ"])


@pytest.fixture(scope="module")
def model():
    terms = {name: pq.Equation(expression) for name, expression in EXPRESSIONS.items()}
    problem = pq.Problem(DOMAIN, terms | {"taped": pq.Residual(mixed)}, {c: pq.Unknown(3, lower=0)})
    return pq.PINN(problem, network=pq.layers.MLP([2]), seed=0)


@pytest.fixture(scope="module")
def batch(model):
    formulas = [term.formula for term in model.problem.terms.values()]
    evaluator = Evaluator(model.engine.trial, formulas, compiled=False)
    return Batch(evaluator, {index: Rows(POINTS) for index in range(len(formulas))})


def test_residuals_equal_sympys(model, batch):
    state = model.engine.trial.layout().state()
    kernel, bias, last, offset = model.networks[0].get_weights()
    unit = np.array([(x10 - 0.5) / 2.5, sp.log(x1, 10), theta - 1])
    columns = np.array([sp.tanh(z) for z in unit @ kernel + bias]) @ last + offset
    fields = state.scalars.offsets + state.scalars.sizes * columns
    found = batch.split(batch.values(state))
    for index, expression in enumerate([*EXPRESSIONS.values(), EXPRESSIONS["mixed"]]):
        for field, value in zip((k, ux, uy), fields, strict=True):
            expression = expression.replace(field.func, sp.Lambda(AXES, value))
        expected = sp.lambdify([x10, x1, theta], expression.doit().subs(c, 3))(*POINTS.T)
        np.testing.assert_allclose(found[index], expected, 1e-9)


def test_the_jacobian_matches_finite_differences(model, batch):
    state = model.engine.trial.layout().state()
    jacobian = batch.dense(state)[1]
    steps = tf.constant(1e-6 * np.eye(len(state.directions)))
    changes = [batch.values(state.moved(s)) - batch.values(state.moved(-s)) for s in steps]
    expected = np.transpose(changes) / 2e-6
    sizes = np.abs(expected).max(1, keepdims=True)
    np.testing.assert_allclose(jacobian / sizes, expected / sizes, atol=1e-6)
