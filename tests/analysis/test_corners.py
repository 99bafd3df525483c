import numpy as np
import pytest
import sympy as sp

import keras_pinn_uq as pq

x, y = sp.symbols("x y")


@pytest.mark.parametrize("lid", [4 * x * (1 - x), 1])
def test_singular_functions_are_finite_at_the_corners_themselves(lid):
    u, v, p = (sp.Function(name)(x, y) for name in "uvp")
    box = pq.Box({x: (0, 1), y: (0, 1)})
    walls = box.at(x, 0) | box.at(x, 1) | box.at(y, 0)
    terms = {
        "along": pq.Equation(u.diff(x, 2) + u.diff(y, 2), p.diff(x)),
        "across": pq.Equation(v.diff(x, 2) + v.diff(y, 2), p.diff(y)),
        "mass": pq.Equation(u.diff(x) + v.diff(y), 0),
        "lid": pq.Equation(u, lid, on=box.at(y, 1)),
        "walls": pq.Equation(u, 0, on=walls),
        "closed": pq.Equation(v, 0, on=walls | box.at(y, 1)),
    }
    model = pq.PINN(pq.Problem(box, terms), seed=0)
    assert model.engine.plan.added
    assert np.isfinite(list(model.predict({x: [0, 1, 0, 1], y: [0, 0, 1, 1]}).values())).all()
