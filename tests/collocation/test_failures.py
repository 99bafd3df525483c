"""What splines cannot solve ends unconverged, with its cause."""

import numpy as np
import pytest
import sympy as sp

import keras_pinn_uq as pq
from keras_pinn_uq.collocation import marching
from tests.collocation.cases import ENDS, ROD, START, boundary, field, initial, solved, stated, w
from tests.problems import t, x


def lorenz(a, b, c):
    return 10 * (b - a), a * (28 - c) - b, a * b - 8 * c / 3


BACKWARDS = (field, sp.sin(sp.pi * x), ROD.at(t, 1)), (field, 0, ENDS)
OUTFLOW = (field, x - t, START | ROD.at(x, 1)), (field.diff(t), -field.diff(x))


@pytest.mark.parametrize(
    ("problem", "cause"),
    [
        (initial(lambda u: [u**2], [1], 2), r"blows up at t = 1,"),
        (initial(lorenz, [1, 1, 1], 1e4), r"by t = [34]\d\.\d+ .*chaotic"),
        (initial(lambda u: [1e3 * (u - sp.sin(t)) + sp.cos(t)], [1e-9], 1), "chaotic|blows|limit"),
        (initial(lambda a, b: (b, -a), [1, 0], 1e9), "100,000 windows"),
        (stated(ROD, (field.diff(t), field.diff(x, 2)), *BACKWARDS), "ill-posed"),
        (stated(ROD, *OUTFLOW), "wrong end"),
        (boundary(w.diff(x, 2) + 4 * sp.exp(w), (w, 0, 0), (w, 1, 0)), "found no solution"),
    ],
)
def test_the_cause_is_named_and_the_band_is_unbounded(problem, cause, monkeypatch):
    monkeypatch.setattr(marching, "OUTLOOK", (200, 200_000))
    with pytest.warns(pq.ConvergenceWarning, match=cause):
        model = solved(problem)
    points = problem.domain.sample(5, np.random.default_rng(0))
    assert not model.report().converged
    assert (model.distribution("u", points).stddev().numpy() > 1e15).all()


@pytest.mark.parametrize(
    ("problem", "cause"),
    [
        (boundary(w.diff(x, 2), (w, 0, 0), (w, 1, 1), (w.diff(x), 0, 1.01)), "cannot be met"),
        (boundary(w.diff(x, 2) - 1, (w.diff(x), 0, 0), (w.diff(x), 1, 0)), "no solution"),
        (boundary(w.diff(x) - w, (w, 0, 1), (w.diff(x), 0, 1), (2 * w, 0, 2.1)), "cannot be met"),
        (boundary(w.diff(x, 2) + sp.pi**2 * w, (w, 0, 0), (w, 1, 0)), "not determined"),
        (boundary(w.diff(x, 2) + w, (w, 0, 1)), "not determined"),
    ],
)
def test_too_many_or_too_few_conditions(problem, cause):
    with pytest.warns(pq.ConvergenceWarning, match=cause):
        assert not solved(problem).report().converged


def test_what_splines_cannot_take_is_refused():
    with pytest.raises(ValueError, match="missing at an end of 'x'"):
        solved(stated(ROD, (field.diff(t), field.diff(x, 2)), (field, 0, START | ROD.at(x, 0))))
    disc = pq.Disc({x: 0, t: 0}, 1)
    with pytest.raises(ValueError, match="not a Box"):
        solved(stated(disc, (field, x)))
