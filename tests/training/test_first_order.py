"""Merging channels and dividing rows change the time of a step, not the step."""

import keras
import numpy as np
import pytest
import sympy as sp

import keras_pinn_uq as pq
from keras_pinn_uq.core import chunks
from keras_pinn_uq.residuals import evaluator, structure

x, t, k = sp.symbols("x t k")
u, v = (sp.Function(name)(x, t) for name in "uv")
STRIP = pq.Box({x: (0, 1), t: pq.Axis(0.1, 2, log=True)})


def model_of(*equations, likelihood=None):
    terms = {f"e{i}": pq.Equation(e, likelihood=likelihood) for i, e in enumerate(equations)}
    terms["start"] = pq.Equation(u, x, on=STRIP.at(t, 0.1), likelihood=likelihood)
    unknowns = {k: pq.Unknown(0.3)} if any(e.has(k) for e in equations) else {}
    model = pq.PINN(pq.Problem(STRIP, terms, unknowns), pq.layers.MLP([5, 4]), seed=0)
    model.compile(keras.optimizers.SGD(1e-3))
    return model


@pytest.mark.parametrize(
    ("equations", "merged"),
    [
        ([u.diff(t) + u * u.diff(x) - k * x * u.diff(x, 2)], [(1,), (0, 0)]),
        ([u.diff(t) - v.diff(x), v.diff(t) - v.diff(x, 2) + u], [(1,), (0, 0)]),
        ([u.diff(t) - u * u.diff(x, 2)], []),
        ([u.diff(t) ** 2 - u.diff(x, 2)], []),
        ([u.diff(t) - v.diff(x, 2), v.diff(t) + u.diff(x, 2)], []),
        ([u.diff(t) - u.diff(x, 2).subs(x, 0)], []),
    ],
)
def test_which_channels_merge(equations, merged):
    own = model_of(*equations).engine.discrete.system.evaluator
    assert structure.mergeable(own.trial, own.formulas, 0, own.channels[0]) == merged


@pytest.mark.parametrize("likelihood", [None, pq.likelihoods.SquaredError()])
def test_the_step_is_the_same(monkeypatch, likelihood):
    def weights_after_steps():
        equation = u.diff(t) + u * u.diff(x) - k * x * u.diff(x, 2)
        model = model_of(equation, likelihood=likelihood)
        model.fit(epochs=1, steps_per_epoch=3, batch_size=701, verbose=0)
        return np.asarray(model.engine.trial.layout().read())

    monkeypatch.setattr(chunks, "CHUNK_BYTES", 1000)
    divided = weights_after_steps()
    monkeypatch.undo()
    monkeypatch.setattr(evaluator, "mergeable", lambda *_: [])
    np.testing.assert_allclose(divided, weights_after_steps(), 1e-10)


def test_a_run_resumes_on_the_points_that_it_held(tmp_path):
    unbroken, broken = (model_of(u.diff(t) - u.diff(x, 2)) for _ in range(2))
    unbroken.fit(epochs=4, steps_per_epoch=400, batch_size=100, verbose=0)
    broken.fit(epochs=1, steps_per_epoch=400, batch_size=100, verbose=0)
    broken.save(tmp_path / "model.keras")
    resumed = keras.saving.load_model(tmp_path / "model.keras")
    resumed.fit(epochs=3, steps_per_epoch=400, batch_size=100, verbose=0)
    np.testing.assert_equal(resumed.get_weights(), unbroken.get_weights())
