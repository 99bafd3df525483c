"""Given functions, layered materials, steps in time and hard constraints."""

import keras
import numpy as np
import pytest
import sympy as sp
from scipy import special
from scipy.interpolate import interp1d

import keras_pinn_uq as pq
from tests.problems import GRID, LEFT, LINE, RIGHT, fitted, relative_error, t, u, x

pytestmark = pytest.mark.usefixtures("method")

k = sp.Function("k")
ENDS = {"left": pq.Equation(u, 0, on=LEFT), "right": pq.Equation(u, 1, on=RIGHT)}


def check(model, points, truth, tmp_path=None):
    assert model.report().converged
    assert relative_error(model.predict(points)["u"], truth) < 2e-4
    if tmp_path:
        model.save(tmp_path / "model.keras")
        laws = [
            m.distribution("u", points)
            for m in (model, keras.saving.load_model(tmp_path / "model.keras"))
        ]
        np.testing.assert_allclose(
            *(np.stack([law.mean(), law.stddev()]) for law in laws), 1e-9, 1e-14
        )


@pytest.mark.parametrize(
    ("conductivity", "given"),
    [
        (sp.Piecewise((1, x < 0.3), (20, True)), None),
        (1 + 19 * sp.Heaviside(x - 0.3), None),
        (k(x), {k: pq.Table([0, 0.3], [1, 20], "previous")}),
    ],
)
def test_the_flux_is_continuous_through_a_layered_wall(conductivity, given, tmp_path):
    terms = {"heat": pq.Equation(sp.Derivative(conductivity * u.diff(x), x), 0), **ENDS}
    resistance = np.minimum(GRID, 0.3) + np.maximum(GRID - 0.3, 0) / 20
    problem = pq.Problem(LINE, terms, given=given)
    check(fitted(problem), GRID, resistance / resistance[-1], tmp_path)


def test_a_step_in_a_source_leaves_the_slope_continuous():
    terms = {"heat": pq.Equation(u.diff(x, 2), sp.Piecewise((0, x < 0.5), (8, True))), **ENDS}
    check(fitted(pq.Problem(LINE, terms)), GRID, 4 * np.maximum(GRID - 0.5, 0) ** 2)


def test_a_conductivity_that_depends_on_the_field_comes_from_a_layer(tmp_path):
    layer = keras.layers.Dense(1, dtype="float64")
    layer.build((None, 1))
    layer.set_weights([np.array([[3.0]]), np.array([1.0])])
    terms = {"heat": pq.Equation((k(u) * u.diff(x)).diff(x), 0), **ENDS}
    model = fitted(pq.Problem(LINE, terms, given={k: layer}))
    check(model, GRID, (np.sqrt(1 + 15 * GRID) - 1) / 3, tmp_path)
    assert layer.get_weights()[0] == 3


@pytest.mark.parametrize("interpolation", ["previous", "linear", "cubic"])
def test_a_table_is_integrated_as_scipy_would(interpolation):
    knots, values, fine = [0, 0.3, 0.5, 0.8, 1], [1, -2, 0, 3, 1], np.linspace(0, 1, 200001)
    integral = np.cumsum(interp1d(knots, values, interpolation)(fine)) / len(fine)
    terms = {"fill": pq.Equation(u.diff(x), k(x)), "left": ENDS["left"]}
    model = fitted(pq.Problem(LINE, terms, given={k: pq.Table(knots, values, interpolation)}))
    check(model, GRID, integral[::2000])


def test_a_table_that_is_too_short_is_refused():
    with pytest.raises(ValueError, match=r"'fill'.*covers \[0, 0.5\]"):
        pq.Problem(
            LINE, {"fill": pq.Equation(u.diff(x), k(x))}, given={k: pq.Table([0, 0.5], [1, 2])}
        )


def test_an_ansatz_holds_exactly(tmp_path):
    terms = {"heat": pq.Equation(u.diff(x, 2), u)}
    model = fitted(pq.Problem(LINE, terms, ansatz={u: x + x * (1 - x) * u}))
    check(model, GRID, np.sinh(GRID) / np.sinh(1), tmp_path)
    assert model.predict([0, 1])["u"].tolist() == [0, 1]


def test_a_heater_switched_on_and_off_does_not_spoil_the_solution():
    field, slab = sp.Function("u")(x, t), pq.Box({x: (0, 8), t: (0, 1)})
    terms = {
        "heat": pq.Equation(field.diff(t), field.diff(x, 2)),
        "heater": pq.Equation(-field.diff(x), sp.Piecewise((1, t < 0.5), (0, True)), slab.at(x, 0)),
        "start": pq.Equation(field, 0, on=slab.at(t, 0)),
        "far": pq.Equation(field, 0, on=slab.at(x, 8)),
    }
    model = fitted(pq.Problem(slab, terms), tolerance=1e-2)
    xs, ts = np.meshgrid(np.linspace(0, 8, 41), np.linspace(0.01, 1, 41))

    def heated(time):
        root = np.sqrt(np.maximum(time, 1e-30))
        return 2 * root / np.sqrt(np.pi) * np.exp(-((xs / 2 / root) ** 2)) - xs * special.erfc(
            xs / 2 / root
        )

    assert relative_error(model.predict({x: xs, t: ts})["u"], heated(ts) - heated(ts - 0.5)) < 1e-2
