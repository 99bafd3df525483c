"""Surfaces across which a coefficient or a source jumps."""

from collections.abc import Sequence

import numpy as np
import sympy as sp
from sympy.core.relational import Relational

from ..core.arrays import Array
from ..domains import Region
from ..domains.contour import Contour
from ..domains.regions import Planes
from ..expressions import applied, atoms_of, lower, symbol
from ..problem import Problem
from ..problem.given import Table
from ..problem.problem import Term
from .statement import equations, highest_order, orders_of, parts_of, value_at
from .steps import Line, coordinates_in, switches

GAP = 1e-8  # between the two sides at which a flux is compared, in the domain's size
PLANE_GAP = 1e-12  # the same for splines, in the coordinate's size
THIN = 0.01  # of a layer or a pulse, in the domain's size
_JUMPING = sp.Mod, sp.floor, sp.ceiling, sp.sign, sp.Heaviside
_KINKED = sp.Abs, sp.Min, sp.Max, sp.Piecewise
MOST_BRANCHES = 256


def kinks(problem: Problem) -> tuple[list[sp.Expr], list[Term]]:
    """Inputs that let the right derivative jump at each interface, and the flux conditions.

    Where only a source jumps, an equation of order m has a jump in the m-th derivative. Where the
    leading coefficient k does, the first derivative jumps so that k du/dn does not.
    """
    features: dict[tuple[sp.Expr, int], sp.Expr] = {}
    terms: list[Term] = []
    for term, expression, region in equations(problem, inner=True):
        for level in levels(problem, expression, region):
            named = {s.name for s in level.free_symbols}
            across = named & set(problem.domain.axes)
            # A level that jumps itself would pass its jumps on to the solution.
            if across != named or level.has(*_JUMPING):
                if _leading(problem, expression, across, level):
                    raise ValueError(
                        f"Term '{term.name}': an interface's place cannot be unknown, nor be given "
                        "through Mod, floor or another step. State each one, such as x < 0.4."
                    )
                continue
            contour = Contour(problem.domain, level)
            if not contour.found:
                continue
            order = highest_order(problem, across)
            if leading := _leading(problem, expression, across, level):
                order = max(sum(atom.orders) for atom in leading)
                widths = dict(zip(problem.domain.axes, contour.widths(), strict=True))
                gap = GAP * float(max(widths[name] for name in across))
                fluxes = _flux_jumps(problem, leading, level, gap, order)
                for number, flux in enumerate(fluxes, start=1 + len(terms)):
                    name = f"{term.name} (interface {number})"
                    terms.append(Term(name, problem.formula(lower(flux)), None, contour))
                order -= len(fluxes)
            if (level, order) not in features:
                others = [other for other, power in features if power == order]
                features[level, order] = ramp(problem, level, order, others)
    return list(features.values()), terms


def plane_fluxes(problem: Problem) -> list[Term]:
    """The flux conditions wherever a leading coefficient jumps along an axis of a box."""
    terms: list[Term] = []
    for name, axis in problem.domain.axes.items():
        found = {t: _highest(problem, e, {name}) for t, e, _ in equations(problem, inner=True)}
        found, coordinate = {term: own for term, own in found.items() if own}, symbol(name)
        gap = PLANE_GAP * (coordinate if axis.log else max(abs(axis.low), abs(axis.high)))
        places = [_jumps(problem, term, name, gap, [*own.values()]) for term, own in found.items()]
        if not (planes := Line(problem, name, {}).distinct(np.concatenate([[], *places]))).size:
            continue
        for term, leading in found.items():
            order = max(sum(atom.orders) for atom in leading)
            for flux in _flux_jumps(problem, leading, coordinate, gap, order):
                region, label = Planes(problem.domain, name, planes), f"interface {1 + len(terms)}"
                terms.append(
                    Term(f"{term.name} ({label})", problem.formula(lower(flux)), None, region)
                )
    return terms


def _jumps(problem: Problem, term: Term, name: str, gap: sp.Expr, forms: list[sp.Expr]) -> Array:
    """The steps along an axis at which one of these coefficients is not continuous."""
    found = [
        level for level, _ in switches(problem, forms) if name in coordinates_in(problem, level)
    ]
    if any({free.name for free in level.free_symbols} != {name} for level in found):
        raise ValueError(
            f"Term '{term.name}': an interface's place cannot be unknown, and splines need it to "
            "lie across one axis, such as x < 0.4."
        )
    if not found:
        return np.zeros(0)
    rng, starts = (
        np.random.default_rng(0),
        {n: problem.unknowns[n].start for n in problem.parameters},
    )
    steps, kept = Line(problem, name, starts).steps(forms), False
    for point in problem.domain.sample(16, rng):
        # Parameters that start alike would hide a jump from one to the other.
        others = {
            n: start * rng.uniform(1, 1.1) + 1e-9 * rng.random() for n, start in starts.items()
        }
        line = Line(problem, name, others | dict(zip(problem.domain.names, point, strict=True)))
        near = line.values(sp.sympify(gap), steps)
        for form in forms:
            fields = {a: rng.uniform(0.5, 1) for a in atoms_of(form) if a.name in problem.fields}
            sides = line.values(form.xreplace(fields), steps + np.outer([-2, -1, 1, 2], near))
            before, jump, after = np.abs(np.diff(sides, axis=0))
            kept |= jump > 10 * (before + after) + 1e-13 * np.abs(sides[1])
    return steps[kept]


def ramp(problem: Problem, level: sp.Expr, power: int, others: Sequence[sp.Expr] = ()) -> sp.Expr:
    """Zero where `level` is negative, and rising from there as its `power` to about 1.

    Close beside one of the `others` it would be all but the same input, and the solution would
    need huge weights. It is then their difference, magnified.
    """
    values = value_at(problem, level, problem.domain.sample(1024, np.random.default_rng(0)))
    size = float(max(np.nanmax(values), 0.1 * np.nanmax(np.abs(values))))

    def rising(start: sp.Expr) -> sp.Expr:
        return sp.Piecewise(((start / size) ** power, start > 0), (0, True))

    gaps = [gap for gap in (other - level for other in others) if gap.is_number]
    gap = min(gaps, key=abs, default=size)
    if 0 < abs(gap) < THIN * size:
        return (rising(level + gap) - rising(level)) * (size / gap)
    return rising(level)


def levels(problem: Problem, expression: sp.Expr, region: Region | None = None) -> list[sp.Expr]:
    """Expressions in coordinates and parameters that are zero where something may jump."""
    parts = [expression, *parts_of(region, sp.Basic)]
    found = [r.lhs - r.rhs for part in parts for r in part.atoms(Relational)]
    found += [step.args[0] for step in expression.atoms(sp.Heaviside, sp.sign)]
    for atom in atoms_of(expression):
        if isinstance(table := problem.given.get(atom.name), Table):
            found += [atom.args[0] - float(point) for point in table.jumps()[:100]]
    coordinates = set(map(symbol, problem.domain.axes))
    found = [f for f in found if not atoms_of(f) and f.free_symbols & coordinates]
    found = [b for f in found for b in _branches(f) if b.free_symbols & coordinates]
    oriented = {lower(-f if f.could_extract_minus_sign() else f) for f in map(sp.expand, found)}
    return sorted(oriented, key=sp.default_sort_key)


def _branches(level: sp.Expr) -> set[sp.Expr]:
    """Smooth expressions, one of which is zero wherever `level` is: |x| - 1 has two."""
    smooth, pending, budget = set(), [level], 2 * MOST_BRANCHES
    while pending:
        level = pending.pop()
        nodes = sp.preorder_traversal(level)
        kink = next((n for n in nodes if isinstance(n, _KINKED)), None)
        if kink is None:
            smooth.add(level)
        elif isinstance(kink, sp.Abs):
            pending += [level.xreplace({kink: side * kink.args[0]}) for side in (1, -1)]
        else:
            choices = [a.expr if isinstance(kink, sp.Piecewise) else a for a in kink.args]
            pending += [level.xreplace({kink: choice}) for choice in choices]
        budget -= 1
        if not budget:
            raise ValueError(
                f"A condition has more than {MOST_BRANCHES} cases of Abs, Min, Max and Piecewise."
            )
    return smooth


def _leading(
    problem: Problem, expression: sp.Expr, across: set[str], level: sp.Expr
) -> dict[sp.Expr, sp.Expr]:
    """The highest derivatives across `level` and their coefficients, if one of those jumps."""
    leading = _highest(problem, expression, across)
    return leading if any(level in levels(problem, c) for c in leading.values()) else {}


def _highest(problem: Problem, expression: sp.Expr, across: set[str]) -> dict[sp.Expr, sp.Expr]:
    """Those derivatives and their coefficients, if they are of order 2 or more."""
    orders = {
        a: sum(orders_of(problem, a).get(name, 0) for name in across) for a in atoms_of(expression)
    }
    highest = max(orders.values(), default=0)
    return {a: expression.diff(a) for a, order in orders.items() if order == highest > 1}


def _flux_jumps(
    problem: Problem, leading: dict[sp.Expr, sp.Expr], level: sp.Expr, gap: sp.Expr, order: int
) -> list[sp.Expr]:
    """The jumps of each flux that must be continuous: one for heat, two for a beam."""
    coordinates = [symbol(name) for name in problem.domain.axes]
    gradient = [level.diff(c) for c in coordinates]
    norm = sp.sqrt(sum(g**2 for g in gradient))
    normal = {c.name: g / norm for c, g in zip(coordinates, gradient, strict=True)}
    fluxes = []
    for _ in range(order // 2):
        reduced: dict[sp.Expr, sp.Expr] = {}
        for atom, coefficient in leading.items():
            orders = orders_of(problem, atom)
            for name in (name for name, count in orders.items() if count):
                lower_atom = applied(
                    atom.name, atom.args, [k - (n == name) for n, k in orders.items()]
                )
                share = coefficient * normal[name] * orders[name] / sum(orders.values())
                reduced[lower_atom] = reduced.get(lower_atom, 0) + share
        leading, flux = reduced, sp.Add(*(c * atom for atom, c in reduced.items()))
        ahead, behind = (
            flux.xreplace({c: c + side * gap * normal[c.name] for c in coordinates})
            for side in (1, -1)
        )
        fluxes.append(ahead - behind)
    return fluxes
