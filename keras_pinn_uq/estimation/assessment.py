"""What one linearisation on fresh points says about the present weights."""

from dataclasses import dataclass, field

import numpy as np

from ..core.arrays import Array, rms
from ..residuals import State
from ..residuals.system import Objective
from .probes import Probes
from .readings import NoiseFit

LONGEST_STEP = 0.7  # in a logarithm, or relative to a quantity's size


@dataclass
class Assessment:
    """Steps and factors are in `state`'s directions; errors are relative to a field's spread."""

    state: State
    losses: dict[str, float] = field(default_factory=dict)  # mean squared scaled residuals
    reducible: float = 0.0  # the share of the loss that a Gauss-Newton step would remove
    too_fine: Array | float = 0.0  # each field's scaled error that such a step cannot see
    correction: Array = field(init=False)  # the step that the equations ask for
    pull: Array = field(init=False)  # the further step that readings and priors ask for
    numerical: Array = field(init=False)  # covariance factors: of the numerical error,
    noise: Array = field(init=False)  # of the readings' noise,
    rest: Array = field(init=False)  # and of what nothing determines
    numerical_error: dict[str, float] = field(default_factory=dict)
    statistical_error: dict[str, float] = field(default_factory=dict)
    pull_error: dict[str, float] = field(default_factory=dict)
    spreads: dict[str, float] = field(default_factory=dict)  # scaled
    deviations: dict[str, float] = field(default_factory=dict)  # the same, even if it is nil
    amplitudes: dict[str, float] = field(default_factory=dict)  # scaled, about the offset
    reach: float = 0.0  # the pull, over the longest step that a linear model is trusted for
    gains: dict[str, float] = field(default_factory=dict)  # scaled change for a unit of residual
    free_fields: list[str] = field(default_factory=list)  # that the equations leave freedom in
    undetermined: list[str] = field(default_factory=list)  # fields and parameters
    constrained: bool = False  # whether equations say something of the inferred values
    noise_fits: dict[str, NoiseFit] = field(default_factory=dict)

    def __post_init__(self) -> None:
        count = len(self.state.directions)
        self.correction, self.pull = np.zeros(count), np.zeros(count)
        self.numerical = self.noise = self.rest = np.zeros((count, 0))

    @property
    def loss(self) -> float:
        return sum(self.losses.values())

    @property
    def relative_residual(self) -> float:
        return np.sqrt(self.loss) / max(self.spreads.values())

    @property
    def unseen_error(self) -> float:
        """A wide guess at the error behind an irreducible residual, for a fit that is stuck."""
        return (
            6 * min(self.relative_residual, 1) * float(np.clip(2 - 4 * self.reducible, 0, 1)) ** 2
        )

    def parameter_errors(self) -> tuple[Array, Array, Array]:
        """For each unconstrained parameter: the pull, and numerical and statistical deviations."""
        span = self.state.span(-3)
        statistical = np.hstack([self.noise[span], self.rest[span]])
        numerical = np.linalg.norm(self.numerical[span], axis=1)
        return np.abs(self.pull[span]), numerical, np.linalg.norm(statistical, axis=1)

    def measure(self, objective: Objective, probes: Probes) -> None:
        """Fill in the summaries, from the steps and factors."""
        trial, state = objective.trial, self.state
        numerical, pull = probes.spread(self.numerical), probes.spread(self.pull)
        noise, rest = probes.spread(self.noise), probes.spread(self.rest)
        reaches, changes = [0.0], probes.changes(self.pull)[..., 0]
        for row, name in enumerate(probes.fields):
            spread, amplitude = probes.values[row].std(), rms(probes.values[row])
            self.deviations[name] = spread
            clear = spread > 30 * numerical[row] and spread > 1e-9
            self.amplitudes[name] = amplitude if clear else max(amplitude, 1)
            # A field that cannot be told from a constant has no spread of its own to judge by.
            spread = spread if spread > 3 * numerical[row] and spread > 1e-9 else max(spread, 1)
            self.spreads[name] = spread
            self.numerical_error[name] = numerical[row] / spread
            self.statistical_error[name] = np.hypot(noise[row], rest[row]) / spread
            self.pull_error[name] = pull[row] / spread
            open_to_readings = name in self.free_fields or name not in objective.solved_fields
            if open_to_readings and rest[row] > max(0.3 * max(spread, 1), 2 * noise[row]):
                self.undetermined.append(name)
            unknown, change = trial.problem.unknowns.get(name), changes[row]
            if unknown and unknown.bounded:
                physical = probes.values[row] * probes.units[row] + state.offsets[row]
                slopes = unknown.unconstrained(physical)[1]
                reaches.append(np.abs(change * probes.units[row] / slopes).max())
            elif objective.equations:
                reaches.append(rms(change) / max(1, 2 * amplitude))
        span = state.span(-3)
        rests = np.linalg.norm(self.rest[span], axis=1)
        for name, free, step, rest in zip(
            trial.parameters, state.parameters, self.pull[span], rests, strict=True
        ):
            unknown = trial.problem.unknowns[name]
            scale = 1 if unknown.bounded else max(1, abs(free))
            reaches.append(abs(step) / scale)
            if unknown.prior is None and rest > scale:
                self.undetermined.append(name)
        self.reach = max(reaches) / LONGEST_STEP
