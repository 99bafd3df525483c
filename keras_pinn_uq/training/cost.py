"""The memory that a fit and its posterior take, beyond what the model holds already."""

from ..core import chunks
from ..core.curvature import KEPT_BYTES
from ..estimation import Discretization
from ..estimation.assessor import reading_size
from ..residuals.batch import BLOCK
from .epochs import point_counts
from .progress import Iterate
from .settings import Settings


def memory_needs(
    discrete: Discretization, iterate: Iterate, settings: Settings
) -> dict[str, float]:
    """Bytes, by the part of the job that takes them."""
    system, trial, state = discrete.system, discrete.trial, iterate.state
    readings = sum(len(system.readings_of(index).values) for index in system.observed)
    if discrete.splines:  # their own size is found as they go, and has its limits
        return {f"{readings:,} readings": 8 * readings * reading_size(len(state.directions))}
    rows = sum(point_counts(discrete, state, settings, iterate.status.doublings).values())
    directions, jets = len(state.directions), system.evaluator.jets_per_row(state.layout)
    published = any(noise.likelihood.objective for noise in discrete.noises)
    whole = not settings.second_order and (published or chunks.divide(rows, 8 * jets).rounds == 1)
    per_point = 40 * (2 + len(trial.fields) + len(trial.parameters)) + 2 * jets * whole
    per_reading = reading_size(directions - state.solved) + 2 * jets * published
    kept = min(8 * directions * max(rows, 2 * discrete.sampler.default_rows(state)), KEPT_BYTES)
    network = kept + 8 * (6 * directions**2 + 4 * BLOCK * jets + 8 * state.layout.size)
    return {
        f"{rows:,} collocation points (`batch_size`)": 8 * rows * per_point,
        f"a network of {state.layout.solved:,} weights": network,
        f"{readings:,} readings": 8 * readings * per_reading,
    }
