"""Training each term's `SigmaNetwork` on what the fit leaves."""

import numpy as np

from ..core.arrays import Array, rms
from ..likelihoods.density import most_likely
from ..residuals import Rows, State
from .assessment import Assessment
from .discretization import Discretization
from .noise import TRAINING_POINTS
from .varying_noise import local_log_scale, smooth_log_scale

SETTLED = 0.04  # an rms change in log sigma that is not worth making


def fit_to_readings(discrete: Discretization, found: Assessment) -> bool:
    """Update the networks of the Observed terms. Returns whether any had to change."""
    domain, changed = discrete.trial.domain, False
    for index in discrete.system.observed:
        noise, fit = discrete.noises[index], found.noise_fits[discrete.system.terms[index].name]
        known = discrete.system.readings_of(index).scale is not None
        if noise.network is None or noise.network.frozen or known:
            continue
        rng, points = np.random.default_rng(0), discrete.system.readings_of(index).points
        knots = domain.to_unit(domain.sample(64 if domain.dimension == 1 else 192, rng))
        log_scale = smooth_log_scale(domain.to_unit(points), fit.squares, 1 - fit.leverages, knots)
        own = points[np.linspace(0, len(points) - 1, TRAINING_POINTS // 2).astype(int)]
        at = np.vstack([own, domain.sample(TRAINING_POINTS // 2, rng)])
        wanted = log_scale(domain.to_unit(at))
        change = wanted - np.log(noise.shape(at))
        if change[: len(own)].std() > SETTLED or noise.network.unit.numpy() == 1:
            before = np.log(noise.shape(own))
            noise.assign(noise.fitted(domain.to_unit(at), wanted, within=SETTLED / 3))
            changed |= bool((np.log(noise.shape(own)) - before).std() > SETTLED / 2)
    return changed


def fit_to_residuals(
    discrete: Discretization, state: State, index: int
) -> tuple[tuple[float, float], Array | None]:
    """The multiple and tail of an equation's residual on fresh points, and its scale's weights."""
    noise, domain, rng = discrete.noises[index], discrete.trial.domain, np.random.default_rng(0)
    points = discrete.system.regions[index].sample(16 * TRAINING_POINTS, rng)
    batch = discrete.system.batch({index: Rows(points)})
    residuals, weights = batch.split(batch.values(state))[index], None
    if noise.network is not None and not (noise.network.frozen or noise.likelihood.objective):
        unit = domain.to_unit(points)
        largest = np.argsort(-np.abs(residuals))[: len(points) // 16 + 1 : 4]
        at = unit[np.resize(np.r_[largest, : min(len(points), TRAINING_POINTS)], TRAINING_POINTS)]
        # From one start, so that the result follows the solution's weights alone.
        start = np.concatenate([values.ravel() for values in noise.network.body.drawn(rng)])
        weights = noise.fitted(at, local_log_scale(unit, residuals, at), 0.25, start)
    errors, likelihood = residuals / np.asarray(noise.shape(points, weights)), noise.likelihood
    stated = noise.known and noise.network is not None and not likelihood.objective
    if likelihood.tails:
        return most_likely(likelihood, errors, None if stated else 1e-150), weights
    known = 1 if stated else likelihood.known_scale
    return (float(rms(errors if known is None else np.asarray(known, float))), 0.0), weights
