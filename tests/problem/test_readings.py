"""Readings and points as users bring them."""

import numpy as np
import pandas as pd
import pytest
import sympy as sp
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes

import keras_pinn_uq as pq
from keras_pinn_uq.problem.points import as_points
from tests.problems import t, x

DOMAIN = pq.Box({x: (0, 100), t: (0, 10)})
u = sp.Function("u")(x, t)
TIMES = np.arange(10.0)
AT = {x: 30, t: TIMES}


def problem(values, at, **options):
    return pq.Problem(DOMAIN, {"gauge": pq.Observed(u, values, at=at, **options)})


def readings(values, at, **options):
    return problem(values, at, **options).terms["gauge"].readings


FORMS = st.sampled_from([np.array, list, pd.Series, lambda a: a[:, None], lambda a: a.astype(int)])


@given(FORMS, FORMS, st.integers(1, 10))
def test_every_form_gives_the_same_readings(value_form, point_form, count):
    times = TIMES[:count]
    found = readings(value_form(times**2), {x: 30, "t": point_form(times)})
    np.testing.assert_array_equal(found.values, times**2, strict=True)
    np.testing.assert_array_equal(found.points, np.c_[np.full(count, 30.0), times], strict=True)


@given(st.permutations(range(10)), st.permutations(range(10)))
def test_pandas_objects_pair_up_by_index(one, other):
    table = pd.DataFrame({"t": TIMES, "x": 30, "u": TIMES**2, "noise": 1 + TIMES})
    noise = pq.likelihoods.Gaussian(table["noise"])
    found = readings(table["u"].iloc[list(one)], table.iloc[list(other)], likelihood=noise)
    np.testing.assert_array_equal(found.points[:, 1], TIMES)
    np.testing.assert_array_equal(found.values, TIMES**2)
    np.testing.assert_array_equal(found.scale, 1 + TIMES)


@given(array_shapes(min_dims=0, max_dims=3, min_side=1, max_side=4))
def test_results_take_the_shape_of_the_points(shape):
    values = np.arange(np.prod(shape)).reshape(shape)
    points, found = as_points({t: 0.5, x: values}, DOMAIN)
    assert found == (shape[:1] if shape[1:] == (1,) else shape)
    np.testing.assert_array_equal(points, [[value, 0.5] for value in values.flat])


def with_cell(cell, dtype=float):
    values = TIMES.astype(dtype)
    values[4] = cell
    return values


@pytest.mark.parametrize(
    "values",
    [
        with_cell(np.nan),
        list(with_cell(None, object)),
        pd.Series(with_cell(np.nan), dtype="Float64"),
        np.ma.masked_equal(TIMES, 4),
    ],
)
def test_empty_cells_are_left_out(values):
    found = readings(values, AT)
    assert found.missing == 1
    np.testing.assert_array_equal(found.values, np.delete(TIMES, 4))
    np.testing.assert_array_equal(found.points[:, 1], found.values)


@pytest.mark.parametrize(
    ("values", "at", "message"),
    [
        (TIMES, {x: 30, t: TIMES[:9]}, "10 readings but 9 points"),
        (pd.Series(TIMES), pd.DataFrame({"x": 30, "t": TIMES[:9]}), "10 rows.* 9 points"),
        (with_cell(np.inf), AT, "inf in row 4"),
        (TIMES, {x: 30, t: with_cell(np.nan)}, "'t' is nan in row 4"),
        (TIMES, {x: 30, t: with_cell(np.inf)}, "'t' is inf in row 4"),
        (list(with_cell("21,86", object)), AT, "row 4.*21,86.*decimal comma"),
        (pd.Series(["21,86"] * 10), AT, "decimal comma"),
        (np.ma.array(["21,86"] * 10), AT, "decimal comma"),
        (np.ma.array(TIMES * 1j), AT, "complex"),
        (TIMES, {x: 30, t: 60 * TIMES}, r"'t' in \[0, 540\].*\[0, 10\]"),
        (TIMES, {x: 30, t: pd.to_timedelta(TIMES, "D")}, "durations"),
        (TIMES, {t: TIMES}, "lack the coordinate 'x'"),
        (TIMES, np.ones((2, 10)), r"shape \(N, 2\)"),
        (TIMES, {x: TIMES[:3], t: TIMES}, "agree in shape"),
        (TIMES * np.nan, AT, "no readings"),
        (pd.Series(TIMES, range(5, 15)), {x: 30, t: pd.Series(TIMES)}, "index"),
    ],
)
def test_bad_readings_are_refused(values, at, message):
    with pytest.raises((TypeError, ValueError), match=f"gauge.*{message}"):
        problem(values, at)


def test_a_sensor_is_the_readings_that_differ_only_in_the_last_coordinate():
    found = readings([1, 2, 3, 4], {x: [90, 30, 90, 30], t: [2, 2, 1, 1]})
    assert found.values.tolist() == [4, 2, 3, 1]
    assert found.follows.tolist() == [False, True, False, True]


def test_new_readings_at_the_old_points_pair_up_by_index():
    table = pd.DataFrame({"x": 30, "t": TIMES, "u": TIMES}).iloc[::-1]
    old = problem(table["u"], table)
    for values in (table["u"].sort_index() ** 2, table["u"].to_numpy() ** 2):
        found = old.with_readings("gauge", values, None, None, None).readings
        np.testing.assert_array_equal(found.values, found.points[:, 1] ** 2)
