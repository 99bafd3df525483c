"""Measures, samples, normals and corners against closed forms."""

import numpy as np
import pytest
import sympy as sp
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

from keras_pinn_uq import Axis, Box, Disc, PointCloud, Polygon

x, y, z, t = sp.symbols("x y z t")
SQUARE = Polygon((x, y), [(0, 0), (1, 0), (1, 1), (0, 1)])
HOLE = Disc({y: 0.3, x: 0.25}, 0.1)
ELL = SQUARE - Box({y: (0.5, 1), x: (0.5, 1)})
TIME = Box({t: (0, 1)})


def sample(region, count=1000, seed=0):
    return region.sample(count, np.random.default_rng(seed))


def physical(region):
    """The measure in physical units; for an edge, the domain's bounding box must be a cube."""
    scale = region.domain.scale
    whole = region.dimension == len(scale)
    return region.measure * (scale.prod() if whole else scale[0] ** region.dimension)


def ring_cloud():
    angles = np.linspace(0, 2 * np.pi, 200, endpoint=False)
    circle = np.stack([np.cos(angles), np.sin(angles)], 1)
    interior = sample(Disc({x: 0, y: 0}, 1) - Disc({x: 0, y: 0}, 0.5), 2000)
    rim, normals = np.vstack([circle, circle[::2] / 2]), np.vstack([3 * circle, -circle[::2]])
    return PointCloud((x, y), interior, rim, normals)


@settings(max_examples=15)
@given(st.lists(st.floats(0.2, 1), min_size=4, max_size=12), st.booleans(), st.floats(-7, 5))
def test_star_polygon_has_its_area_perimeter_normals_and_corners(radii, clockwise, decades):
    size, step = 10**decades, 2 * np.pi / len(radii)
    angles = 0.3 + step * np.arange(len(radii))
    ring = size * np.array(radii)[:, None] * np.stack([np.cos(angles), np.sin(angles)], 1)
    star = Polygon((x, y), ring[::-1] if clockwise else ring)
    area = size**2 * np.sin(step) / 2 * np.dot(radii, np.roll(radii, 1))
    assert physical(star) == pytest.approx(area, rel=1e-9, abs=0)
    assert physical(star.where(x > -2 * size)) == pytest.approx(area, rel=2e-3, abs=0)
    sides = np.roll(ring, -1, 0) - ring
    assert star.edge().measure == pytest.approx(np.linalg.norm(sides / star.scale, axis=1).sum())
    outward = sides[:, ::-1] * [1, -1] / np.linalg.norm(sides, axis=1, keepdims=True)
    np.testing.assert_allclose(star.normals(ring + 0.3 * sides), outward, atol=1e-12)
    assert sum(np.pi - corner.opening for corner in star.corners()) == pytest.approx(2 * np.pi)
    points = sample(star.edge())
    assert np.linalg.norm(points[:, None] - ring, axis=2).min() > 1e-9 * size


@settings(max_examples=10)
@given(st.floats(0.05, 1.95))
def test_two_discs_combine_to_the_areas_of_a_lens(apart):
    a, b = Disc({x: 0, y: 0}, 1), Disc({y: 0, x: apart}, 1)
    angle = np.arccos(apart / 2)
    lens = 2 * angle - np.sin(2 * angle)
    for shape, area in [(a & b, lens), (a | b, 2 * np.pi - lens), (a - b, np.pi - lens)]:
        assert physical(shape) == pytest.approx(area, rel=5e-3)
    assert physical((a - b).edge(b)) == pytest.approx(2 * angle)
    points = sample((a - b).edge(b))
    np.testing.assert_allclose((a - b).normals(points), [apart, 0] - points, atol=1e-12)


@pytest.mark.parametrize(
    ("count", "volume"), [(1, 2), (2, np.pi), (3, 4 * np.pi / 3), (5, 8 * np.pi**2 / 15)]
)
def test_ball_in_any_dimension(count, volume):
    ball = Disc({f"x{i}": 0 for i in range(count)}, 1)
    assert ball.measure == pytest.approx(volume)
    assert ball.edge().measure == pytest.approx(count * volume)
    assert np.mean(sample(ball, 4000) ** 2) == pytest.approx(1 / (count + 2), rel=0.02)
    points = sample(ball.edge(), 4000)
    np.testing.assert_allclose(np.mean(points**2, 0), 1 / count, rtol=0.02)
    np.testing.assert_allclose(ball.normals(points), points, atol=1e-12)


def test_thin_and_tiny_parts_are_sampled_exactly():
    annulus = Disc({x: 0, y: 0}, 1) - Disc({x: 0, y: 0}, 0.999)
    assert annulus.measure == pytest.approx(np.pi * (1 - 0.999**2), rel=0.02)
    points = sample(annulus, 4000)
    assert np.abs(np.hypot(*points.T) - 0.9995).max() <= 5.0001e-4
    assert np.ptp(np.histogram(np.arctan2(*points.T), 8)[0]) < 100
    assert len(np.unique(annulus.near(points, 0.1, np.random.default_rng(0)), axis=0)) == 4000
    pin = Disc({x: 0.3, y: 0.6}, 1e-4)
    offsets = sample((SQUARE - pin).edge(pin)) - [0.3, 0.6]
    np.testing.assert_allclose(np.hypot(*offsets.T), 1e-4, rtol=1e-11)
    np.testing.assert_allclose(
        (SQUARE - pin).normals(offsets + pin.centre), -1e4 * offsets, 0, 1e-9
    )


def test_sides_that_shapes_share_are_boundary_once_or_not_at_all():
    assert physical(ELL.edge()) == pytest.approx(4)
    assert ELL.contains([[1, 0.75], [1, 1], [1, 0.5], [0.5, 0.75]]).tolist() == [0, 0, 1, 1]
    assert ELL.outside([[1, 0.75], [1, 0.25]]).numpy().astype(bool).tolist() == [True, False]
    halves = Box({x: (0, 0.5), y: (0, 1)}) | Box({x: (0.5, 1), y: (0, 1)}) | SQUARE
    assert physical(halves.edge()) == pytest.approx(4)
    assert len(halves.corners()) == 4
    seamed = Box({x: (0, 1), y: (0, 1)}) | Box({x: (1, 2), y: (0, 1)})
    assert not seamed.edge().contains(np.array([[1, 0.5]]))
    notched = seamed - Box({x: (0.5, 1), y: (0.2, 0.8)})
    np.testing.assert_array_equal(notched.normals([[1, 0.5]]), [[-1, 0]])
    bitten = Box({x: (0, 1), y: (0, 1), z: (0, 1)}) - Box(dict.fromkeys((x, y, z), (0.5, 1)))
    assert physical(bitten.edge()) == pytest.approx(6, rel=1e-3)


def test_corners_are_those_that_survive():
    def openings(shape):
        return {tuple(c.point.round(9)): round(np.degrees(c.opening)) for c in shape.corners()}

    right = dict.fromkeys([(0, 0), (1, 0), (0, 1), (1, 0.5), (0.5, 1)], 90)
    assert openings(ELL) == right | {(0.5, 0.5): 270}
    assert set(openings(SQUARE - Disc({x: 0, y: 0}, 0.3))) == {(1, 0), (1, 1), (0, 1)}
    wedge = Polygon((y, x), [(-1, 0), (1, 0), (-1, 2)]) & Box({x: (-1, 3), y: (0, 3)})
    assert openings(wedge) == {(0, 0): 90, (1, 0): 45, (0, 1): 45}
    assert openings(Box({x: (0, 1)}) * Box({y: (0, 1)})) == openings(SQUARE)
    for corner in ELL.corners():
        assert ELL.edge().contains(corner.point + 1e-7 * corner.edges).all()
        assert ELL.contains([corner.point + 0.01 * corner.bisector])


def test_product_keeps_log_and_periodic_axes():
    other = Box({t: Axis(1e-4, 1, log=True), z: Axis(0, 1, periodic=True)})
    domain = other * (SQUARE - HOLE)
    assert domain.symbols == (t, z, x, y)
    for region in (domain, domain.edge(HOLE)):
        assert np.median(sample(region)[:, 0]) == pytest.approx(1e-2, rel=0.1)
    points = sample(domain.edge(HOLE).at(t, 1e-4))
    expected = np.hstack([np.zeros((1000, 2)), ([0.25, 0.3] - points[:, 2:]) / 0.1])
    np.testing.assert_allclose(domain.normals(points), expected, atol=1e-12)
    assert domain.edge().contains(points).all()
    assert not domain.edge().contains(np.array([[1, 0.5, 0.7, 0.7]]))
    assert domain.contains([[0.1, 7, 0.7, 0.7], [2, 0, 0.7, 0.7]]).tolist() == [True, False]
    np.testing.assert_array_equal(domain.normals([[1, 0.5, 0.7, 0.7]]), [[1, 0, 0, 0]])


def test_far_from_the_origin():
    hole = Disc({x: 5e6 + 0.5, y: 0.5}, 0.2)
    domain = Box({x: (5e6, 5e6 + 1), y: (0, 1)}) - hole
    assert physical(domain.edge()) == pytest.approx(4 + 0.4 * np.pi)
    assert domain.edge(hole).contains(sample(domain.edge(hole))).all()


def test_point_cloud_draws_its_own_points_and_knows_its_hole():
    cloud = ring_cloud()
    assert cloud.measure == pytest.approx(0.75 * np.pi, rel=0.03)
    assert len(np.unique(sample(cloud, 2000), axis=0)) > 1900
    assert cloud.contains(cloud.interior).all()
    assert not cloud.contains([[0, 0], [0.4, 0.1], [0.9, 0.9], [9, 1]]).any()
    points = sample((cloud * TIME).edge().where(x**2 + y**2 < 0.5))
    np.testing.assert_allclose((cloud * TIME).normals(points), points * [-2, -2, 0], atol=1e-12)
    with pytest.raises(ValueError, match="must point outward"):
        PointCloud((x, y), cloud.interior, cloud.rim, -cloud.outward)
    with pytest.raises(ValueError, match="300 boundary points but 299 normals"):
        PointCloud((x, y), cloud.interior, cloud.rim, cloud.outward[1:])


@pytest.mark.parametrize("build", [lambda: (ELL - HOLE) * TIME, lambda: ring_cloud() * TIME])
def test_graphs_agree_with_eager_for_any_count(build, tmp_path):
    domain = build()

    def both(points):
        return domain.distance(points), domain.normals(points)

    signature = [tf.TensorSpec([None, 3], "float64")]
    module = tf.Module()
    module.both = tf.function(both, input_signature=signature)
    tf.saved_model.save(module, tmp_path)
    loaded = tf.saved_model.load(tmp_path)
    points = np.vstack([sample(domain.edge(), 20), [[0.25, 0.3, 0.5], [1, 0.75, 0], [9, 9, 9]]])
    distance, normals = both(points)
    assert np.abs(distance[:20]).max() < 1e-12 < 1 < distance[-1]
    np.testing.assert_allclose(np.linalg.norm(normals, axis=1), 1)
    for graph in (loaded.both, tf.function(both, input_signature=signature, jit_compile=True)):
        for found, expected in zip(graph(points), (distance, normals), strict=True):
            np.testing.assert_allclose(found, expected, atol=1e-12)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Polygon((x, y), [(0, 0), (1, 1), (1, 0), (0, 1)]), "crosses or touches"),
        (lambda: Polygon((x, y), [(0, 0), (1, 1), (2, 2)]), "crosses or touches"),
        (lambda: Polygon((x, y), [(0, 0), (1, 1), (0, 0)]), "at least 3"),
        (lambda: Polygon((x, y), np.zeros((5000, 2))), "limit of 2000"),
        (lambda: Polygon((x, "x"), [(0, 0), (1, 0), (0, 1)]), "both named 'x'"),
        (lambda: Disc({x: 0}, 0), "above 0"),
        (lambda: HOLE - SQUARE, "difference of these shapes is empty"),
        (lambda: SQUARE - SQUARE, "is empty"),
        (lambda: SQUARE & Disc({x: 1.9, y: 1.9}, 1), "is empty"),
        (lambda: SQUARE | TIME, "same coordinates"),
        (lambda: SQUARE * HOLE, "both have"),
        (lambda: SQUARE - SQUARE.edge(), "Only shapes"),
        (lambda: ring_cloud() - HOLE, "PointCloud cannot"),
        (lambda: Box({x: Axis(0.1, 1, log=True), y: (0, 1)}) - HOLE, "log axis 'x'"),
        (lambda: type(ELL)(SQUARE, *[HOLE] * 200), "limit of 200 shapes"),
    ],
)
def test_bad_shapes_are_refused(build, message):
    with pytest.raises((ValueError, TypeError), match=message):
        build()
