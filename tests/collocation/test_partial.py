"""Equations in space on splines, against closed forms."""

import numpy as np
import sympy as sp

import keras_pinn_uq as pq
from tests.collocation.cases import ENDS, ROD, START, check, field, stated
from tests.problems import t, x

y = sp.Symbol("y")
MODES = np.arange(1, 400)[:, None]


def heat(*conditions, domain=ROD, **options):
    return stated(domain, (field.diff(t), 0.1 * field.diff(x, 2)), *conditions, **options)


def test_a_step_in_the_initial_values_diffuses():
    def exact(at, time):
        waves = np.cos(MODES * np.pi * at) * np.exp(-0.1 * (MODES * np.pi) ** 2 * time)
        return 0.3 + np.sum(2 / np.pi / MODES * np.sin(0.3 * MODES * np.pi) * waves, 0)

    check(heat((field, sp.Heaviside(0.3 - x), START), (field.diff(x), 0, ENDS)), exact)


def test_waves_do_not_grow_from_the_walls():
    exact = sp.sin(2 * sp.pi * x) * sp.cos(40 * sp.pi * t)
    starts = (field, exact, START), (field.diff(t), 0, START)
    check(stated(ROD, (field.diff(t, 2), 400 * field.diff(x, 2)), *starts, (field, 0, ENDS)), exact)


def test_a_soliton_goes_round_a_ring():
    ring = pq.Box({x: pq.Axis(-15, 15, periodic=True), t: (0, 2)})
    exact = sum(2 / sp.cosh(x - 11 - 4 * t + 30 * turn) ** 2 for turn in (0, 1))
    kdv = field.diff(t) + 6 * field * field.diff(x) + field.diff(x, 3)
    check(stated(ring, (kdv, 0), (field, exact, ring.at(t, 0))), exact)


def test_initial_values_finer_than_the_first_mesh_are_not_aliased():
    exact = sp.sin(24 * sp.pi * x) * sp.exp(-t)
    diffusion = field.diff(t), field.diff(x, 2) / (24 * sp.pi) ** 2
    model = check(stated(ROD, diffusion, (field, exact, START), (field, 0, ENDS)), exact)
    assert len(model.history.epoch) == 1


def test_a_loggers_table_is_a_boundary_condition():
    times, logger = np.linspace(0, 1, 4001), sp.Function("logger")(t)
    exact = sp.exp(-5 * x) * sp.sin(5 * t - 5 * x)
    given = {logger: pq.Table(times, np.sin(5 * times), "cubic")}
    walls = (field, logger, ROD.at(x, 0)), (field, exact, ROD.at(x, 1))
    check(heat((field, exact, START), *walls, given=given), exact)


def test_a_field_of_time_alone_is_coupled_to_a_wall():
    tank, exact = sp.Function("tank")(t), sp.exp(x + 0.1 * t)
    walls = (field, tank, ROD.at(x, 0)), (field, exact, ROD.at(x, 1))
    filling = tank.diff(t), 0.1 * field.diff(x), ROD.at(x, 0)
    check(heat((field, exact, START), (tank, 1, START), filling, *walls), exact)


def test_a_clamped_plate():
    square, sag = pq.Box({x: (0, 1), y: (0, 1)}), sp.Function("u")(x, y)
    exact = (sp.sin(sp.pi * x) * sp.sin(2 * sp.pi * y)) ** 2
    bending = sum(n * (sag - exact).diff(x, a, y, 4 - a) for n, a in ((1, 4), (2, 2), (1, 0)))
    edges = (sag, 0, square.edge()), (pq.normal_derivative(sag), 0, square.edge())
    check(stated(square, (bending, 0), *edges), exact)


def test_two_axes_and_time():
    box, own = pq.Box({t: (0, 1), x: (0, 1), y: (0, 1)}), sp.Function("u")(t, x, y)
    exact = sp.sin(3 * x + 1) * sp.cos(4 * y) * sp.exp(-2.5 * t)
    walls = box.at(t, 0) | box.at(x, 0) | box.at(x, 1) | box.at(y, 0) | box.at(y, 1)
    diffusion = own.diff(t), 0.1 * (own.diff(x, 2) + own.diff(y, 2))
    check(stated(box, diffusion, (own, exact, walls)), exact)


def test_a_front_invades_an_unstable_state():
    strip = pq.Box({x: (0, 90), t: (0, 25)})
    exact = (1 + sp.exp((x - 10) / 6**0.5 - 5 * t / 6)) ** -2
    fisher = field.diff(t), field.diff(x, 2) + field * (1 - field)
    check(
        stated(strip, fisher, (field, exact, strip.at(t, 0) | strip.at(x, 0) | strip.at(x, 90))),
        exact,
    )


def test_a_small_wave_on_a_deep_level():
    speed, exact = (
        sp.Function("v")(x, t),
        1e3 + sp.cos(2 * sp.pi * x) * sp.cos(20 * sp.pi * t) / 100,
    )
    laws = (field.diff(t), -10 * speed.diff(x)), (speed.diff(t), -10 * field.diff(x))
    check(stated(ROD, *laws, (field, exact, START), (speed, 0, START | ENDS)), exact)
