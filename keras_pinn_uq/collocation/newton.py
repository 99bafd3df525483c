"""Damped Gauss-Newton steps on one slab, with the natural monotonicity test (Deuflhard, 2004).

The tangents are corrected beside the solution, with the same factor.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..core.arrays import Array
from .slab import Factor, Linear, Point, Slab

SLOW = 0.2  # if steps shrink by less, the Jacobian is factored again
TANGENT_ACCURACY = 1e-5
TINY = 1e-120  # sizes below it are nil; their squares must not underflow
NOISE = 1e-13  # of a field's largest size
PATIENT: dict[str, Any] = {"iterations": 60, "least_share": 1e-4}  # where no shorter window helps


class Outcome(NamedTuple):
    point: Point
    linear: Linear  # from before the last step
    factor: Factor | None
    converged: bool


@dataclass(frozen=True)
class Newton:
    accuracy: float  # relative to each field's size on the slab
    noise: float  # relative to its largest size: steps below it may stop shrinking
    sizes: Array  # the first guess at each field's
    largest: Array | float = 0  # that each is known to reach
    frees_outer: bool = False  # whether the conditions determine the parameters
    ignored: Array | bool = False  # fields whose steps are no guide
    ranges: Array | float = 0  # over which each varies, where known: equations are weighed by them
    iterations: int = 12
    least_share: float = 1  # of a step; with 1, the first two are taken on trust

    def solve(self, slab: Slab, point: Point, factor: Factor | None = None) -> Outcome:
        with np.errstate(all="ignore"):
            return self._solve(slab, point, factor)

    def _solve(self, slab: Slab, point: Point, factor: Factor | None) -> Outcome:
        linear, cheap = slab.evaluate(point), len(slab.setting.axes) == 1
        if not self._is_finite(slab, linear):
            return Outcome(point, linear, factor, False)
        factor, step, share = None if cheap else factor, None, 1.0
        for done in range(self.iterations):
            if fresh := factor is None:
                own = magnitudes(slab, point.coefficients)[:, 0]
                own, scales = own if cheap else self.ranges + 0 * own, self._scales(own)
                scales = np.where(own > TINY, own, scales)
                factor, step = Factor(slab, linear, scales), None
            assert factor is not None
            step = self._step(factor, linear, point) if step is None else step
            trial = _moved(point, step, share)
            after = slab.evaluate(trial)
            rate = left = np.inf
            if self._is_finite(slab, after):
                following = self._step(factor, after, trial)
                rate, left, size = self._progress(slab, point, trial, step, following)
                if share == 1 and left <= 1:
                    return Outcome(_moved(trial, following, 1), after, factor, True)
                if size < self.noise and ((fresh and rate > 0.5) or done == self.iterations - 1):
                    return Outcome(trial, after, factor, True)
            trusted = fresh and done < 2 and self.least_share == 1 and rate < np.inf
            if rate <= 1 - share / 4 or trusted:
                point, linear, step = trial, after, following
                factor = None if rate > (0.01 if cheap else SLOW) or share < 1 else factor
                share = min(4 * share, 1)
            elif not fresh and share == 1:
                factor = None
            elif (share := share / 3) < self.least_share:
                return Outcome(point, linear if np.isfinite(rate) else after, None, False)
        return Outcome(point, linear, None, False)

    def _scales(self, own: Array) -> Array:
        return known_sizes(np.maximum(own, self.largest), self.sizes)

    def _is_finite(self, slab: Slab, linear: Linear) -> bool:
        return bool(np.isfinite(linear.residuals[..., slab.window.rule.checks :]).all())

    def _step(self, factor: Factor, linear: Linear, point: Point) -> Point:
        if not self.frees_outer:
            return Point(factor.correction(linear.residuals), 0 * point.outer)
        change, left = factor.reduced(linear.residuals)
        outer = np.linalg.lstsq(left[:, 1:], -left[:, 0], rcond=1e-10)[0]
        change[:, 0] += outer @ (point.coefficients + change)[:, 1:]
        return Point(change, outer)

    def _progress(
        self, slab: Slab, point: Point, trial: Point, step: Point, following: Point
    ) -> tuple[float, float, float]:
        """How much the step shrank; the error left, over that allowed; and the last one's size."""
        before, after, first, second = (
            magnitudes(slab, each.coefficients) for each in (point, trial, step, following)
        )
        own = np.maximum(before, after) + second + TINY
        first[self.ignored] = second[self.ignored] = 0
        local = np.stack([first, second]) / own
        overall = np.stack([first, second])[..., 0] / self._scales(own[:, 0] - second[:, 0])
        outer = np.abs([step.outer, following.outer]).max(1, initial=0)
        sizes, whole = (np.maximum(each.max(1), outer) for each in (local[..., 0], overall))
        noise = max(np.max(second[:, 0] / self._scales(own[:, 0])), outer[1])
        rate, local_rate = (each[1] / (each[0] + TINY) for each in (whole, sizes))
        remaining = min(local_rate / max(1 - local_rate, TINY), 1)
        left = sizes[1] * remaining / self.accuracy
        if slab.tangents:  # a tangent is judged as a whole, since some of its fields may be nil
            columns = slice(1, 1 + slab.tangents)
            scaled = np.stack([first, second, own])[..., columns] / self._scales(own[:, 0])[:, None]
            changes = scaled.max(1)[:2] / np.maximum(scaled.max(1)[2], 1e-8 * scaled[2].max())
            shrinking = min(changes[1].max() / (changes[0].max() + TINY), 1)
            if sizes[0] > 1e-9:  # the solution's steps show how good the factor is
                shrinking = min(shrinking, local_rate)
            left = max(left, (changes[1].max() * shrinking + whole[1]) / TANGENT_ACCURACY)
            if whole[1] < self.accuracy:
                rate = min(rate, shrinking if changes[0].max() < 0.5 else 0)
        return float(min(rate, local_rate if whole[1] < self.noise else np.inf)), left, noise


def magnitudes(slab: Slab, coefficients: Array) -> Array:
    """`(fields, columns)`."""
    return np.maximum.reduceat(np.abs(coefficients).max(2), slab.mesh.starts[:-1])


def known_sizes(measured: Array, guessed: Array) -> Array:
    """A guess can be far too large. It serves only for a field that is mere rounding error."""
    guessed = np.minimum(guessed, max(measured.max(), 1))
    return np.where(measured > NOISE * guessed, measured, guessed)


def defects(slab: Slab, found: Outcome) -> dict[int, float]:
    """Each term's mean square, at the points where it was solved."""
    assert found.factor is not None
    squares = np.where(found.factor.weights > 0, found.factor.defects(found.linear), 0) ** 2
    counts = slab.stencil.counts
    totals = np.bincount(slab.stencil.formulas, squares.mean(1), len(counts))
    return {index: totals[index] / counts[index] for index in np.flatnonzero(counts).tolist()}


def _moved(point: Point, step: Point, share: float) -> Point:
    return Point(point.coefficients + share * step.coefficients, point.outer + share * step.outer)
