"""Expressions that are zero where a formula may jump."""

import sympy as sp
from sympy.core.relational import Relational

from ..domains import Region
from ..expressions import atoms_of, lower, symbol
from ..problem import Problem
from ..problem.given import Table
from .statement import parts_of

_KINKED = sp.Abs, sp.Min, sp.Max, sp.Piecewise
MOST_BRANCHES = 256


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
