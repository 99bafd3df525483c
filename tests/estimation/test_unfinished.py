import numpy as np
import pytest
from scipy import special

import keras_pinn_uq as pq
from tests.problems import u, x

pytestmark = pytest.mark.usefixtures("on_network")


def assert_not_useless(model, grid, truth):
    """An unfinished fit's band is a guess on the wide side, but of the error's order."""
    law = model.distribution(u, grid)
    assert np.median(law.stddev()) < 100 * pq.metrics.rmse(truth, law.mean())


@pytest.mark.parametrize(("optimizer", "width"), [(None, 0), ("adam", 0), (None, 3)])
def test_the_band_covers_a_solution_far_larger_than_its_boundary_values(optimizer, width):
    span, grid = pq.Box({x: (-8, 2)}), np.linspace(-8, 2, 200)
    truth = special.airy(grid)[0]
    terms = {
        "airy": pq.Equation(u.diff(x, 2), x * u),
        "left": pq.Equation(u, truth[0], on=span.at(x, -8)),
        "right": pq.Equation(u, truth[-1], on=span.at(x, 2)),
    }
    model = pq.PINN(pq.Problem(span, terms), pq.layers.MLP([width]) if width else None, seed=0)
    model.compile(optimizer)
    model.fit(epochs=3 if width else 1, verbose=0)
    low, high = model.interval(u, grid)
    assert not model.report().converged
    assert np.mean((low < truth) & (truth < high)) > 0.9
    assert_not_useless(model, grid, truth)


@pytest.mark.parametrize("optimizer", [None, "adam"])
def test_the_band_covers_growth_far_past_the_initial_value(optimizer):
    span, grid = pq.Box({x: (0, 12)}), np.linspace(0, 12, 200)
    terms = {
        "logistic": pq.Equation(u.diff(x), u * (1 - u / 1000)),
        "start": pq.Equation(u, 2, on=span.at(x, 0)),
    }
    model = pq.PINN(pq.Problem(span, terms), seed=0)
    model.compile(optimizer)
    model.fit(epochs=2, verbose=0)
    assert not model.report().converged
    truth = 1000 / (1 + 499 * np.exp(-grid))
    assert pq.metrics.coverage(truth, model.distribution(u, grid)) > 0.9
    assert_not_useless(model, grid, truth)
