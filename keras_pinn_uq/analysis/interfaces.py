"""The surfaces across which something jumps, and the terms that hold on them."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import sympy as sp
import tensorflow as tf
from scipy.spatial import KDTree
from sympy.core.function import AppliedUndef

from ..core.arrays import Array, naming
from ..domains import Region
from ..domains.contour import Contour
from ..domains.regions import Planes
from ..expressions import applied, atoms_of, evaluate, lower, symbol
from ..expressions.lowering import STEPS, WithSteps, indicator
from ..problem import Problem
from ..problem.given_values import given_value
from ..problem.problem import Term
from .jumps import Crossing, Flux, Surface, derivative_order, steps_in
from .levels import levels
from .seams import refuse_jumps_at_seams
from .statement import equations, highest_order, orders_of
from .steps import Line, coordinates_in, switches

GAP = 1e-8  # between the two sides at which a flux is compared, in the domain's size
PLANE_GAP = 1e-12  # the same across an axis, in the coordinate's size
TRIALS = 256


def is_interface(term: Term) -> bool:
    return isinstance(term.region, Planes | Contour)


def interface_terms(problem: Problem) -> list[Term]:
    """For each surface on which an equation is singular, the jumps of its fluxes."""
    forms = {t.name: t.with_steps for t, _, _ in equations(problem, inner=True) if t.with_steps}
    found: dict[sp.Expr, dict[sp.Expr, Array]] = {}
    every: dict[sp.Expr, None] = {}
    for name, form in forms.items():
        with naming(f"Term '{name}'"):
            refuse_jumps_at_seams(problem, form)
            every |= (own := dict.fromkeys([*steps_in(problem, form), *form.switched]))
            for step in own:
                for level, places in _surfaces(problem, form, step):
                    found.setdefault(level, {})[step] = places
    terms: list[Term] = []
    for level, steps in found.items():
        region: Region = Contour(problem.domain, level)
        if level.is_Symbol:
            places = Line(problem, level.name, {}).distinct(np.concatenate([*steps.values()]))
            region = Planes(problem.domain, level.name, places)
        jumping = [step for step in every if step in steps or _jumps_on(problem, step, region)]
        fluxes = Crossing(problem, forms, Surface(level, jumping)).fluxes()
        for flux in fluxes:
            terms.append(_jump(problem, flux, region, 1 + len(terms)))
    return terms


def continuity_terms(problem: Problem, terms: Sequence[Term]) -> list[Term]:
    """A network's kink is there for all of its fields. These keep it from those that have none."""
    found: list[Term] = []
    for region in dict.fromkeys(term.region for term in terms):
        if not isinstance(region, Planes):
            continue
        own = [term for term in terms if term.region == region]
        free = [lowest_free_orders(problem, term, {region.name}) for term in own]
        power = min(order for orders in free for order in orders.values())
        for field, coordinates in problem.fields.items():
            end = min(
                (orders[field] for orders in free if field in orders),
                default=highest_order(problem, {region.name}, field),
            )
            for order in range(power, end):
                atom = applied(
                    field,
                    problem.field(field).args,
                    [order * (c == region.name) for c in coordinates],
                )
                found.append(
                    _jump(problem, Flux(field, atom, {atom}), region, 1 + len(terms) + len(found))
                )
    return found


def lowest_free_orders(problem: Problem, term: Term, across: set[str]) -> dict[str, int]:
    """By field, the derivative that an interface term lets jump: its highest on both sides."""
    found: dict[str, int] = {}
    for atom in term.formula.atoms:
        if atom.name in problem.fields and atom.args != problem.field(atom.name).args:
            order = sum(orders_of(problem, atom).get(name, 0) for name in across)
            found[atom.name] = max(found.get(atom.name, 0), order)
    return found


def _jump(problem: Problem, flux: Flux, region: Region, number: int) -> Term:
    if isinstance(region, Planes):
        shifts = {symbol(region.name): _plane_gap(problem, region.name)}
    else:
        assert isinstance(region, Contour)
        slopes = {c: region.level.diff(c) for c in map(symbol, problem.domain.axes)}
        gap = GAP * float(
            max(w for w, s in zip(region.widths(), slopes.values(), strict=True) if s != 0)
        )
        shifts = {
            c: gap * s / sp.sqrt(sum(g**2 for g in slopes.values())) for c, s in slopes.items()
        }
    # What is continuous is read on the surface itself.
    kept = {
        a: a for a in atoms_of(flux.expression) if a.name in problem.fields and a not in flux.free
    }
    ahead, behind = (
        flux.expression.xreplace(kept | {c: c + side * shift for c, shift in shifts.items()})
        for side in (1, -1)
    )
    with naming(f"Term '{flux.term}'"):
        return Term(
            f"{flux.term} (interface {number})",
            problem.formula(lower(ahead - behind)),
            None,
            region,
        )


def _jumps_on(problem: Problem, step: sp.Expr, region: Region) -> bool:
    """Whether a step that needs no interface of its own shares this one."""
    known = [level for level, _ in switches(problem, [step])]
    placed = any(level.has(*map(symbol, problem.parameters)) for level in known)
    if placed or any(atom.name in problem.fields for atom in atoms_of(step)):
        return False
    if isinstance(region, Contour):
        return region.level in levels(problem, step)
    assert isinstance(region, Planes)
    places, axis = _places(problem, region.name, step, False), problem.domain.axes[region.name]
    gaps = KDTree(axis.to_unit(region.values)[:, None]).query(axis.to_unit(places)[:, None])[0]
    return bool((gaps < 4 * PLANE_GAP).any())


def _plane_gap(problem: Problem, name: str) -> sp.Expr:
    axis = problem.domain.axes[name]
    return PLANE_GAP * (symbol(name) if axis.log else sp.Float(max(-axis.low, axis.high)))


def _surfaces(problem: Problem, form: WithSteps, step: sp.Expr) -> Iterator[tuple[sp.Expr, Array]]:
    """Those on which a step matters: each one's level, and if that is a coordinate, its places."""
    derived, leading = _roles(problem, form, step)
    derived = max(derived, step in form.switched)
    if any(atom.name in problem.fields for atom in atoms_of(step)):
        if (derived or max(leading.values(), default=0) > 1) and _jumps_somewhere(problem, step):
            raise ValueError(
                "a step that the solution itself places is differentiated, or multiplies a second "
                "derivative. Give it a width, as with tanh."
            )
        return
    known = [
        level
        for level, _ in switches(problem, [step])
        if derived or coordinates_in(problem, level) & {*leading}
    ]
    if any(
        level.has(*map(symbol, problem.parameters)) and coordinates_in(problem, level)
        for level in known
    ):
        raise ValueError("the place of an interface or an impulse cannot be unknown.")
    impulse = any(delta.args[0] == step.args[0] for delta in form.expression.atoms(sp.DiracDelta))
    if impulse and step.args[0].has(*STEPS):
        raise ValueError("the argument of DiracDelta must be smooth. Add one for each impulse.")
    for name in problem.domain.axes:
        if any(coordinates_in(problem, level) == {name} for level in known):
            if impulse and coordinates_in(problem, step) == {name}:
                _refuse_grazing(problem, name, step.args[0])
            if (places := _places(problem, name, step, derived > 1)).size:
                yield symbol(name), places
    if not any(len(coordinates_in(problem, level)) > 1 for level in known):
        return
    slanted = [level for level in levels(problem, step) if len(coordinates_in(problem, level)) > 1]
    if derived < 2 and not _jumps_somewhere(problem, step):
        return
    if not slanted or any(level.has(*STEPS) for level in slanted):
        raise ValueError("a slanted interface cannot be given through Mod, floor or a table.")
    for level in slanted:
        if Contour(problem.domain, level).found:
            yield level, np.zeros(0)
        elif impulse:
            raise ValueError("the line of its DiracDelta could not be traced.")


def _roles(problem: Problem, form: WithSteps, step: sp.Expr) -> tuple[int, dict[str, int]]:
    """How often it is differentiated; and the order of each top derivative that it multiplies."""
    nodes = form.expression.atoms(AppliedUndef, sp.DiracDelta)
    own = (n for n in nodes if next(steps_in(problem, form._replace(expression=n)), None) == step)
    derived = max((derivative_order(problem, form, node) for node in own), default=0)
    leading: dict[str, int] = {}
    for atom in (a for a in atoms_of(form.expression) if a.name in problem.fields):
        for name, order in orders_of(problem, atom).items():
            if order and order == highest_order(problem, {name}, atom.name):
                coefficient = form._replace(expression=form.expression.diff(atom))
                found = [*steps_in(problem, coefficient)]
                pieces = (own for own in found if isinstance(own, sp.Piecewise))
                if step in found + [indicator(p, n) for p in pieces for n in range(len(p.args))]:
                    leading[name] = order
    return derived, leading


def _refuse_grazing(problem: Problem, name: str, level: sp.Expr) -> None:
    line = Line(problem, name, {})
    values = line.values(level, line.grid)
    nil = np.abs(values) <= 1e-8 * np.abs(values).max()
    if nil[[0, -1]].any() or (nil[1:-1] & (values[:-2] * values[2:] > 0)).any():
        raise ValueError(
            f"it has an impulse at an end of '{name}', or where the argument of DiracDelta only "
            "touches zero. At an end, put its effect into the condition there."
        )


def _places(problem: Problem, name: str, step: sp.Expr, kinks: bool) -> Array:
    """The steps along an axis at which it is not continuous; or with `kinks`, all of them."""
    rng, steps = np.random.default_rng(0), Line(problem, name, {}).steps([step])
    if kinks or not steps.size:
        return steps
    kept = np.zeros(len(steps), bool)
    count = 64 if len(step.free_symbols) > 1 else 1
    for point in problem.domain.sample(count, rng):
        line = Line(
            problem,
            name,
            _generic(problem, rng) | dict(zip(problem.domain.names, point, strict=True)),
        )
        near = line.values(_plane_gap(problem, name), steps)
        kept |= _is_jump(line.values(step, steps + np.outer([-2, -1, 1, 2], near)))
    # Between the points that were tried, a small inclusion may jump too.
    patchy = len(coordinates_in(problem, step)) > 1 and (np.any(kept) or _is_flat(step))
    return steps[kept | patchy]


def _is_flat(step: sp.Expr) -> bool:
    return not isinstance(step, sp.Piecewise) or all(pair.expr.is_number for pair in step.args)


def _generic(problem: Problem, rng: np.random.Generator) -> dict[str, float]:
    """Parameters that start alike would hide a jump from one to the other."""
    starts = {name: problem.unknowns[name].start for name in problem.parameters}
    return {n: start * rng.uniform(1, 1.1) + 1e-9 * rng.random() for n, start in starts.items()}


def _is_jump(sides: Array) -> Array:
    """From values at two points on either side."""
    before, jump, after = np.abs(np.diff(sides, axis=0))
    return jump > 10 * (before + after) + 1e-13 * np.abs(sides[1])


def _jumps_somewhere(problem: Problem, step: sp.Expr) -> bool:
    """Unless it is a Piecewise whose branches meet, as bisection between random values shows."""
    if _is_flat(step):
        return True
    rng, fields = np.random.default_rng(0), [a for a in atoms_of(step) if a.name in problem.fields]
    points = problem.domain.sample(2 * TRIALS, rng).T
    sizes = rng.choice([-1, 1], (len(fields), 2 * TRIALS)) * 10 ** rng.uniform(
        -6, 8, (len(fields), 2 * TRIALS)
    )
    keys, ends = (
        [*map(symbol, problem.domain.axes), *fields],
        np.split(np.vstack([points, sizes]), 2, 1),
    )
    parameters: Mapping = {
        symbol(n): tf.constant(v, "float64") for n, v in _generic(problem, rng).items()
    }
    branch = sp.Piecewise(*((number, pair.cond) for number, pair in enumerate(step.args)))

    def at(expression: sp.Expr, values: Array) -> Array:
        known = {**parameters, **dict(zip(keys, tf.constant(values), strict=True))}
        for atom in (atom for atom in atoms_of(step) if atom not in known):
            known[atom] = given_value(problem, atom, known, [known[keys[0]]])
        return np.broadcast_to(evaluate(expression, known), TRIALS)

    low, high = ends
    first = at(branch, low)
    crossed = first != at(branch, high)
    for _ in range(80):
        stays = at(branch, middle := (low + high) / 2) == first
        low, high = np.where(stays, middle, low), np.where(stays, high, middle)
    near = 1e-9 * np.sign(ends[1] - ends[0]) * np.abs(low) + (high - low)
    return bool(
        (crossed & _is_jump(np.array([at(step, low + k * near) for k in (-2, -1, 1, 2)]))).any()
    )
