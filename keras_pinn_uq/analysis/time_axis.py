"""The axis along which a solution evolves from its initial conditions, if there is one."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..domains import Domain, Region
from ..problem import Problem


@dataclass(frozen=True)
class TimeAxis:
    """An axis with conditions at one end only."""

    domain: Domain
    column: int

    def carries_waves(self, problem: Problem) -> bool:
        """Whether the equations are of first order in time, and diffuse no field they evolve."""
        time, evolved, diffused = self.domain.names[self.column], set(), set()
        for index, term in enumerate(problem.terms.values()):
            if term.region and term.region.dimension == self.domain.dimension > 1:
                for atom in (a for a in term.formula.atoms if a.name in problem.fields):
                    orders = dict(zip(problem.fields[atom.name], atom.orders, strict=True))
                    if sum(atom.orders) == 1 == orders.get(time):
                        evolved.add((index, atom.name))
                    elif sum(atom.orders) in (2, 4, 6):
                        diffused.add((index, atom.name))
        return bool(evolved) and not evolved & diffused


def find_time_axis(domain: Domain, regions: Sequence[Region]) -> TimeAxis | None:
    rng = np.random.default_rng(0)
    edges = [r.sample(64, rng) for r in regions if r.dimension < domain.dimension]
    if not edges:
        return None
    unit = domain.to_unit(np.vstack(edges))
    for column, axis in reversed(list(enumerate(domain.axes.values()))):
        ends = [end for end in (-1.0, 1.0) if np.isclose(unit[:, column], end, 0, 1e-9).any()]
        if len(ends) == 1 and not axis.periodic:
            return TimeAxis(domain, column)
    return None
