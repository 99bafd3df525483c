import numpy as np
import sympy as sp

import keras_pinn_uq as pq
from tests.problems import GRID, LEFT, LINE, RIGHT, fitted, u, x


def test_a_flux_on_a_wall_with_a_known_value_sets_the_level_of_a_conductivity():
    k, sites = sp.Function("k")(x), np.linspace(0.02, 0.98, 40)
    readings = np.log1p(sites) + 0.001 * np.random.default_rng(0).standard_normal(40)
    terms = {
        "darcy": pq.Equation((k * u.diff(x)).diff(x), 0),
        "ends": pq.Equation(u, sp.log(1 + x), on=LEFT | RIGHT),
        "flux": pq.Equation(k * u.diff(x), 3, on=LEFT),
        "heads": pq.Observed(u, readings, at={x: sites}),
    }
    model = fitted(pq.Problem(LINE, terms, {k: pq.Unknown(1, lower=0)}), epochs=25)
    low, high = model.interval(k, GRID)
    assert model.report().converged
    assert np.mean((low < 3 + 3 * GRID) & (high > 3 + 3 * GRID)) > 0.85
    assert np.median(high - low) < 0.2
