"""Training each term's `SigmaNetwork` on what the fit leaves."""

import numpy as np

from ..core.arrays import rms
from ..likelihoods.density import most_likely
from ..residuals import Batch, Rows, State
from ..residuals.system import Objective
from .assessment import Assessment
from .noise import TRAINING_POINTS
from .varying_noise import local_log_scale, smooth_log_scale

SETTLED = 0.04  # an rms change in log sigma that is not worth making


def fit_to_readings(objective: Objective, found: Assessment) -> bool:
    """Update the networks of the Observed terms. Returns whether any had to change."""
    domain, changed = objective.trial.domain, False
    for index in objective.observed:
        noise, fit = objective.noises[index], found.noise_fits[objective.terms[index].name]
        known = objective.readings_of(index).scale is not None
        if noise.network is None or noise.network.frozen or known:
            continue
        rng, points = np.random.default_rng(0), objective.readings_of(index).points
        knots = domain.to_unit(domain.sample(64 if domain.dimension == 1 else 192, rng))
        log_scale = smooth_log_scale(domain.to_unit(points), fit.squares, 1 - fit.leverages, knots)
        own = points[np.linspace(0, len(points) - 1, TRAINING_POINTS // 2).astype(int)]
        at = np.vstack([own, domain.sample(TRAINING_POINTS // 2, rng)])
        wanted = log_scale(domain.to_unit(at))
        change = wanted - np.log(noise.shape(at))
        if change[: len(own)].std() > SETTLED or noise.network.unit.numpy() == 1:
            before = np.log(noise.shape(own))
            noise.imitate(domain.to_unit(at), wanted, within=SETTLED / 3)
            changed |= bool((np.log(noise.shape(own)) - before).std() > SETTLED / 2)
    return changed


def fit_to_residuals(objective: Objective, state: State, index: int) -> tuple[float, float]:
    """Describe an equation's residual on fresh points. Returns its noise's multiple and tail."""
    noise, domain, rng = objective.noises[index], objective.trial.domain, np.random.default_rng(0)
    points = objective.regions[index].sample(16 * TRAINING_POINTS, rng)
    batch = Batch(objective.evaluator, {index: Rows(points)})
    residuals = batch.split(batch.values(state))[index]
    if noise.network is not None and not (noise.network.frozen or noise.likelihood.objective):
        unit = domain.to_unit(points)
        largest = np.argsort(-np.abs(residuals))[: len(points) // 16 + 1 : 4]
        at = unit[np.resize(np.r_[largest, : min(len(points), TRAINING_POINTS)], TRAINING_POINTS)]
        noise.network.body.initialize(rng)  # from one start, so that it follows the weights alone
        noise.imitate(at, local_log_scale(unit, residuals, at), within=0.25)
    errors = residuals / np.asarray(noise.shape(points))
    if noise.known and noise.network is not None and not noise.likelihood.objective:
        return most_likely(noise.likelihood, errors, None) if noise.likelihood.tails else (1.0, 0.0)
    if not noise.likelihood.tails:
        known = noise.likelihood.known_scale
        return float(rms(errors) if known is None else rms(np.asarray(known, float))), 0.0
    return most_likely(noise.likelihood, errors, floor=1e-150)
