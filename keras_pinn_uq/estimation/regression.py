"""Bayesian linear regression, with its noise and prior scales set by marginal likelihood.

Each source of readings has misfit + design @ c = noise. Noise may be first-order autoregressive
along a sensor's series. The few discrete choices (a correlation for each source, one length for
the fields' priors) are averaged over, so that doubt about them widens the result.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy import linalg, special

from ..core.arrays import Array

CORRELATIONS = 1 - np.array(
    [1, 0.75, 0.55, 0.4, 0.28, 0.2, 0.13, 0.08, 0.05, 0.03, 0.015, 7e-3, 3e-3, 1e-3, 3e-4]
)
CORRELATED_ODDS = 0.5  # prior odds that a long series is correlated at all
SHORT_RECORD_ODDS = (
    (7, 14, 24, 60),
    (1, 6.2, 2, 1),
)  # pairs of neighbours, and a factor on those odds
LENGTHS = np.geomspace(4, 0.04, 14)  # in half-axes
MOST_CANDIDATES = 48
FEW_MODES = 4
STRETCH = 4096  # readings

type Choice = tuple[int, ...]  # an index into LENGTHS, then one into CORRELATIONS for each source


@dataclass(frozen=True)
class Colouring:
    """Noise of standard deviation `scale`, autoregressive where a row `follows` the one before."""

    scale: Array
    follows: Array
    correlation: float

    def whitened(self, rows: Array) -> Array:
        rows = rows / self.scale[:, None]
        if self.correlation:
            later, fresh = np.flatnonzero(self.follows), np.sqrt(1 - self.correlation**2)
            rows[later] = (rows[later] - self.correlation * rows[later - 1]) / fresh
        return rows

    def coloured(self, white: Array) -> Array:
        carried = self.correlation * self.follows
        bands = np.stack([np.ones(len(white)), -np.roll(carried, -1)])
        return self.scale * linalg.solve_banded((1, 0), bands, white * np.sqrt(1 - carried**2))


@dataclass
class Source:
    design: Array
    misfit: Array
    scale: Array  # each reading's noise, up to a common multiple if `floor` is set
    floor: float | None = None  # the least value of the learned multiple
    follows: Array | None = None  # which rows may correlate with the row before
    _reduced: dict[int, tuple[Array, float]] = field(default_factory=dict)

    def correlations(self) -> int:
        """How many of CORRELATIONS the series are long enough to tell apart."""
        if self.follows is None or self.follows.sum() < 4:
            return 1
        longest = np.diff(np.flatnonzero(np.r_[~self.follows, True])).max()
        # A very short series cannot rule out drift that is far slower than itself.
        least = 0.014 if longest < 25 else min(2 / longest, 0.025)
        return int(np.sum(least <= 1 - CORRELATIONS))

    def log_odds(self) -> float:
        """The prior odds of each correlation, against none.

        A fit absorbs most of the drift in a short record. Unless the noise's size is known, what
        is left then looks independent, so independence needs more evidence there. A handful of
        readings can give no evidence either way, and would always be taken to drift.
        """
        assert self.follows is not None
        inflation = 1 if self.floor is None else np.interp(self.follows.sum(), *SHORT_RECORD_ODDS)
        return float(np.log(inflation * CORRELATED_ODDS / (self.correlations() - 1)))

    def whitened(self, last: Array, correlation: float) -> Iterator[Array]:
        """[design, last], a stretch of rows at a time, since a copy of all might not fit."""
        for start in range(0, len(last), STRETCH):
            rows = slice(max(start - 1, 0), start + STRETCH)
            follows = np.zeros(0, bool) if self.follows is None else self.follows[rows]
            colouring = Colouring(self.scale[rows], follows, correlation)
            yield colouring.whitened(np.column_stack([self.design[rows], last[rows]]))[start > 0 :]

    def reduced(self, index: int) -> tuple[Array, float]:
        """A triangle with the Gram matrix of whitened [design, misfit]; the whitening's log det."""
        if index not in self._reduced:
            correlation = CORRELATIONS[index]
            stretches = self.whitened(self.misfit, correlation)
            triangle = _triangle(next(stretches))
            for rows in stretches:
                triangle = _triangle(np.vstack([triangle, rows]))
            pairs = 0 if self.follows is None else self.follows.sum()
            self._reduced[index] = triangle, -0.5 * pairs * np.log1p(-(correlation**2))
        return self._reduced[index]


@dataclass(frozen=True)
class Prior:
    """Coefficients mean + amplitude * root(length) @ z. A `typical` amplitude is learned."""

    mean: Array
    root: Callable[[float], Array]
    typical: float | None = None


@dataclass
class Solution:
    mean: Array
    noise: Array  # factors of the covariance due to the readings' noise,
    prior: Array  # and of the remainder
    multiples: Array  # of each source's scale
    freedoms: Array  # each source's residual degrees of freedom
    correlations: Array
    amplitudes: Array
    evidence: float

    @property
    def factor(self) -> Array:
        return np.hstack([self.noise, self.prior])


class Regression:
    def __init__(self, sources: Sequence[Source], priors: Sequence[Prior]) -> None:
        self.sources, self.priors = sources, priors
        self.mean = np.concatenate([np.zeros(0), *(prior.mean for prior in priors)])
        self.learned = np.array([source.floor is not None for source in sources], bool)
        # Over a few modes the length hardly matters, and would crowd out the correlations.
        has_length = any(p.typical is not None and len(p.mean) > FEW_MODES for p in priors)
        self.lengths = LENGTHS if has_length else np.array([0.5])
        self._roots: dict[int, list[Array]] = {}

    def solve(self) -> Solution:
        """Search the choices from the best one outwards, and average what was found."""
        limits = [len(self.lengths), *(s.correlations() for s in self.sources)]
        found: dict[Choice, Solution] = {}
        for length in range(min(1, limits[0] - 1), limits[0], 3):
            start = (length, *(0 for _ in self.sources))
            found[start] = self._fit(start, None)
        expanded: set[Choice] = set()
        while len(found) < MOST_CANDIDATES * max(len(self.sources), 1):
            best = max(solution.evidence for solution in found.values())
            promising = [c for c in found if c not in expanded and found[c].evidence > best - 4]
            if not promising:
                break
            choice = max(promising, key=lambda c: found[c].evidence)
            expanded.add(choice)
            for axis, limit in enumerate(limits):
                leaps = (-1, 1, 4) if axis and not choice[axis] else (-1, 1)
                for value in (choice[axis] + leap for leap in leaps):
                    other = (*choice[:axis], value, *choice[axis + 1 :])
                    if 0 <= value < limit and other not in found:
                        found[other] = self._fit(other, found[choice])
        return _average(found)

    def response(self, solution: Solution, shifts: Sequence[Array]) -> Array:
        """How the coefficients change when columns `shifts` are added to the leading misfits."""
        gradient = np.zeros((len(self.mean), shifts[0].shape[1]))
        for index, (source, shift) in enumerate(zip(self.sources, shifts, strict=False)):
            stretches = source.whitened(shift, solution.correlations[index])
            product = sum(
                rows[:, : len(gradient)].T @ rows[:, len(gradient) :] for rows in stretches
            )
            gradient -= (
                product / (solution.multiples[index] * widening(solution.freedoms[index])) ** 2
            )
        return solution.factor @ (solution.factor.T @ gradient)

    def _fit(self, choice: Choice, near: Solution | None) -> Solution:
        """MacKay's fixed-point updates of the scales, for one choice."""
        if choice[0] not in self._roots:
            self._roots[choice[0]] = [prior.root(self.lengths[choice[0]]) for prior in self.priors]
        roots = self._roots[choice[0]]
        root = linalg.block_diag(np.zeros((0, 0)), *roots)
        size = root.shape[1]
        group = np.repeat(np.arange(len(roots)), [r.shape[1] for r in roots])
        reduced = [s.reduced(index) for s, index in zip(self.sources, choice[1:], strict=True)]
        systems = [
            np.column_stack([rows[:, :-1] @ root, rows[:, -1] + rows[:, :-1] @ self.mean])
            for rows, _ in reduced
        ]
        systems = [_triangle(system) for system in systems]
        counts = np.array([len(source.misfit) for source in self.sources])
        floors = np.array([source.floor or 1.0 for source in self.sources])
        typical = np.array([prior.typical or 1.0 for prior in self.priors])
        adaptive = np.array([prior.typical is not None for prior in self.priors], bool)
        spreads = np.array([np.linalg.norm(s[:, -1]) for s in systems]) / np.sqrt(counts)
        multiples = np.where(self.learned, np.maximum(0.03 * spreads, floors), 1)
        multiples, amplitudes = (near.multiples, near.amplitudes) if near else (multiples, typical)

        def posterior(multiples: Array) -> tuple[Array, Array, Array]:
            prior_rows = np.eye(size + 1) * np.r_[1 / amplitudes[group], 0]
            scaled = [system / m for system, m in zip(systems, multiples, strict=True)]
            upper = _triangle(np.vstack([*scaled, prior_rows]))
            inverse = linalg.lapack.dtrtri(upper[:-1, :-1])[0] if size else np.zeros((0, 0))
            return upper, inverse, -inverse @ upper[:-1, -1]

        for _ in range(25):
            upper, inverse, z = posterior(multiples)
            evidence = (
                -0.5 * upper[-1, -1] ** 2
                - np.log(np.abs(np.diag(upper)[:-1])).sum()
                - np.log(amplitudes[group]).sum()
                - counts @ np.log(multiples)
                - np.sum(np.log(amplitudes) + 0.5 * (typical / amplitudes) ** 2)
            )
            fitted = np.array([np.sum((s[:, :-1] @ inverse) ** 2) for s in systems]) / multiples**2
            squares = np.array([np.sum((s @ np.r_[z, 1]) ** 2) for s in systems])
            freedoms = np.maximum(counts - fitted, 0)
            # With nothing left over to measure the noise by, assume that it is large.
            guess = np.clip(1 - freedoms, 0, 1)
            variances = (squares + guess * (0.3 * spreads) ** 2) / (freedoms + guess)
            new_multiples = np.where(self.learned, np.maximum(np.sqrt(variances), floors), 1)
            resolved = 1 - np.sum(inverse**2, 1) / amplitudes[group] ** 2
            energy, number = (np.bincount(group, w, len(roots)) for w in (z**2, resolved))
            new_amplitudes = np.where(adaptive, np.sqrt((energy + typical**2) / (number + 1)), 1)
            change = np.log(np.r_[new_multiples / multiples, new_amplitudes / amplitudes, 1])
            multiples, amplitudes = new_multiples, new_amplitudes
            if np.abs(change).max() < 0.01:
                break
        _, _, z = posterior(multiples)
        freedoms = np.where(self.learned, freedoms, np.inf)
        widened = multiples * widening(freedoms)
        _, inverse, _ = posterior(widened)
        seen = [s[:, :-1] @ inverse / m for s, m in zip(systems, widened, strict=True)]
        noisy = [
            index < len(seen) and s.follows is not None for index, s in enumerate(self.sources)
        ]
        parts = [
            [np.zeros((0, size)), *(rows for rows, n in zip(seen, noisy, strict=True) if n)],
            [
                inverse / amplitudes[group, None],
                *(r for r, n in zip(seen, noisy, strict=True) if not n),
            ],
        ]
        noise, prior = (root @ inverse @ _triangle(np.vstack(rows)).T for rows in parts)
        for source, index, (_, log_det) in zip(self.sources, choice[1:], reduced, strict=True):
            evidence += log_det + (source.log_odds() if index else 0)
        correlations = CORRELATIONS[list(choice[1:])]
        mean = self.mean + root @ z
        return Solution(mean, noise, prior, multiples, freedoms, correlations, amplitudes, evidence)


def widening(freedoms: Array) -> Array:
    """The factor that gives a normal law the 95% interval of Student's t."""
    return special.stdtrit(np.clip(freedoms, 1.5, 1e9), 0.975) / special.ndtri(0.975)


def _triangle(rows: Array) -> Array:
    """R of a QR factorisation: the same Gram matrix, without squaring the condition number."""
    return np.asarray(np.linalg.qr(rows, mode="r")) if rows.size else rows[:0]


def _average(found: dict[Choice, Solution]) -> Solution:
    choices, solutions = np.array(list(found)), list(found.values())
    weights = special.softmax([solution.evidence for solution in solutions])
    for correlated in (choices[:, 1:] > 0).T:
        # Readings that are probably independent are treated as exactly so.
        if weights[correlated].sum() < 0.5:
            weights = np.where(correlated, 0, weights) / weights[~correlated].sum()
    kept = [(w, s) for w, s in zip(weights, solutions, strict=True) if w > 1e-3 * weights.max()]
    total = sum(weight for weight, _ in kept)
    mean = sum(weight * solution.mean for weight, solution in kept) / total
    noise = np.vstack([np.sqrt(w / total) * s.noise.T for w, s in kept])
    prior = np.vstack([np.sqrt(w / total) * np.vstack([s.prior.T, s.mean - mean]) for w, s in kept])
    best = solutions[int(np.argmax(weights))]
    best.mean, best.noise, best.prior = np.asarray(mean), _triangle(noise).T, _triangle(prior).T
    return best
