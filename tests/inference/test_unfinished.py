import numpy as np
import pytest
from scipy import special

import keras_pinn_uq as pq
from tests.problems import u, x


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
