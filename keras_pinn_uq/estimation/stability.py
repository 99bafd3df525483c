"""Missing conditions: a well-posed problem's gains stay the same as the waves get shorter."""

import numpy as np
from scipy import linalg

from ..analysis.statement import highest_order
from ..core.arrays import Array
from ..core.curvature import Factor, Linearization
from ..residuals.system import System
from .freedom import SOFTEST, loose_factor
from .probes import Probes

# The growth that shows one, with waves half as long. If a field has conditions all along the edge,
# a resonance that the longer waves missed is the likelier cause.
GROWTH, ENCLOSED_GROWTH = 1.5, 3
EDGE_POINTS = 1024


def unstable_gains(
    system: System, linear: Linearization, probes: Probes, fine: Factor, ranks: Array
) -> dict[str, float]:
    """For each field that has one, the largest gain that grows. `ranks` are the waves'."""
    rng, jacobian, found = np.random.default_rng(0), probes.stacked(len(ranks)), {}
    longer = ranks <= 0.5 ** min(system.trial.domain.dimension, 2)
    coarse = loose_factor(linear, jacobian, ranks > 0, longer)
    for field, rows in zip(probes.fields, np.split(jacobian, len(probes.fields)), strict=True):
        # Several, since a soft mode that is stable must not hide the next ones.
        before, after = (
            linalg.svdvals(rows @ factor.modes(rows, 3 * SOFTEST, rng))[:SOFTEST]
            for factor in (coarse, fine)
        )
        growth = after / np.maximum(before, 1e-100)
        if growth.max() > GROWTH and (growing := growth > _allowed_growth(system, field)).any():
            found[field] = float(after[growing][0])
    return found


def _allowed_growth(system: System, field: str) -> float:
    problem, domain = system.trial.problem, system.trial.domain
    edges = [
        region
        for index, region in system.regions.items()
        if region.dimension < domain.dimension
        and any(atom.name == field for atom in system.terms[index].formula.atoms)
    ]
    if not edges:  # it is a derivative of the others, as a vorticity is, so its gain grows anyway
        return np.inf
    if not domain.boundary():
        return ENCLOSED_GROWTH
    points = domain.edge().sample(EDGE_POINTS, np.random.default_rng(0))
    needed = max(highest_order(problem, set(domain.axes), field) // 2, 1)
    enclosed = np.min(sum(region.contains(points) * 1 for region in edges)) >= needed
    return ENCLOSED_GROWTH if enclosed else GROWTH
