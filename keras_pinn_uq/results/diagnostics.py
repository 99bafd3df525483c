"""Signs, in what a fit leaves of the readings, that its assumptions are wrong."""

import numpy as np
from scipy import stats
from scipy.spatial import KDTree

from ..core.arrays import Array, rms
from ..estimation.readings import NoiseFit
from ..likelihoods import Likelihood
from ..problem.readings import Readings

FALSE_ALARM = 1e-3  # the chance of each flag when nothing is wrong
FEWEST = 12


def flags(
    readings: Readings, unit_points: Array, likelihood: Likelihood, fit: NoiseFit
) -> list[str]:
    errors, count = fit.errors, len(fit.errors)
    if count < FEWEST or rms(errors) < 0.2:  # too few to tell, or as good as exact
        return []
    found = []
    stated = likelihood.known_scale is not None and not likelihood.tails
    if stated and rms(errors) > 1.2 and stats.chi2.sf(errors @ errors, count) < FALSE_ALARM:
        found.append(
            f"the misfit is {rms(errors):.2g} times the stated noise, so the model or the "
            "scale is wrong, and the intervals are too narrow."
        )
    thin = slice(None, None, max(count // 20000, 1))
    points, ranks = unit_points[thin], stats.rankdata(errors[thin])
    pairs = KDTree(points).query(points, 2)[1]
    others = np.where(pairs[:, 0] == np.arange(len(points)), pairs[:, 1], pairs[:, 0])
    agreement = np.corrcoef(ranks, ranks[others])[0, 1] if np.ptp(ranks) else 0
    if fit.correlation:
        found.append(
            f"neighbouring misfits are correlated ({fit.correlation:.3g}), from drift or a wrong "
            "model. The intervals allow for drift."
        )
    elif agreement * np.sqrt(len(points) / 2) > stats.norm.isf(FALSE_ALARM):
        found.append(
            f"neighbouring misfits are correlated ({agreement:.2g}), from drift or a wrong model. "
            "The intervals do not allow for that."
        )
    if likelihood.network is None and _spread_changes(points, errors[thin]):
        found.append("the noise changes in size; try Gaussian(scale=layers.SigmaNetwork()).")
    typical = stats.median_abs_deviation(errors, scale="normal")
    outliers = (
        np.abs(errors - np.median(errors)) > 1.2 * stats.norm.isf(FALSE_ALARM / count) * typical
    )
    if outliers.any() and not likelihood.tails:
        rows = np.sort(readings.rows[outliers])
        found.append(f"{len(rows)} outliers, such as rows {rows[:5].tolist()}; try StudentT().")
    return found


def _spread_changes(points: Array, errors: Array) -> bool:
    for column in points.T:
        if np.ptp(column):
            quarters = np.array_split(errors[np.argsort(column, kind="stable")], 4)
            sizes = [np.std(quarter) for quarter in quarters]
            unequal = min(sizes) > 0 and max(sizes) > 1.5 * min(sizes)
            if unequal and stats.levene(*quarters).pvalue < FALSE_ALARM:
                return True
    return False
