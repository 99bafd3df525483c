"""Published problems, against other people's data."""

import numpy as np
import pandas as pd
import pytest
import scipy.io
import sympy as sp

import keras_pinn_uq as pq
from tests.problems import fitted, t, x


def test_burgers(reference_data):
    u, domain = sp.Function("u")(x, t), pq.Box({x: (-1, 1), t: (0, 1)})
    terms = {
        "burgers": pq.Equation(u.diff(t) + u * u.diff(x), 0.01 / sp.pi * u.diff(x, 2)),
        "start": pq.Equation(u, -sp.sin(sp.pi * x), on=domain.at(t, 0)),
        "walls": pq.Equation(u, 0, on=domain.at(x, -1) | domain.at(x, 1)),
    }
    data = scipy.io.loadmat(reference_data / "raissi" / "burgers_shock.mat")
    points = dict(zip("xt", np.meshgrid(data["x"], data["t"], indexing="ij"), strict=True))
    model = fitted(pq.Problem(domain, terms))
    error = model.predict(points)["u"] - data["usol"]
    assert np.linalg.norm(error) < 1e-4 * np.linalg.norm(data["usol"])
    assert model.report().converged


def test_oude_korendijk_agrees_with_theis(reference_data):
    def piezometer(distance):
        path = reference_data / "oude_korendijk" / f"piezometer_h{distance}.txt"
        minutes, head = np.loadtxt(path).T
        return pd.DataFrame({"r": distance, "t": minutes / 1440, "drawdown": -head})

    table = pd.concat([piezometer(30), piezometer(90)])
    r, T, S = sp.symbols("r T S")
    s, noise = sp.Function("s")(r, t), pq.likelihoods.Gaussian(independent=True)
    domain = pq.Box({r: pq.Axis(0.2, 1e4, log=True), t: pq.Axis(1e-6, 0.6, log=True)})
    terms = {
        "flow": pq.Equation(S * s.diff(t), T * (s.diff(r, 2) + s.diff(r) / r)),
        "well": pq.Equation(-2 * sp.pi * r * T * s.diff(r), 788, on=domain.at(r, 0.2)),
        "far": pq.Equation(s, 0, on=domain.at(r, 1e4)),
        "rest": pq.Equation(s, 0, on=domain.at(t, 1e-6)),
        "drawdown": pq.Observed(s, table["drawdown"], at=table[["r", "t"]], likelihood=noise),
    }
    unknowns = {T: pq.Unknown(46, lower=0), S: pq.Unknown(1.8e-3, lower=0)}
    model = fitted(pq.Problem(domain, terms, unknowns))
    for parameter, theis, share in ((T, 462.6, 0.0248), (S, 1.779e-4, 0.0939)):
        law, error = model.distribution(parameter), theis * share
        assert float(law.mean()) == pytest.approx(theis, abs=error / 2)
        assert float(law.stddev()) == pytest.approx(error, 0.15)
    assert model.report().converged
    assert model.report().noise["drawdown"] == pytest.approx(0.0508, 0.05)
