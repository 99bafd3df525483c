"""Edges, sections and selections: their samples, their refusals and their files."""

import functools
import json

import numpy as np
import pytest
import sympy as sp

from keras_pinn_uq import Axis, Box, Disc, PointCloud, Polygon
from keras_pinn_uq.domains import Region
from keras_pinn_uq.domains.config import from_config, to_config
from keras_pinn_uq.expressions import lower
from keras_pinn_uq.expressions.lowering import Lowered

x, y, t = sp.symbols("x y t")
LINE, BOX = Box({x: (0, 1)}), Box({x: (-1, 1), y: (-1, 1)})
SQUARE = Polygon((x, y), [(-1, -1), (1, -1), (1, 1), (-1, 1)])
HOLE = Disc({x: 0, y: 0}, 0.5)
PLATE = SQUARE - HOLE
HEATED = PLATE * Box({t: (0, 2)})

# Every axis is 2 long, so these measures are physical ones.
REGIONS = {
    "plate": (lambda: PLATE, 2, 4 - np.pi / 4),
    "walls": (lambda: HEATED.edge(), 2, 16 + 2 * np.pi),
    "lids": (lambda: HEATED.edge(Box({t: (0, 2)})), 2, 8 - np.pi / 2),
    "upper": (lambda: HEATED.edge(SQUARE).where(y > 0.5), 2, 6),
    "start": (lambda: HEATED.at(t, 0), 2, 4 - np.pi / 4),
    "side": (lambda: PLATE.at(x, 1), 1, 2),
    "side of edge": (lambda: PLATE.edge().at(x, 1), 1, 2),
    "through hole": (lambda: PLATE.at(y, 0.3), 1, 1.2),
    "probe": (lambda: HEATED.at(x, 0.8) & HEATED.at(y, 0), 1, 2),
    "arc": (lambda: PLATE.edge(HOLE) & PLATE.where((x > 0) & ~(y < 0)), 1, np.pi / 4),
    "three faces": (lambda: BOX.at(x, -1) | BOX.at(x, 1) | BOX.at(y, 1) | BOX.at(x, 1), 1, 6),
    "slit": (lambda: BOX.where(abs(y - 0.123) < 1e-7), 2, 4e-7),
    "speck": (lambda: BOX.where((x - 0.3) ** 2 + (y - 0.7) ** 2 < 1e-10), 2, np.pi * 1e-10),
    "inlet": (lambda: BOX.edge().where((x <= -1) & (abs(y - 0.2) < 1e-6)), 1, 2e-6),
    "periodic": (
        lambda: (Box({x: Axis(-1, 1, periodic=True), y: (-1, 1)}) - HOLE).edge(),
        1,
        4 + np.pi,
    ),
}


def sample(region, count, seed=0):
    return region.sample(count, np.random.default_rng(seed))


@pytest.mark.parametrize("name", REGIONS)
def test_measure_and_samples(name):
    build, dimension, measure = REGIONS[name]
    region = build()
    assert region.dimension == dimension
    assert region.measure == pytest.approx(measure, rel=2e-3, abs=0)
    for count in (1, 2, 7, 1001):
        points = sample(region, count)
        assert points.shape == (count, region.domain.dimension)
        assert region.contains(points).all()
    np.testing.assert_array_equal(points, sample(region, 1001))
    assert not np.array_equal(points, sample(region, 1001, seed=1))
    assert region.contains(region.near(points, 0.1, np.random.default_rng(0))).all()


@pytest.mark.parametrize("count", [128, 4000])
def test_leading_runs_are_in_proportion_to_measure(count):
    edge = sample(PLATE.edge(), 4000)[:count]
    assert PLATE.edge(HOLE).contains(edge).sum() == pytest.approx(count / (1 + 8 / np.pi), abs=2)
    inner = sample(HEATED, 4000)[:count]
    octants = np.bincount((inner > [0, 0, 1]) @ [1, 2, 4])
    assert np.abs(octants - count / 8).max() < 3 + count / 400


def test_conditions_at_points():
    np.testing.assert_array_equal(sample(PLATE.at(x, 1).at(y, 1), 9), [[1, 1]])
    np.testing.assert_array_equal(sample(BOX.at(x, 0) & BOX.at(y, 0.25), 9), [[0, 0.25]])
    np.testing.assert_allclose(sample(PLATE.edge(HOLE).at(x, 0.3), 9), [[0.3, -0.4], [0.3, 0.4]])
    np.testing.assert_array_equal(sample(LINE.edge().where(x > 0.5), 9), [[1]])
    np.testing.assert_array_equal(sample(LINE.edge() | LINE.at(x, 1), 9), [[0], [1]])
    mixed = sample(BOX.at(x, 1) | BOX.at(x, 0).at(y, 0), 9)
    assert sorted(mixed[:, 0]) == [0] + 8 * [1]


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: LINE.at(x, 2), "outside the range"),
        (lambda: LINE.at(y, 0), "not a coordinate"),
        (lambda: LINE.where(x > 2), "selects nothing"),
        (lambda: LINE.where(x >= 1), "selects nothing"),
        (lambda: LINE.where(sp.false), "selects nothing"),
        (lambda: PLATE.where(x**2 + y**2 < 0.2), "selects nothing"),
        (lambda: PLATE.edge(HOLE).where(y > 0.6), "selects nothing"),
        (lambda: LINE.where(x == 0), "use `.at"),
        (lambda: LINE.where(x), "needs a relation"),
        (lambda: LINE.where(sp.Function("u")(x) > t), r"not \['t', 'u'\]"),
        (lambda: PLATE.at(x, 0).at(y, 0), "No point"),
        (lambda: BOX.at(x, 0) & BOX.at(x, 1), "No point"),
        (lambda: (SQUARE | HOLE).edge(HOLE), "No part"),
        (lambda: PLATE.edge(Disc({x: 1, y: 0}, 0.2)), "No part"),
        (lambda: PLATE.edge(Box({t: (0, 1)})), "takes a shape"),
        (lambda: Box({x: Axis(0, 1, periodic=True)}).edge(), "no boundary"),
        (lambda: PLATE.edge() | SQUARE.edge(), "same domain"),
        (lambda: functools.reduce(lambda r, _: r.at(x, 0), range(30), BOX), "limit of 20 levels"),
    ],
)
def test_bad_regions_are_refused(build, message):
    with pytest.raises((ValueError, TypeError), match=message):
        build()


def test_where_keeps_a_lowered_condition():
    condition = lower(x > sp.pi / 4)
    assert BOX.where(x > sp.pi / 4).condition == condition
    assert BOX.where(Lowered(condition)).condition is condition
    assert BOX.where(x > 0) != BOX.where(x > 0.1)


EXAMPLES = {
    "Box": lambda: BOX,
    "Disc": lambda: HOLE,
    "Polygon": lambda: Polygon((y, x), [(0, 0), (0, 1), (1, 0)]),
    "PointCloud": lambda: PointCloud((x,), [0.2, 0.5, 0.7], [0, 1], [-1, 1]),
    "Union": lambda: HOLE | Disc({y: 0, x: 0.5}, 0.5),
    "Intersection": lambda: HOLE & Box({x: (0, 1), y: (0, 1)}),
    "Difference": lambda: PLATE - Disc({x: 1, y: 1}, 0.1),
    "Product": lambda: HEATED,
    "Edge": lambda: HEATED.edge(HOLE),
    "Section": lambda: PLATE.edge().at(x, 1),
    "Where": lambda: PLATE.where((sp.sin(sp.pi * x) > y / 3) | (x > 0.9)),
    "RegionUnion": lambda: PLATE.edge(HOLE) | PLATE.at(x, 1),
    "Planes": lambda: Region.KINDS["Planes"](BOX, "x", [0.2, 0.5]),
    "Contour": lambda: Region.KINDS["Contour"](BOX, lower(x + y / 2)),
}


@pytest.mark.parametrize("kind", sorted(Region.KINDS))
def test_every_kind_of_region_survives_a_file(kind):
    region = EXAMPLES[kind]()
    loaded = from_config(json.loads(json.dumps(to_config(region))))
    assert type(loaded).__name__ == kind
    assert (loaded, loaded.domain, hash(loaded)) == (region, region.domain, hash(region))
    np.testing.assert_array_equal(sample(loaded, 50), sample(region, 50))


def test_a_selection_does_not_repeat_its_places_through_time():
    points = sample(HEATED.edge(SQUARE).where(y > 0.5), 64)
    assert len(np.unique(points[:, :2].round(3), axis=0)) > 55
