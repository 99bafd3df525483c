"""The ends of a periodic axis are one place, so a flux must be the same formula at both."""

import numpy as np
import sympy as sp

from ..expressions import atoms_of
from ..expressions.lowering import WithSteps
from ..problem import Problem
from .statement import highest_order, orders_of
from .steps import Line

TRIALS = 8
MISMATCH = 1e-4  # a period that was rounded is no jump


def refuse_jumps_at_seams(problem: Problem, form: WithSteps) -> None:
    rng, fields = np.random.default_rng(0), problem.fields
    for name in (name for name, axis in problem.domain.axes.items() if axis.periodic):
        parts = []
        for atom in atoms_of(form.expression):
            order = orders_of(problem, atom).get(name, 0)
            if order and order == highest_order(problem, {name}, atom.name):
                parts.append(form.regular(form.expression.diff(atom)))
            elif atom.name in form.steps and any(atom.orders):
                parts.append(form.steps[atom.name])
        for part in (part for part in parts if name in {free.name for free in part.free_symbols}):
            drawn = {a: sp.Float(rng.uniform(0.5, 1)) for a in atoms_of(part) if a.name in fields}
            starts = {
                n: problem.unknowns[n].start + 0.01 * rng.random() for n in problem.parameters
            }
            for point in problem.domain.sample(TRIALS, rng):
                others = dict(zip(problem.domain.names, point, strict=True))
                line = Line(problem, name, starts | others)
                places = line.axis.from_unit((1 - 1e-9) * np.linspace(-1, 1, 64))
                values = line.values(part.xreplace(drawn), places)
                if abs(values[0] - values[-1]) > MISMATCH * np.abs(values).max():
                    raise ValueError(
                        f"a coefficient of its flux differs between the ends of the periodic axis "
                        f"'{name}'. Shift the axis, so that the jump lies inside it; Mod repeats "
                        "a formula."
                    )
