"""What holds across a jump or an impulse comes from the equation, or the equation is refused."""

from pathlib import Path

import keras
import numpy as np
import pytest
import sympy as sp
import tensorflow as tf
from sympy import Derivative, DiracDelta, Heaviside, Piecewise

import keras_pinn_uq as pq
from tests.analysis.jump_cases import CASES, LINE, K, on_line, u, x
from tests.problems import fitted, relative_error

ENDS = (0, 0, 0), (0, 1, 1)


def assert_solves(model, exact):
    domain = model.problem.domain
    points = domain.sample(500, np.random.default_rng(0))
    assert model.report().converged
    truth = sp.lambdify(domain.symbols, exact)(*points.T)
    assert relative_error(model.predict(points)["u"], truth) < 1e-4


@pytest.mark.parametrize("name", CASES)
def test_the_default_solves_it(name):
    problem, exact = CASES[name]()
    assert_solves(fitted(problem), exact)


@pytest.mark.parametrize("name", ["whole_flux", "stepped_table", "hammer", "periodic_layers"])
def test_the_network_solves_it(name):
    problem, exact = CASES[name]()
    model = pq.PINN(problem, pq.layers.MLP(), seed=0)
    model.fit(verbose=0)
    assert_solves(model, exact)


def test_the_size_of_a_dose_is_inferred_and_saved(tmp_path):
    dose, sites = sp.Symbol("dose"), np.linspace(0.05, 1, 12)
    terms = {
        "decay": pq.Equation(u.diff(x), -u + dose * DiracDelta(x - 0.3)),
        "start": pq.Equation(u, 0, on=LINE.at(x, 0)),
        "assay": pq.Observed(u, 7 * np.exp(0.3 - sites) * (sites > 0.3), sites),
    }
    fitted(pq.Problem(LINE, terms, {dose: pq.Unknown(1, 0)})).save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    loaded.update("assay", 3 * np.exp(0.3 - sites) * (sites > 0.3))
    loaded.fit(verbose=0)
    assert loaded.report().parameters["dose"][0] == pytest.approx(3, rel=1e-4)


@pytest.mark.parametrize(
    "equation",
    [
        (K * (u.diff(x) + 1)).diff(x),
        K * u.diff(x, 2) - 1,
        (1 + Heaviside(x - 0.4)) * u.diff(x, 2) - 1,
        Piecewise((u.diff(x, 2), x < 0.4), (10 * u.diff(x, 2), True)) - 1,
        u.diff(x, 2) + u.diff(x) * DiracDelta(x - 0.4),
    ],
)
def test_an_ambiguous_jump_is_refused_with_both_spellings(equation):
    with pytest.raises(ValueError, match=r"'inside'.*ambiguous.*sp.Derivative\(K.*divide"):
        pq.PINN(on_line(equation, *ENDS))


@pytest.mark.parametrize(
    ("equation", "cause"),
    [
        (Derivative((1 + 9 * Heaviside(u - 0.5)) * u.diff(x), x), "solution itself"),
        (Derivative(Piecewise((1, u < 0.5), (10, True)) * u.diff(x), x), "solution itself"),
        (u.diff(x, 2) + Derivative(u + 5 * Heaviside(u - 0.5), x), "solution itself"),
        (u.diff(x, 2) + DiracDelta(x), "at an end"),
        (u.diff(x, 2) + DiracDelta((x - 0.5) ** 2), "touches zero"),
        (u.diff(x, 2) + DiracDelta(x - 0.5) ** 2, "jump|impulses"),
        (u.diff(x, 2) + DiracDelta(sp.Mod(x, 0.3) - 0.1), "smooth"),
        (u.diff(x, 2) + Heaviside(x - 0.5) * Derivative(sp.floor(4 * x), x), "that jumps"),
        (u.diff(x, 2) + Piecewise((DiracDelta(x - 0.5), u > 0), (0, True)), "inside a step"),
        (u.diff(x, 2) + u.diff(x, 2).subs(x, x / 2) + DiracDelta(x - 0.3), "elsewhere"),
        (Derivative(Piecewise((u, u < 0.5), (2 * u - 0.5, True)), x, 2), "solution itself"),
    ],
)
def test_a_delta_that_cannot_be_solved_is_refused(equation, cause):
    with pytest.raises(ValueError, match=f"'inside'.*({cause})"):
        pq.PINN(on_line(equation, *ENDS))


@pytest.mark.parametrize("conductivity", [K, 1 + x])
def test_a_jump_at_a_periodic_seam_is_refused(conductivity):
    terms = {"inside": pq.Equation(Derivative(conductivity * u.diff(x), x), u + 1)}
    with pytest.raises(ValueError, match=r"'inside'.*ends of the periodic axis"):
        pq.PINN(pq.Problem(pq.Box({x: pq.Axis(0, 1, periodic=True)}), terms))


def test_a_delta_in_a_condition_is_refused():
    with pytest.raises(ValueError, match=r"'end 0'.*DiracDelta"):
        on_line(u.diff(x), (0, 0, DiracDelta(x)))


def test_a_released_file_with_the_ambiguous_spelling_keeps_its_flux():
    model = keras.saving.load_model(Path(__file__).parents[1] / "saving/formats/1_layers.keras")
    exact = (sp.Min(x, 0.4) + sp.Max(x - 0.4, 0) / 10) / 0.46
    assert_solves(model, exact)
    assert_solves(fitted(model.problem), exact)


def layered(conductivity):
    def heat(at, fields, tape):
        flux = conductivity(at["x"], fields["u"]) * tape.gradient(fields["u"], at["x"])
        return tape.gradient(flux, at["x"])

    terms = {"heat": pq.Residual(heat), "ends": pq.Equation(u, x, on=LINE.edge())}
    return pq.Problem(LINE, terms, fields=[u])


@pytest.mark.parametrize("level", [lambda x, u: x - 0.4, lambda x, u: u - 0.5])
def test_a_jump_that_a_tape_would_drop_is_refused(level):
    with pytest.raises(ValueError, match=r"'heat'.*highest derivative along 'x' jumps"):
        pq.PINN(layered(lambda *both: 2 + tf.sign(level(*both))))
    pq.PINN(layered(lambda *both: 2 + tf.tanh(1e4 * level(*both))))
