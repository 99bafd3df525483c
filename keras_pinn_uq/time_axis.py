"""Marching in time: a stretch of the domain that starts at the initial conditions and grows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..arrays import Array
from ..domains import Domain, Region

WINDOWS = (0.06, 0.12, 0.2, 0.3, 0.4, 0.5, 0.62, 0.74, 0.87, 1)  # fractions of the time axis


@dataclass(frozen=True)
class TimeAxis:
    """An axis with conditions at one end only, which is `start` in unit coordinates."""

    domain: Domain
    column: int
    start: float

    def squeeze(self, points: Array, fraction: float) -> Array:
        """Move points into the first `fraction` of the axis."""
        axis, moved = list(self.domain.axes.values())[self.column], points.copy()
        unit = axis.to_unit(points[:, self.column])
        moved[:, self.column] = axis.from_unit(self.start + fraction * (unit - self.start))
        return moved


def find_time_axis(domain: Domain, regions: Sequence[Region]) -> TimeAxis | None:
    rng = np.random.default_rng(0)
    edges = [r.sample(64, rng) for r in regions if r.dimension < domain.dimension]
    if not edges:
        return None
    unit = domain.to_unit(np.vstack(edges))
    for column, axis in reversed(list(enumerate(domain.axes.values()))):
        ends = [end for end in (-1.0, 1.0) if np.isclose(unit[:, column], end, 0, 1e-9).any()]
        if len(ends) == 1 and not axis.periodic:
            found = TimeAxis(domain, column, ends[0])
            if domain.contains(found.squeeze(domain.sample(256, rng), 0.3)).all():
                return found
    return None
