"""What the calibration and pair plots hold."""

from types import SimpleNamespace

import numpy as np
import pytest
import sympy as sp
import tensorflow_probability as tfp
from matplotlib.figure import Figure

from keras_pinn_uq import plots

tfd = tfp.distributions
JOINT = tfd.MultivariateNormalTriL(np.array([10.0, -3]), np.array([[1, 0], [-0.8, 0.6]]))
POSTERIOR = SimpleNamespace(distribution=lambda names, joint: JOINT)


def test_a_law_half_as_wide_covers_half_as_much():
    truth = np.linspace(-1, 1, 2000)
    laws = {"right": tfd.Uniform(0 * truth - 1, 1), "narrow": tfd.Uniform(0 * truth - 0.5, 0.5)}
    _, right, narrow = plots.calibration(truth, laws, ax=Figure().subplots()).lines
    np.testing.assert_allclose(right.get_ydata(), right.get_xdata(), atol=2e-3)
    np.testing.assert_allclose(narrow.get_ydata(), narrow.get_xdata() / 2, atol=2e-3)
    assert narrow.get_label() == "narrow"


def test_pairs_show_the_correlation_and_the_truth():
    grid = Figure().subplots(2, 2)
    axes = plots.pairs(POSTERIOR, [sp.Symbol("a"), "b"], truth={"b": -2}, units={"a": "m"}, ax=grid)
    draws = np.asarray(axes[1, 0].collections[0].get_offsets())
    np.testing.assert_allclose(draws.mean(0), [10, -3], atol=0.1)
    assert np.corrcoef(draws.T)[0, 1] == pytest.approx(-0.8, abs=0.04)
    assert (axes[1, 0].get_xlabel(), axes[1, 0].get_ylabel()) == ("a (m)", "b")
    assert axes[1, 0].lines[0].get_ydata()[0] == axes[1, 1].lines[0].get_xdata()[0] == -2
    assert not axes[0, 1].axison


def test_a_true_value_of_something_not_drawn_is_refused():
    with pytest.raises(ValueError, match=r"\['c'\]"):
        plots.pairs(POSTERIOR, ["a", "b"], truth={"c": 1})
