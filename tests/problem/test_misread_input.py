"""Input that could be taken for something else is read rightly, or refused."""

import numpy as np
import pandas as pd
import pytest
import sympy as sp
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

import keras_pinn_uq as pq
from keras_pinn_uq.core.arrays import as_numbers
from keras_pinn_uq.expressions import evaluate, lower, symbol

x, t, k = sp.symbols("x t k")
u, v = sp.Function("u")(x), sp.Function("v")(x, t)
LINE, PLANE = pq.Box({x: (0, 1)}), pq.Box({x: (0, 1), t: (0, 1)})
ENDS = pq.Equation(u, 0, on=LINE.at(x, 0) | LINE.at(x, 1))
SITES = np.linspace(0, 1, 12)


def decay(values=SITES, at=None, **options):
    probe = pq.Observed(u, values, at={x: SITES} if at is None else at, **options)
    terms = {"decay": pq.Equation(u.diff(x), -k * u), "probe": probe}
    return pq.Problem(LINE, terms, {k: pq.Unknown(1)})


def rod(source=1, conductivity=1, **options):
    heat = pq.Equation(-sp.Derivative(conductivity * u.diff(x), x), source)
    return pq.Problem(LINE, {"heat": heat, "ends": ENDS}, **options)


@pytest.mark.parametrize(
    "options",
    [
        {"values": SITES.reshape(2, 6)},
        {"values": pd.DataFrame(SITES.reshape(6, 2))},
        {"at": {x: SITES.reshape(3, 4)}},
        {"series": np.zeros((2, 6))},
        {"likelihood": pq.likelihoods.Gaussian(np.ones((6, 2)))},
    ],
)
def test_shapes_that_only_agree_in_size_are_refused(options):
    with pytest.raises(ValueError, match=r"Term 'probe'.*shape"):
        decay(**options)


def test_a_grid_of_readings_is_replaced_by_a_grid_of_that_shape():
    grid = dict(zip((x, t), np.meshgrid([0, 0.5, 1], [0.2, 0.8]), strict=True))
    problem = pq.Problem(PLANE, {"probe": pq.Observed(v, grid[x], at=grid)})
    new = problem.with_readings("probe", grid[x] + 10 * grid[t], None, None, None).readings
    np.testing.assert_allclose(new.values, new.points @ [1, 10])
    with pytest.raises(ValueError, match="shape"):
        problem.with_readings("probe", grid[x].T, None, None, None)


@given(st.lists(st.booleans(), min_size=6, max_size=6), st.sampled_from([list, tuple]))
def test_a_mask_holds_inside_any_list(mask, kind):
    masked = np.ma.array(np.where(mask, -999.0, 1.0), mask=mask).reshape(2, 3)
    expected = np.where(mask, np.nan, 1).reshape(2, 3)
    for values in (kind(masked), kind(kind(row) for row in masked)):
        np.testing.assert_array_equal(as_numbers(values, "readings"), expected)


def test_blank_rows_are_left_out_and_counted():
    table = pd.DataFrame({"x": [0.1, None, 0.5], "u": [1, None, 2]})
    readings = decay(table.u, table).terms["probe"].readings
    assert (readings.values.tolist(), readings.missing) == ([1, 2], 1)
    assert pq.Table(table.x, table.u).points.tolist() == [0.1, 0.5]
    model = pq.PINN(decay(), seed=0)
    assert model.evaluate(table, table[["u"]]) == model.evaluate([0.1, 0.5], {"u": [1, 2]})
    with pytest.raises(ValueError, match="'x' is nan in row 1"):
        decay([1, 1.5, 2], table)


def test_a_column_cannot_set_an_unknown():
    model, points = pq.PINN(decay(), seed=0), {x: [0.5], k: [2]}
    for call in (
        lambda: model.predict(points),
        lambda: model.interval(u, pd.DataFrame(points)),
        lambda: model.update("probe", [1], points),
        lambda: decay([1], points),
    ):
        with pytest.raises(ValueError, match="'k', which is an unknown"):
            call()


@pytest.mark.parametrize("fact", ["positive", "nonnegative", "negative", "integer"])
def test_a_false_assumption_is_refused(fact):
    y = sp.Symbol("y", **{fact: True})
    w = sp.Function("w")(y)
    for key in (y, "y"):
        with pytest.raises(ValueError, match=f"'y' was created with {fact}=True"):
            pq.Problem(pq.Box({key: (-1, 1)}), {"slope": pq.Equation(w.diff(y), abs(y))})
    w = sp.Function("w", **{fact: True})(x)
    with pytest.raises(ValueError, match=f"'w' was created with {fact}=True"):
        pq.Problem(LINE, {"slope": pq.Equation(w.diff(x), abs(w))})


def test_a_true_assumption_is_kept():
    y, rate = sp.symbols("y rate", positive=True)
    w = sp.Function("w", real=True)(y)
    terms = {"slope": pq.Equation(w.diff(y), abs(rate))}
    problem = pq.Problem(pq.Box({y: (0, 1)}), terms, {rate: pq.Unknown(1)})
    assert problem.unknowns["rate"].lower == 0
    with pytest.raises(ValueError, match="'rate' was created with positive"):
        pq.Problem(pq.Box({y: (0, 1)}), terms, {rate: pq.Unknown(1, lower=-1)})


@pytest.mark.parametrize(
    ("problem", "middle"),
    [
        (lambda: rod(sp.Piecewise((1, abs(x - 0.5) < 0.1), (0, True))), 0.045),
        (lambda: rod(sp.Heaviside(sp.Min(x - 0.4, 0.6 - x))), 0.045),
        (lambda: rod(1, sp.Piecewise((10, abs(x - 0.5) < 0.1), (1, True))), 0.1205),
    ],
)
def test_a_condition_with_a_kink_is_solved(problem, middle):
    model = pq.PINN(problem(), seed=0)
    model.fit(verbose=0)
    assert model.predict([0.5])["u"] == pytest.approx(middle, rel=1e-3)


def test_an_ansatz_with_a_kink_is_refused_by_name():
    with pytest.raises(ValueError, match=r"ansatz for 'u'.*order 2"):
        pq.PINN(rod(ansatz={u: (0.5 - abs(x - 0.5)) * u}))


@pytest.mark.parametrize("name", ["csch", "acot", "asec", "acsc", "acoth", "acsch", "asech"])
def test_the_rarer_functions_and_their_slopes_agree_with_sympy(name):
    form, points = getattr(sp, name)(x), [0.3, 0.8] if name == "asech" else [-2.5, 1.5]
    for expression in (form, form.diff(x)):
        found = evaluate(lower(expression), {symbol("x"): tf.constant(points, "float64")})
        np.testing.assert_allclose(found, [float(expression.subs(x, p)) for p in points], 1e-12)
