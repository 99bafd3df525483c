"""What the figures hold, drawn from a model whose answers are known."""

import ast
import io
from pathlib import Path
from types import SimpleNamespace

import matplotlib.pyplot as plt
import numpy as np
import pytest
import sympy as sp
import tensorflow_probability as tfp
from matplotlib.figure import Figure

import keras_pinn_uq as pq
from keras_pinn_uq.posteriors.base import central_interval
from keras_pinn_uq.posteriors.queries import Uncertainty

x, t = sp.symbols("x t")
u = sp.Function("u")(x, t)
NOT_MATHS = r"$\nonsense{$"


class Known:
    """u = x t, with deviations 0.3 and 0.4, on a domain without 0.4 < x < 0.6."""

    def __init__(self):
        domain = pq.Box({x: (0, 1), t: pq.Axis(1, 100, log=True)})
        readings = pq.Observed(u, [2.5, 7.0, 1.0], at={x: [0.2, 0.8, 0.9], t: [10, 10, 1]})
        terms = pq.Problem(domain, {"gauge": readings, "law": pq.Equation(u.diff(x), t)}).terms
        holed = SimpleNamespace(
            axes=domain.axes, contains=lambda p: domain.contains(p) & (abs(p[:, 0] - 0.5) > 0.1)
        )
        self.problem = SimpleNamespace(domain=holed, terms=terms)

    def predict(self, points):
        assert self.problem.domain.contains(points).all()
        return {"u": points.prod(1)}

    def distribution(self, quantity, points):
        return tfp.distributions.Normal(self.predict(points)["u"], 0.5)

    def interval(self, quantity, points, level):
        return central_interval(self.distribution(quantity, points), level)

    def uncertainty(self, quantity, points):
        return Uncertainty(np.full(len(points), 0.3), np.full(len(points), 0.4))

    def evidence(self, term, points):
        return pq.distributions.NormalInverseGamma(np.zeros(len(points)), 4, 2, 36)


@pytest.fixture(scope="module")
def model():
    yield Known()
    plt.close("all")


def upper_edge_at_zero(ax):
    corners = ax.collections[0].get_paths()[0].vertices
    return corners[corners[:, 0] == 0, 1].max()


@pytest.mark.parametrize(
    ("options", "deviation"),
    [({}, 0.5), ({"part": "epistemic"}, 0.4), ({"part": "aleatoric", "evidence": "law"}, 6)],
)
def test_band_has_its_width_a_gap_and_the_readings_on_its_line(model, options, deviation):
    given = Figure().subplots()
    ax = pq.plots.band(model, "gauge", {t: 10}, level=0.9, ax=given, **options)
    assert ax is given
    assert upper_edge_at_zero(ax) == pytest.approx(1.644854 * deviation)
    along, fit = ax.lines[0].get_data()
    np.testing.assert_allclose(fit, np.where(abs(along - 0.5) > 0.1, 10 * along, np.nan))
    np.testing.assert_allclose(ax.collections[1].get_offsets(), [[0.2, 2.5], [0.8, 7]])


def test_noise_shows_the_misfit_within_two_sigma(model):
    ax = pq.plots.noise(model, "gauge", {"t": 10}, truth=lambda x, t: 0.25, units={t: "s"})
    assert upper_edge_at_zero(ax) == pytest.approx(0.6)
    assert [line.get_ydata()[0] for line in ax.lines] == [0.5, -0.5]
    np.testing.assert_allclose(ax.collections[1].get_offsets(), [[0.2, 0.5], [0.8, -1]])
    assert ax.get_title() == "t = 10 s"


def test_maps_are_masked_and_labelled_with_literal_text(model):
    units = {"x": NOT_MATHS, u: NOT_MATHS}
    axes = pq.plots.solution_maps(model, u, lambda x, t: x * t + t, count=7, units=units)
    true, predicted, error = (ax.collections[0] for ax in axes)
    assert true.get_clim() == predicted.get_clim() == pytest.approx((0, 200))
    assert error.get_array().mask.all(0).tolist() == [False] * 3 + [True] + [False] * 3
    np.testing.assert_allclose(error.get_array()[:, 0], np.geomspace(1, 100, 7))
    assert (axes[0].get_xlabel(), axes[0].get_yscale()) == (f"x ({NOT_MATHS})", "log")
    axes[0].figure.savefig(io.BytesIO())


@pytest.mark.parametrize(("evidence", "expected"), [(False, [0.3, 0.4]), (True, [6, 3])])
def test_uncertainty_maps_hold_standard_deviations(model, evidence, expected):
    axes = pq.plots.uncertainty_maps(model, "law", evidence=evidence, count=5)
    assert [ax.get_title() for ax in axes] == ["Aleatoric", "Epistemic"]
    assert [ax.collections[0].get_array().mean() for ax in axes] == pytest.approx(expected)


def test_history_keeps_negative_losses_odd_names_and_sparse_entries():
    logs = {"_a_loss": [1, 0.1, -2, -3], NOT_MATHS: [np.inf, 3, 2, 1], "val_loss": [2, 1]}
    ax = pq.plots.history(logs)
    assert [entry.get_text().strip() for entry in ax.get_legend().get_texts()] == list(logs)
    assert ax.get_ylim()[0] < -3
    assert ax.lines[2].get_xdata().tolist() == [2, 4]
    ax.figure.savefig(io.BytesIO())
    assert pq.plots.history(logs, "val_loss").get_yscale() == "log"


@pytest.mark.parametrize(
    ("draw", "cause"),
    [
        (lambda m: pq.plots.band(m, u), "needs 1 free"),
        (lambda m: pq.plots.band(m, u, {"z": 1}), r"names \['z'\]"),
        (lambda m: pq.plots.band(m, u, {t: 500}), "No point with t = 500"),
        (lambda m: pq.plots.band(m, u, {t: 1}, part="noise"), "`part`"),
        (lambda m: pq.plots.band(m, u, {t: 1}, level=95), "`level`"),
        (lambda m: pq.plots.noise(m, "law", {t: 1}), "no readings.*gauge"),
        (lambda m: pq.plots.solution_maps(m, "v", np.add), "not one of the fields"),
        (lambda m: pq.plots.solution_maps(m, u, lambda x, t: x[:3]), "gave shape"),
        (lambda m: pq.plots.uncertainty_maps(m, u, ax=Figure().subplots()), "2 axes"),
        (lambda m: pq.plots.history({"loss": [1]}, "los"), "entries"),
    ],
)
def test_bad_requests_are_refused(model, draw, cause):
    with pytest.raises(ValueError, match=cause):
        draw(model)


def test_importing_leaves_matplotlib_alone():
    for path in Path(pq.plots.__file__).parent.glob("*.py"):
        for node in ast.parse(path.read_text("utf-8")).body:
            if isinstance(node, ast.Import | ast.ImportFrom):
                assert "matplotlib" not in ast.unparse(node), path
