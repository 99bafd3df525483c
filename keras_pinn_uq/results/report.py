"""What a fit achieved, in words and numbers."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from ..analysis.narrow import is_opaque, scanned_width
from ..collocation import Cause, Failure
from ..collocation.solution import MOST_WEIGHTS, MOST_WINDOWS
from ..estimation import Assessment, Discretization
from ..exceptions import NotFiniteError
from ..posteriors import Laplace
from ..posteriors.base import central_interval
from ..training.policy import Verdict
from ..training.settings import TOLERANCE
from .diagnostics import flags


@dataclass
class Report:
    """Prints as a short table."""

    converged: bool
    reason: str
    # Each field's error relative to |u - mean u|: numerical and statistical together.
    estimated_error: dict[str, float]
    numerical_error: dict[str, float] = field(default_factory=dict)
    # Each equation's rms scaled residual on fresh points, and each Observed term's rms misfit.
    residuals: dict[str, float] = field(default_factory=dict)
    # Each parameter's estimate and 95% interval.
    parameters: dict[str, tuple[float, float, float]] = field(default_factory=dict)
    noise: dict[str, float] = field(default_factory=dict)
    correlation: dict[str, float] = field(default_factory=dict)
    missing: dict[str, int] = field(default_factory=dict)
    undetermined: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    method: str = "network"  # or "splines"

    def __repr__(self) -> str:
        def noise(name: str) -> str:
            if name not in self.noise:
                return ""
            lag = f", correlation {self.correlation[name]:.3g}" if self.correlation[name] else ""
            return f"{self.noise[name]:.3g}{lag}"

        fields = [
            (name, f"{error:.1e}", f"{self.numerical_error.get(name, error):.1e}")
            for name, error in self.estimated_error.items()
        ]
        terms = [(name, f"{value:.2e}", noise(name)) for name, value in self.residuals.items()]
        parameters = [
            (name, f"{value:.5g}", f"{low:.5g} to {high:.5g}")
            for name, (value, low, high) in self.parameters.items()
        ]
        verdict = "Converged" if self.converged else "Not converged"
        sections = [
            f"{verdict}: {self.reason} Method: {self.method}.",
            _table(("field", "estimated error", "of which numerical"), fields),
            _table(("term", "rms residual", "noise" if self.noise else ""), terms),
            _table(("parameter", "estimate", "95% interval"), parameters),
            "\n".join(self.notes),
        ]
        return "\n\n".join(filter(None, sections))


def _table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    lines = [
        "  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in (header, *rows)
    ]
    return "\n".join(lines) if rows else ""


def build_report(posterior: Laplace, failure: str | None) -> Report:
    """`failure` says what was not finite in the last fit, if anything was."""
    result, problem = posterior.result, posterior.queries.problem
    discrete, tolerance = result.discrete, result.iterate.status.tolerance or TOLERANCE
    method = "splines" if discrete.splines else "network"
    try:
        errors, found, verdict = result.laplace.errors, result.assessment, result.verdict
    except NotFiniteError as error:
        reason = _explain(Verdict.NOT_FINITE, None, tolerance, failure or str(error))
        return Report(False, reason, dict.fromkeys(problem.fields, np.inf), method=method)
    parameters = {}
    for name in problem.parameters:
        law = posterior.distribution(name)
        low, high = central_interval(law, 0.95)
        parameters[name] = float(law.quantile(np.float64(0.5))), float(low), float(high)
    terms = {term.name: term for term in discrete.system.terms}
    residuals = {name: float(np.sqrt(loss)) for name, loss in found.losses.items()}
    misfits = discrete.outer_losses(found.state)
    residuals |= {name: float(np.sqrt(loss)) for name, loss in misfits.items()}
    missing = {n: t.readings.missing for n, t in terms.items() if t.readings and t.readings.missing}
    gauges = discrete.scaling.gauges
    notes = [f"'{name}': {count} empty readings were left out." for name, count in missing.items()]
    notes += [
        f"'{name}' is fixed only up to a constant: it is judged without that constant, and "
        "its band is wide. Its differences and derivatives are determined."
        for name in gauges
    ]
    for index in discrete.system.observed:
        name, readings = discrete.system.terms[index].name, discrete.system.readings_of(index)
        unit_points = discrete.trial.domain.to_unit(readings.points)
        likelihood, fit = discrete.noises[index].likelihood, found.noise_fits[name]
        notes += [f"'{name}': {flag}" for flag in flags(readings, unit_points, likelihood, fit)]
    for index in () if verdict.converged or discrete.splines else discrete.system.equations:
        if spots := discrete.sampler.narrow_features(found.state, index):
            notes.append(
                f"'{discrete.system.terms[index].name}' has a very narrow feature at "
                f"{discrete.trial.domain.describe(spots.centres[0])}, which a network may be too "
                "smooth to follow. If its width does not matter, widen it and keep its integral."
            )
    notes += [
        f"'{name}' cannot be read, so it was scanned: a feature narrower than "
        f"{scanned_width(region):.0e} of an axis may be missed."
        for name, term in terms.items()
        if (region := term.region) and region.dimension and is_opaque(problem, term.formula)
    ]
    reason = _explain(verdict, found, tolerance, failure)
    if discrete.splines and verdict == Verdict.STALLED:
        reason += " The equations may amplify rounding errors, as chaos does, or be singular."
    if found.failure and verdict != Verdict.NOT_FINITE:
        reason = _stopped(discrete, found.failure)
    elif not found.known:
        reason += " No linear estimate of the error holds, so the band says that nothing is known."
    if found.undetermined and verdict != Verdict.UNDETERMINED:
        reason += " " + _undetermined(discrete, found)
    for name, place in () if found.failure else found.places.items():
        reason += f" '{name}' is least determined near {discrete.trial.domain.describe(place)}."
    if gauges:
        reason += f" A constant in {gauges} is not determined."
    return Report(
        converged=verdict.converged,
        reason=reason,
        estimated_error=dict(zip(problem.fields, errors.tolist(), strict=True)),
        numerical_error={name: float(error) for name, error in found.numerical_error.items()},
        residuals={name: residuals[name] for name in terms},
        parameters=parameters,
        noise={name: fit.deviation for name, fit in found.noise_fits.items()},
        correlation={name: fit.correlation for name, fit in found.noise_fits.items()},
        missing=missing,
        undetermined=list(dict.fromkeys([*found.undetermined, *gauges])),
        notes=notes,
        method=method,
    )


def _explain(
    verdict: Verdict, found: Assessment | None, tolerance: float, failure: str | None
) -> str:
    if verdict == Verdict.NOT_FINITE or found is None:
        return f"{failure or 'a term was not finite'}. The last good weights were kept."
    largest = max(found.losses.values(), default=0)
    worst = [name for name, loss in found.losses.items() if loss > 0.05 * largest]
    error = max(found.numerical_error.values())
    return {
        Verdict.UNTRAINED: "the model has not been fitted."
        + f" Its network's estimated error is {error:.1e}." * found.known,
        Verdict.UNFINISHED: "training ended, or the model changed, before a tolerance was met.",
        Verdict.TOLERANCE_MET: f"the numerical error is below the tolerance {tolerance:g}.",
        Verdict.NOISE_LIMITED: "the numerical error is small beside the statistical one.",
        Verdict.STALLED: f"progress stalled at an estimated error of {error:.1e}, against a "
        f"tolerance of {tolerance:g}. The largest residuals are in {worst}.",
        Verdict.CONFLICT: f"the terms {worst} cannot be met: their residuals no longer fall, so "
        "the terms contradict each other, or a network is too small.",
        Verdict.BLIND: f"the estimated error is {error:.1e}, though the residuals are small. The "
        "equations amplify them more than a network can follow; splines may do better.",
        Verdict.FAILED: "the solve stopped short.",
        Verdict.TOO_LARGE: f"the estimated error is {error:.1e}, against a tolerance of "
        f"{tolerance:g}, and a finer solve fails or would pass the limit of size.",
        Verdict.UNDETERMINED: f"{found.undetermined} is not determined by the terms: a condition "
        "or a reading is missing, or the equations amplify errors too much for this method. The "
        "band is wide along the free directions.",
    }[verdict]


def _stopped(discrete: Discretization, failure: Failure) -> str:
    scheme = (discrete.splines or discrete.reference.setting).scheme
    time = scheme.names[scheme.time[0]] if scheme.time else ""
    at = f"{time} = {failure.time:.6g}"
    return {
        Cause.NO_SOLUTION: "Newton's method found no solution from the first guess. There may be "
        "none; or give a start, as in unknowns={u: Unknown(1)}.",
        Cause.BLOW_UP: f"the solution blows up at {at}, or ceases to exist or to be smooth there.",
        Cause.CHAOS: f"by {at} the equations have amplified rounding errors to the size of the "
        "solution: it is chaotic or unstable, past what float64 can follow.",
        Cause.ILL_POSED: f"from {at} the problem is ill-posed: ever shorter waves grow ever "
        "faster. Check the signs, and the end at which the conditions are given.",
        Cause.TOO_LARGE: f"after {at} the solution would pass the limits of size, such as "
        f"{MOST_WINDOWS:,} windows or {MOST_WEIGHTS:,} weights. It may have a shock, or change "
        "too fast for so long a span.",
        Cause.NO_INFLOW: f"from {at} a condition is at the wrong end: one is missing where the "
        "solution flows in.",
        Cause.NO_START: f"the conditions at {at} do not determine the start of every field.",
    }[failure.cause] + " The band says that nothing is known."


def _undetermined(discrete: Discretization, found: Assessment) -> str:
    parameters = [name for name in found.undetermined if name in discrete.trial.parameters]
    if len(parameters) > 1:
        return (
            f"However, {found.undetermined} are not determined: at most a combination of them is."
        )
    return f"However, {found.undetermined} is not determined by the equations and readings."
