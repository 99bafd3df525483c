"""What one linearisation on fresh points says about the present weights."""

import copy
from dataclasses import dataclass, field

import numpy as np

from ..collocation import Failure
from ..core.arrays import Array, rms
from ..residuals import State
from .discretization import Discretization
from .probes import Probes
from .readings import NoiseFit

UNKNOWN = 1e20  # the error, in a field's size, when nothing is known
LINEAR_ERROR = 0.2  # past it, nonlinear equations are not like their linearisation
FREE_WIDTH = 10  # of what nothing fixes, in spreads of its field
LONGEST_STEP = 0.7  # in a logarithm, or relative to a quantity's size


@dataclass
class Assessment:
    """Steps and factors are in `state`'s directions; errors are relative to a field's spread."""

    state: State
    losses: dict[str, float] = field(default_factory=dict)  # mean squared scaled residuals
    reducible: float = 0.0  # the share of the loss that a Gauss-Newton step would remove
    floors: Array | float = 0.0  # each field's scaled error that is no function: rounding
    nonlinear: bool = False  # whether the error comes from a linearisation of such equations
    known: bool = True  # whether anything is known of the error
    newton_step: Array = field(init=False)  # the step that the equations ask for
    data_step: Array = field(init=False)  # the further step that readings and priors ask for
    numerical_factor: Array = field(init=False)  # covariance factors: of the numerical error,
    noise_factor: Array = field(init=False)  # of the readings' noise,
    prior_factor: Array = field(init=False)  # and of what nothing determines
    numerical_error: dict[str, float] = field(default_factory=dict)
    statistical_error: dict[str, float] = field(default_factory=dict)
    data_step_error: dict[str, float] = field(default_factory=dict)
    bound_error: dict[str, float] = field(default_factory=dict)
    spreads: dict[str, float] = field(default_factory=dict)  # scaled
    deviations: dict[str, float] = field(default_factory=dict)  # the same, even if it is nil
    amplitudes: dict[str, float] = field(default_factory=dict)  # scaled, about the offset
    trust_ratio: float = 0.0  # the data step, over the longest that a linear model holds for
    bound_factor: Array = field(init=False)  # the most error that a step's leftover could cause
    places: dict[str, Array] = field(default_factory=dict)  # where a free field is least determined
    free_fields: list[str] = field(default_factory=list)  # that the equations leave freedom in
    undetermined: list[str] = field(default_factory=list)  # fields and parameters
    constrained: bool = False  # whether equations say something of the inferred values
    failure: Failure | None = None  # of a solve on splines
    noise_fits: dict[str, NoiseFit] = field(default_factory=dict)

    def __post_init__(self) -> None:
        count = len(self.state.directions)
        self.newton_step, self.data_step = np.zeros(count), np.zeros(count)
        self.numerical_factor = self.noise_factor = self.prior_factor = np.zeros((count, 0))
        self.bound_factor = np.zeros((count, 0))

    @property
    def loss(self) -> float:
        return sum(self.losses.values())

    @property
    def relative_residual(self) -> float:
        return np.sqrt(self.loss) / max(self.spreads.values())

    def forget(self, failure: Failure | None = None) -> None:
        """Nothing is known of the error, nor so of the parameters."""
        self.known, self.failure, self.floors = False, failure, UNKNOWN
        self.numerical_error = dict.fromkeys(self.numerical_error, UNKNOWN)

    def concluded(self, converged: bool) -> Assessment:
        """What may be claimed of a fit. Unless it has converged, the step may have missed much."""
        found = copy.copy(self)
        if converged:
            found.bound_factor = self.bound_factor[:, :0]
            return found
        pairs = self.numerical_error.items()
        found.numerical_error = {n: float(np.hypot(e, self.bound_error[n])) for n, e in pairs}
        open_ended = bool(self.free_fields) and not self.noise_fits
        found.prior_factor = self.prior_factor * (FREE_WIDTH if open_ended else 1)
        if self.nonlinear and (open_ended or max(found.numerical_error.values()) > LINEAR_ERROR):
            found.forget(self.failure)
        return found

    def parameter_errors(self) -> tuple[Array, Array, Array]:
        """For each unconstrained parameter: its data step, numerical and statistical errors."""
        span = self.state.parameter_span
        statistical = np.hstack([self.noise_factor[span], self.prior_factor[span]])
        numerical = np.linalg.norm(self.numerical_factor[span], axis=1)
        return np.abs(self.data_step[span]), numerical, np.linalg.norm(statistical, axis=1)

    def measure(self, discrete: Discretization, probes: Probes, units: Array | None = None) -> None:
        """Fill in the summaries. `units` are what to judge each field by, if not its spread."""
        trial, state = discrete.trial, self.state
        numerical, data_step = probes.spread(self.numerical_factor), probes.spread(self.data_step)
        noise, prior = probes.spread(self.noise_factor), probes.spread(self.prior_factor)
        bound = probes.spread(self.bound_factor)
        lengths, changes = [0.0], probes.changes(self.data_step)[..., 0]
        for row, name in enumerate(probes.fields):
            spread, amplitude = probes.values[row].std(), rms(probes.values[row])
            self.deviations[name] = spread
            clear = spread > 30 * numerical[row] and spread > 1e-9
            self.amplitudes[name] = amplitude if clear else max(amplitude, 1)
            # A field that cannot be told from a constant has no spread of its own to judge by.
            spread = spread if spread > 3 * numerical[row] and spread > 1e-9 else max(spread, 1)
            self.spreads[name] = spread = spread if units is None else units[row]
            self.numerical_error[name] = numerical[row] / spread
            self.statistical_error[name] = np.hypot(noise[row], prior[row]) / spread
            self.data_step_error[name] = data_step[row] / spread
            self.bound_error[name] = bound[row] / spread
            open_to_readings = name in self.free_fields or name not in discrete.system.solved_fields
            wide = prior[row] > max(0.3 * max(spread, 1), 2 * noise[row])
            if open_to_readings and (wide or not discrete.system.observed):
                self.undetermined.append(name)
                widths = np.sum(probes.changes(self.prior_factor)[row] ** 2, 1)
                self.places[name] = trial.domain.from_unit(probes.unit_points)[widths.argmax()]
            unknown, change = trial.problem.unknowns.get(name), changes[row]
            if unknown and unknown.bounded:
                physical = probes.values[row] * probes.units[row] + state.scalars.offsets[row]
                slopes = unknown.unconstrained(physical)[1]
                lengths.append(np.abs(change * probes.units[row] / slopes).max())
            elif discrete.system.equations:
                lengths.append(rms(change) / max(1, 2 * amplitude))
        span = state.parameter_span
        priors = np.linalg.norm(self.prior_factor[span], axis=1)
        for name, free, step, prior in zip(
            trial.parameters, state.scalars.parameters, self.data_step[span], priors, strict=True
        ):
            unknown = trial.problem.unknowns[name]
            scale = 1 if unknown.bounded else max(1, abs(free))
            lengths.append(abs(step) / scale)
            if unknown.prior is None and prior > scale:
                self.undetermined.append(name)
        self.trust_ratio = max(lengths) / LONGEST_STEP
