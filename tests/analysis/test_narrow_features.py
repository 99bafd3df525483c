"""A feature on which no even point would fall is solved, or at least owned up to."""

import numpy as np
import pytest
import sympy as sp
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

import keras_pinn_uq as pq

pytestmark = pytest.mark.usefixtures("on_network")

x, y, t = sp.symbols("x y t")
DAY, DOSED, LIFE = 86400, 30000, 4e4
TIMES = np.linspace(0, DAY, 101)
SQUARE, DISC = pq.Box({x: (0, 1), y: (0, 1)}), pq.Disc({x: 0, y: 0}, 1)


def pulse(height, condition):
    return sp.Piecewise((height, condition), (0, True))


def dosed(source):
    """Decay from 1, with a source or a table of it."""
    u, q, day = sp.Function("u")(t), sp.Function("q")(t), pq.Box({t: (0, DAY)})
    tables = {q: source} if isinstance(source, pq.Table) else None
    terms = {
        "balance": pq.Equation(u.diff(t), (q if tables else source) - u / LIFE),
        "start": pq.Equation(u, 1, on=day.at(t, 0)),
    }
    return pq.PINN(pq.Problem(day, terms, given=tables), seed=0)


def after_a_dose(seconds):
    added = LIFE / seconds * np.expm1(seconds / LIFE) * np.exp((DOSED - TIMES) / LIFE)
    return np.exp(-TIMES / LIFE) + added * (TIMES > DOSED)


def plate(domain, source=0, edge=0):
    u = sp.Function("u")(x, y)
    terms = {
        "inside": pq.Equation(-u.diff(x, 2) - u.diff(y, 2), 1 + source),
        "edge": pq.Equation(u, edge, on=domain.edge()),
    }
    return pq.PINN(pq.Problem(domain, terms), seed=0)


def spots(model, index):
    return model.engine.discrete.sampler.narrow_features(model.engine.trial.layout().state(), index)


@pytest.mark.parametrize(
    ("source", "seconds"),
    [
        (pulse(0.5, (t > DOSED) & (t < DOSED + 2)), 2),
        (pq.Table([0, DOSED, DOSED + 60], [0, 1 / 60, 0], "previous"), 60),
    ],
)
def test_a_brief_dose_is_solved(source, seconds):
    model = dosed(source)
    model.fit(verbose=0)
    assert model.report().converged
    np.testing.assert_allclose(model.predict({t: TIMES})["u"], after_a_dose(seconds), atol=1e-4)


@pytest.mark.parametrize(
    "source",
    [
        pq.Table([0, DOSED, DOSED + 1, DOSED + 2, DAY], [0, 0, 1, 0, 0]),
        sp.exp(-sp.pi * (t - DOSED - 1) ** 2),
        pulse(0.5, sp.Mod(t - DOSED, DAY) < 2),
    ],
)
def test_a_dose_that_is_not_built_in_is_never_dropped(source):
    model = dosed(source)
    model.fit(epochs=3, verbose=0)
    low, high = model.interval("u", {t: TIMES})
    assert ((low < after_a_dose(2)) & (after_a_dose(2) < high)).all()
    assert "narrow feature at t = 3000" in repr(model.report())


def test_a_dose_inside_a_residual_is_not_dropped():
    def balance(at, fields, tape):
        dosing = tf.cast(tf.abs(at["t"] - DOSED - 1) < 1, "float64")
        return tape.gradient(fields["u"], at["t"]) + fields["u"] / LIFE - dosing / 2

    u, day = sp.Function("u")(t), pq.Box({t: (0, DAY)})
    terms = {"balance": pq.Residual(balance), "start": pq.Equation(u, 1, on=day.at(t, 0))}
    model = pq.PINN(pq.Problem(day, terms, fields=[u]), seed=0)
    model.fit(epochs=3, verbose=0)
    low, high = model.interval("u", {t: TIMES})
    assert ((low < after_a_dose(2)) & (after_a_dose(2) < high)).all()


def test_a_flux_briefer_than_an_onsets_leniency_is_not_dropped():
    u, rod = sp.Function("u")(x, t), pq.Box({x: (0, 1), t: (0, 1)})
    flash = pulse(1e7, (t > 0.4) & (t < 0.4 + 1e-7))
    terms = {
        "heat": pq.Equation(u.diff(t), u.diff(x, 2)),
        "flash": pq.Equation(-u.diff(x), flash, on=rod.at(x, 0)),
        "insulated": pq.Equation(u.diff(x), 0, on=rod.at(x, 1)),
        "start": pq.Equation(u, sp.cos(sp.pi * x), on=rod.at(t, 0)),
    }
    model = pq.PINN(pq.Problem(rod, terms), seed=0)
    model.fit(epochs=2, tolerance=0.02, verbose=0)
    low, high = model.interval(u, {x: 0.5, t: 1})
    assert low < 1 < high  # the flash's heat, spread over the rod


@settings(max_examples=6)
@given(st.floats(0.05, 0.95), st.floats(0.05, 0.95), st.floats(-7, -3), st.integers(0, 3))
def test_a_tiny_patch_is_found_wherever_it_is(across, up, exponent, kind):
    width, squared = 10**exponent, (x - across) ** 2 + (y - up) ** 2
    source = [
        sp.exp(-squared / width**2),
        1 / (1 + squared / width**2) ** 2,
        pulse(1, squared < width**2),
        pulse(1, (x > across) & (x < across + width) & (y > up) & (y < up + width)),
    ][kind]
    points = spots(plate(SQUARE, source / width**2), 0).sample(500, np.random.default_rng(0))
    assert (sp.lambdify([x, y], source)(*points.T) > 0.1).sum() > 10


@pytest.mark.parametrize("domain", [SQUARE, DISC])
def test_a_tiny_patch_of_an_edge_is_found(domain):
    found = spots(plate(domain, edge=sp.exp(-((x - 0.3) ** 2) / 1e-9)), 1)
    points = found.sample(200, np.random.default_rng(0))
    assert domain.edge().contains(points).all()
    assert (abs(points[:, 0] - 0.3) < 3e-5).sum() > 20


@pytest.mark.parametrize(
    ("domain", "source", "edge"),
    [
        (SQUARE, 1 / sp.sqrt(x), pulse(1, y >= 1)),
        (SQUARE, sp.Heaviside(x - 0.5), sp.exp(-30 * x)),
        (DISC, pulse(1, x**2 + y**2 < 1), sp.exp(x) * sp.Abs(y)),
    ],
)
def test_poles_wide_steps_and_tests_of_the_boundary_are_not_narrow(domain, source, edge):
    model = plate(domain, source, edge)
    assert spots(model, 0) is None
    assert spots(model, 1) is None


def test_a_feature_is_followed_as_a_parameter_moves_it():
    u, rod = sp.Function("u")(x), pq.Box({x: (0, 1)})
    place, strength = sp.symbols("place strength")
    terms = {
        "load": pq.Equation(u.diff(x, 2), strength * sp.exp(-((x - place) ** 2) / 1e-10)),
        "ends": pq.Equation(u, 0, on=rod.edge()),
        "gauge": pq.Observed(u, [0.1, 0.2], at={x: [0.2, 0.7]}),
    }
    unknowns = {place: pq.Unknown(0.3, lower=0), strength: pq.Unknown(0)}
    model = pq.PINN(pq.Problem(rod, terms, unknowns), seed=0)
    np.testing.assert_allclose(spots(model, 0).centres, 0.3, atol=1e-4)
    model.engine.trial.scalars.parameters.assign(np.log([2, 1]))
    np.testing.assert_allclose(spots(model, 0).centres, 0.6, atol=1e-4)


@pytest.mark.parametrize(
    "pulse",
    [
        sp.floor(x + 0.7) - sp.floor(x + 0.69999),
        sp.ceiling(x - 0.3) - sp.ceiling(x - 0.30001),
        sp.Mod(x - 0.30001, 1) - sp.Mod(x - 0.3, 1) + 1e-5,
    ],
)
def test_a_pulse_made_of_rounding_is_not_passed_over(pulse):
    line, w = pq.Box({x: (0, 1)}), sp.Function("w")(x)
    terms = {
        "dose": pq.Equation(w.diff(x), 1 + 1e5 * pulse),
        "at": pq.Equation(w, 0, line.at(x, 0)),
    }
    model = pq.PINN(pq.Problem(line, terms), seed=0)
    model.fit(epochs=3, verbose=0)
    low, high = model.interval(w, [1])
    assert low < 2 < high
