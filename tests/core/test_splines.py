"""Bases, their packed form and the least-squares solves, against SciPy."""

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from scipy import interpolate

from keras_pinn_uq.core import least_squares as solvers
from keras_pinn_uq.core.basis import b_splines, halved, legendre
from keras_pinn_uq.core.spline import Form, Spline, derivatives

SEEDS = st.integers(0, 10**6).map(np.random.default_rng)


def drawn(rng, periodic=False):
    degree, breaks = int(rng.integers(2, 9)), np.cumsum(rng.uniform(0.1, 1, 12))
    repeats = rng.integers(1, degree, 12)
    return b_splines(breaks, degree, repeats, periodic), repeats


def values(basis, coefficients, points, order=0):
    indices, factors = basis.local(points, order)
    return np.vecdot(factors, coefficients[indices])


@given(SEEDS, st.integers(0, 2))
def test_b_splines_are_scipys(rng, order):
    basis, repeats = drawn(rng)
    repeats[[0, -1]] = basis.degree + 1
    coefficients, points = rng.normal(size=basis.size), rng.uniform(*basis.breaks[[0, -1]], 50)
    spline = interpolate.BSpline(basis.breaks.repeat(repeats), coefficients, basis.degree)
    found = values(basis, coefficients, points, order)
    np.testing.assert_allclose(found, spline(points, order), atol=1e-9)


@given(SEEDS, st.booleans(), st.booleans())
def test_a_finer_basis_holds_the_same_function(rng, periodic, discontinuous):
    basis, repeats = drawn(rng, periodic)
    breaks, counts = halved(basis.breaks), np.insert(repeats, range(1, 12), 1)
    finer = b_splines(breaks, basis.degree, counts, periodic)
    finer = legendre(breaks, basis.degree, periodic) if discontinuous else finer
    coefficients, points = rng.normal(size=basis.size), rng.uniform(*breaks[[0, -1]], 50)
    found = values(finer, finer.projected(basis, coefficients), points + periodic * np.ptp(breaks))
    np.testing.assert_allclose(found, values(basis, coefficients, points), atol=1e-11)


@pytest.mark.parametrize("periodic", [False, True])
def test_tensorflow_evaluates_a_packed_spline(periodic):
    rng = np.random.default_rng(1)
    bases = drawn(rng, periodic)[0], legendre(np.array([0, 0.3, 2]), 5)
    first, second = (rng.normal(size=basis.size) for basis in bases)
    spline = Spline(bases, np.multiply.outer(np.outer(first, second), [[1, 2], [3, 4]]))
    vector = np.r_[7, spline.coefficients.ravel(), spline.mesh()]
    at = [rng.uniform(*basis.breaks[[0, -1]], 40) for basis in bases]
    found = derivatives(tf.constant(vector), Form.of(vector), tf.constant(np.array(at)), [[2, 1]])
    expected = values(bases[0], first, at[0], 2) * values(bases[1], second, at[1], 1)
    np.testing.assert_allclose(found[:, 0, 1, 0], 3 * expected, atol=1e-8)
    np.testing.assert_array_equal(Spline.unpacked(vector).coefficients, spline.coefficients)


@given(SEEDS, st.sampled_from(["dense", "augmented", "banded"]))
def test_each_solve_is_least_squares(rng, kind):
    places = rng.permutation(30)
    columns = np.argsort(places)[np.arange(27).repeat(3)[:, None] + np.arange(4)]
    pattern = solvers.Pattern(np.arange(0, 325, 4), columns.ravel(), places)
    blocks, right = rng.normal(size=(324, 3, 2)), rng.normal(size=(243, 2))
    solver = {
        "dense": lambda: solvers.Dense(pattern.dense(blocks), False),
        "augmented": lambda: solvers.Augmented(pattern.matrix(blocks).tocsr()),
        "banded": lambda: solvers.Banded(pattern, blocks),
    }[kind]()
    expected = np.linalg.lstsq(pattern.matrix(blocks).toarray(), right)[0]
    np.testing.assert_allclose(solver.solve(right), expected, atol=1e-8)
    assert solver.null_space(2).size == 0
