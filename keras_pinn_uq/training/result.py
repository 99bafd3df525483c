"""What a fit has come to."""

import functools
from dataclasses import dataclass, replace

from ..core.curvature import one_blas_thread
from ..estimation import Assessment, Discretization
from ..estimation.laplace import LaplaceApproximation, numerical_factor
from . import policy, review, spline_fit
from .progress import Iterate
from .settings import TOLERANCE


@dataclass(frozen=True, eq=False)
class Result:
    """It never changes. Each part is worked out when first asked for, unless it was handed in."""

    discrete: Discretization
    iterate: Iterate
    known_assessment: Assessment | None = None
    known_laplace: LaplaceApproximation | None = None

    @functools.cached_property
    def checked(self) -> Assessment:
        with one_blas_thread():
            method = spline_fit if self.discrete.splines else review
            return self.known_assessment or method.assess_thoroughly(self.discrete, self.iterate)

    @functools.cached_property
    def verdict(self) -> policy.Verdict:
        verdict = self.iterate.status.verdict
        untrained = verdict == policy.Verdict.UNTRAINED and not self.discrete.splines
        if not (verdict.converged or untrained):
            return verdict
        history = review.history_of(self.discrete, self.iterate, self.checked)
        return policy.of_untrained(history, TOLERANCE) if untrained else policy.confirmed(history)

    @functools.cached_property
    def assessment(self) -> Assessment:
        return self.checked.concluded(self.verdict.converged)

    @functools.cached_property
    def laplace(self) -> LaplaceApproximation:
        if self.known_laplace:
            return self.known_laplace
        with one_blas_thread():
            return LaplaceApproximation.of(self.discrete, self.assessment)

    @property
    def numerical_part(self) -> LaplaceApproximation:
        """What solving again cannot show: the numerical error, and free constants."""
        factor = numerical_factor(self.discrete, self.assessment)
        return replace(self.laplace, state=self.assessment.state, factor=factor, noisy=0)
