"""Pulses, point-like sources and thin layers, which evenly spread points would miss.

No residual reveals a feature on which no point falls. Its place shows in the formula, though: it
is where a condition switches, an exponent peaks or a denominator dips. A formula that cannot be
read is scanned instead.
"""

import itertools
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import NamedTuple

import keras
import numpy as np
import sympy as sp
from scipy.spatial import KDTree
from sympy.core.function import AppliedUndef
from sympy.core.relational import Relational

from ..core.arrays import Array, Tensor
from ..domains import Region
from ..expressions import atoms_of, evaluate, symbol
from ..problem import Problem
from ..problem.formulas import Formula, SymbolicFormula
from ..problem.given import Table
from .statement import at_points
from .steps import is_plain_step

FLANK = 0.02  # half-axes; beyond it, ordinary points are dense enough
LEAST = 1e-12  # the shortest step
WALKERS = 128
SCAN = 256  # times the usual number of points
TRIES = 16  # moves that a walker tries at once
SURROUNDINGS = 48  # points at which a term is examined about each walker
TABLE_CLUES = 64
_STEEP_AT_ZERO = (
    *(sp.Heaviside, sp.sign, sp.Abs, sp.log),
    *(sp.tanh, sp.sech, sp.cosh, sp.erf, sp.erfc, sp.atan),
    *(sp.coth, sp.csch, sp.acot, sp.acsch, sp.atan2),
)


class Spots(NamedTuple):
    """Points in a region's narrow features, and the features' extents along each axis."""

    region: Region
    centres: Array
    extents: Array

    def are_thinner(self, axis: int, extent: float) -> bool:
        """Whether any lies across that axis, and is thinner than `extent` half-axes."""
        return bool(((self.extents[:, axis] > 0) & (self.extents[:, axis] < extent)).any())

    def sample(self, count: int, rng: np.random.Generator) -> Array:
        """In the features, and at all distances on their flanks, where a fit could hide a leap."""
        chosen = rng.permutation(max(count, len(self.centres)))[:count] % len(self.centres)
        extents = self.extents[chosen]
        growth = np.maximum(FLANK / np.maximum(extents, 1e-300), 1)
        growth = growth ** (rng.random((count, 1)) ** 3)
        steps = extents * growth * rng.standard_normal(extents.shape)
        return _moved(self.region, self.centres[chosen], steps)


def find_clues(
    problem: Problem, formula: Formula, knotted: bool = False, fields: Collection[str] = ()
) -> list[sp.Expr]:
    """Expressions in coordinates and parameters that are least where a feature may be.

    If steps are `knotted`, those that are sure to be found that way give none. A clue may read
    the `fields`, where they stand.
    """
    coordinates = set(map(symbol, problem.domain.axes))
    forms = sp.Tuple(getattr(formula, "expression", 0), *problem.ansatz.values())
    nodes = (n for n in sp.preorder_traversal(forms) if not (knotted and is_plain_step(problem, n)))
    found = (clue for node in nodes for clue in _clues(problem, node))

    def is_known(atom: sp.Expr) -> bool:
        if atom.name in fields:
            return atom.args == problem.field(atom.name).args
        return bool(fields) and atom.name in problem.given

    usable = (c for c in dict.fromkeys(found) if all(map(is_known, atoms_of(c))))
    return [clue for clue in usable if clue.free_symbols & coordinates]


def is_opaque(problem: Problem, formula: Formula) -> bool:
    layers = any(isinstance(problem.given.get(atom.name), keras.Layer) for atom in formula.atoms)
    return layers or not isinstance(formula, SymbolicFormula)


def scanned_width(region: Region) -> float:
    """The spacing of a scan's points, as a share of an axis."""
    return float((SCAN * _even_count(region)) ** (-1 / region.dimension))


def _even_count(region: Region) -> int:
    return 1024 if region.dimension == region.domain.dimension else 128


def find_spots(
    problem: Problem,
    region: Region,
    clues: list[sp.Expr],
    scan: bool,
    parameters: Mapping[sp.Symbol, Tensor],
    term_at: Callable[[Array], Array],
) -> Spots | None:
    """Follow the clues, and keep the places where `term_at` is unlike anything around them."""
    rng, domain = np.random.default_rng(0), region.domain
    even = region.sample(_even_count(region), rng)
    tree = KDTree(domain.to_unit(even))
    # The range about each even point, less a few at each end: those may have fallen on a feature.
    ranges = np.sort(term_at(even)[tree.query(tree.data, 32)[1]], 1)[:, [3, -4]]

    def cost(clue: sp.Expr, points: Array) -> Array:
        values = np.asarray(evaluate(clue, at_points(problem, points) | dict(parameters)))
        return np.where(np.isfinite(values), values, np.nan)

    def excess_at(points: Array, places: Array) -> Array:
        """How far the term at `points` is beyond what is usual at `places`."""
        values = term_at(points)
        low, high = ranges[tree.query(domain.to_unit(places))[1]].swapaxes(0, 1)
        margin = 2 * (high - low) + 1e-3 * np.maximum(abs(low), abs(high))
        return np.nan_to_num(np.maximum(values - high, low - values) - margin, posinf=0).max(1)

    centres = _descend(region, clues, cost, even, rng) if clues else even[:0]
    if scan:
        points = region.sample(SCAN * len(even), rng)
        excess = excess_at(points, points)
        centres = np.vstack([centres, rng.permutation(points[excess > 1e-9])[:WALKERS]])
    if not len(centres):
        return None
    places = centres.repeat(SURROUNDINGS, 0)
    steps = LEAST * (FLANK / LEAST) ** rng.random(places.shape) * rng.choice([-1, 1], places.shape)
    around = _moved(region, places, steps)
    excess = excess_at(around, places).reshape(len(centres), -1)
    core = excess > np.maximum(0.1 * excess.max(1, keepdims=True), 1e-9)
    offsets = np.abs(
        domain.to_unit(around).reshape(*core.shape, -1) - domain.to_unit(centres)[:, None]
    )
    extents, flanks = ((offsets * part[..., None]).max(1) for part in (core, excess > 1e-9))
    # A pole has a core of no width, and flanks that are plain to see. It needs no help.
    width, reach = (np.sort(each, 1)[:, -region.dimension] for each in (extents, flanks))
    kept = (width > 1e3 * LEAST) | ((width > 30 * LEAST) & (reach < 1e4 * LEAST))
    if not kept.any():
        return None
    centres, extents, peaks = centres[kept], extents[kept], excess.max(1)[kept]
    unit, pooled = domain.to_unit(centres), extents.copy()
    for centre, extent, peak in zip(unit, extents, peaks, strict=True):
        same = (np.abs(unit - centre) <= extent).all(1) & (peaks < 2 * peak)  # in one feature
        pooled[same] = np.maximum(pooled[same], extent)
    return Spots(region, centres, pooled)


def _clues(problem: Problem, node: sp.Basic) -> Iterator[sp.Expr]:
    def size(expression: sp.Expr) -> sp.Expr:
        return sp.Abs(expression, evaluate=False)

    if isinstance(node, Relational):
        yield size(node.lhs - node.rhs)
    elif isinstance(node, _STEEP_AT_ZERO):
        yield size(node.args[0])
    elif isinstance(node, sp.Min | sp.Max):
        yield from (size(a - b) for a, b in itertools.pairwise(node.args))
    elif isinstance(node, sp.floor | sp.ceiling | sp.Mod):
        periods = node.args[0] / node.args[1] if isinstance(node, sp.Mod) else node.args[0]
        yield size(sp.sin(sp.pi * periods, evaluate=False))
    elif isinstance(node, sp.exp):
        yield -node.args[0]
    elif isinstance(node, sp.Pow) and not (node.exp.is_number and abs(node.exp) <= 16):
        yield -node.exp * sp.log(size(node.base))
    elif isinstance(node, sp.Pow) and node.exp < 1:
        yield size(node.base)
    elif isinstance(node, AppliedUndef) and isinstance(
        table := problem.given.get(node.name), Table
    ):
        changes, widths = np.abs(np.diff(table.values)), np.diff(table.points)
        # A held value stands out by the step that leads to it.
        slopes = np.maximum(changes, np.r_[0, changes[:-1]] * bool(len(table.jumps()))) / widths
        for index in np.sort(np.argsort(-slopes)[:TABLE_CLUES]):
            yield size(node.args[0] - float(table.points[index] + widths[index] / 2))


def _descend(
    region: Region,
    clues: list[sp.Expr],
    cost: Callable[[sp.Expr, Array], Array],
    even: Array,
    rng: np.random.Generator,
) -> Array:
    """Random walks downhill, in ever shorter steps.

    A patch may be narrow along several axes, each with a clue of its own. So some walkers follow
    several clues that stand near one another in the formula.
    """
    dimension, count = region.dimension, len(clues)
    walkers = max(WALKERS, 4 * dimension**2 * count)
    others = rng.integers(-2 * dimension, 2 * dimension + 1, (walkers, dimension))
    others[:, 0] = 0
    followed = (np.arange(walkers)[:, None] + others) % count
    rows = [np.flatnonzero((followed == index).any(1)) for index in range(count)]
    units = [np.nan_to_num(np.ma.masked_invalid(cost(clue, even)).std()) or 1 for clue in clues]
    places, radii = region.sample(walkers, rng), np.ones(walkers)
    places, shape = rng.permutation(places), (walkers, TRIES, region.domain.dimension)
    for _ in range(100):
        steps = np.maximum(radii[:, None, None] * 10 ** rng.uniform(-1, 0, shape), LEAST)
        steps *= rng.choice([-1, 0, 1], shape)
        steps[:, 0] = 0
        tried = _moved(region, places.repeat(TRIES, 0), steps.reshape(-1, shape[2])).reshape(shape)
        costs = np.zeros(shape[:2])
        for clue, own, unit in zip(clues, rows, units, strict=True):
            costs[own] += cost(clue, tried[own].reshape(-1, shape[2])).reshape(-1, TRIES) / unit
        best = np.arange(walkers), np.where(np.isnan(costs), np.inf, costs).argmin(1)
        places, radii = tried[best], np.clip(np.abs(steps[best]).max(1), radii / 8, 1) * 2
        if radii.max() < 4 * LEAST:
            break
    return places


def _moved(region: Region, points: Array, steps: Array) -> Array:
    """After `steps` in half-axes. A point that would leave the region stays where it is."""
    domain, unit = region.domain, region.domain.to_unit(points)
    inner = region.dimension == domain.dimension

    def level(at: Array) -> Array:
        return domain.level(domain.from_unit(at), domain.scale)

    moved = unit + steps
    if not inner:
        # A step within rounding of an edge would pass for one along it.
        telling = np.sign(steps) * np.maximum(np.abs(steps), 1e-7)
        astray = ~region.contains(domain.from_unit(unit + telling))
        for _ in range(2):  # Newton's method, back to the boundary
            at, nudges = moved[astray], 1e-7 * np.eye(domain.dimension)
            slopes = np.stack([level(at + h) - level(at - h) for h in nudges], 1) / 2e-7
            moved[astray] -= slopes * (level(at) / np.maximum((slopes**2).sum(1), 0.1))[:, None]
    # A face's own coordinate stays exact, since a condition may test it.
    same = np.abs(moved - unit) < np.maximum(1e-4 * np.abs(steps), 1e-14)
    found = np.where(same, points, domain.from_unit(moved))
    ends = np.array([(axis.low, axis.high) for axis in domain.axes.values()]).T
    found = np.where(np.abs(np.abs(moved) - 1) < 1e-14, np.where(moved < 0, *ends), found)
    before, after = (domain.level(at, domain.scale) for at in (points, found))
    # Only what is truly in the region will do: a hair outside, a formula may be something else.
    on_edge = (np.abs(after) < np.abs(before) + 1e-14) | ~domain.touches(points)
    inside = region.contains(found) & (after < -1e-14 if inner else on_edge & domain.holds(found))
    return np.where(inside[:, None], found, points)
