"""The figure of a problem's domain."""

import io

import numpy as np
import sympy as sp
from matplotlib.figure import Figure

import keras_pinn_uq as pq

x, y, t = sp.symbols("x y t")


def test_each_term_is_drawn_where_it_holds_under_its_own_name():
    u, hole = sp.Function("u")(x, y, t), pq.Disc({x: 0.3, y: 0.3}, 0.1)
    domain = (pq.Box({x: (0, 1), y: (0, 1)}) - hole) * pq.Box({t: (0, 1)})
    terms = {
        "heat": pq.Equation(u.diff(t), u.diff(x, 2)),
        "_hole": pq.Equation(u, 1, on=domain.edge(hole)),
        "gauge": pq.Observed(u, [1, 2], at={x: [0.7, 0.8], y: 0.5, t: 1}),
    }
    ax = pq.plots.domain(pq.Problem(domain, terms), Figure().subplots())
    ax.figure.savefig(io.BytesIO())
    assert [entry.get_text() for entry in ax.get_legend().get_texts()] == list(terms)
    heat, rim, gauge = (np.asarray(dots.get_offsets()) for dots in ax.collections)
    assert np.hypot(*(heat - 0.3).T).min() > 0.1
    np.testing.assert_allclose(np.hypot(*(rim - 0.3).T), 0.1)
    np.testing.assert_array_equal(gauge, [[0.7, 0.5], [0.8, 0.5]])


def test_one_log_coordinate_gets_a_row_for_each_term():
    u, line = sp.Function("u")(x), pq.Box({x: pq.Axis(1, 100, log=True)})
    terms = {"law": pq.Equation(u.diff(x), 1), "end": pq.Equation(u, 0, on=line.at(x, 1))}
    ax = pq.plots.domain(pq.Problem(line, terms), Figure().subplots())
    assert ax.get_xscale() == "log"
    np.testing.assert_array_equal(ax.collections[1].get_offsets(), [[1, -1]])
