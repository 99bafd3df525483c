"""The Gauss-Newton (Laplace) posterior, numerical error included, as a low-rank factor."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace

import numpy as np
import tensorflow as tf

from ..analysis.onsets import EARLIEST
from ..core.arrays import Array, Config, Tensor
from ..core.spline import Spline
from ..residuals import Rows, State
from ..residuals.batch import BLOCK
from ..residuals.evaluator import Slopes
from .assessment import Assessment
from .discretization import Discretization
from .head import fit_head
from .noise_networks import fit_to_residuals

GAUGE_WIDTH = 10  # of a constant that nothing fixes, in spreads of its field
UNFORMED_WIDTH = 10  # in a field's sizes
UNFORMED_GAIN = 4  # the equations amplify more than a network that has yet to take shape can show
ROUNDING = 1e-15
FINE_FLOOR = 1.6  # of the error too fine for a step to see, whose place is not known at all
FLOOR = 0.4  # of the rms numerical error, added everywhere for what a linear step misplaces


def numerical_factor(discrete: Discretization, found: Assessment) -> tuple[Array, float]:
    """Columns for the residuals' scatter, their step and free constants; and their inflation."""
    state, names = found.state, discrete.trial.fields
    # Far from convergence, one linear step sees only a part of the error.
    error = max(*found.numerical_error.values(), 1e-300)
    inflation = 1 + 3 * float(np.clip(np.log10(error / 0.01), 0, 1))
    gauges = np.zeros((len(state.directions), len(names)))
    spreads = np.array([found.spreads[name] for name in names])
    gauges[state.offset_span] = np.diag(GAUGE_WIDTH * spreads * state.scalars.sizes)
    gauges = gauges[:, [name in discrete.scaling.gauges for name in names]]
    return np.hstack([inflation * np.roll(found.numerical_factor, -1, axis=1), gauges]), inflation


@dataclass(frozen=True)
class LaplaceApproximation:
    """A change in `state`'s directions is `factor @ z`, for standard normal z.

    The first `noisy` columns are due to noise. `floors` and `spreads` are in each field's scaled
    units: the error that the network cannot represent, and its growth with distance outside.
    """

    state: State
    factor: Array
    noisy: int
    floors: Array
    spreads: Array
    errors: Array  # each field's estimated error, relative to its spread
    laws: Array  # `(terms, 2)`: the multiple and the tail of each term's noise
    heads: Mapping[int, tuple[Array, float]] = field(default_factory=dict)  # as from `fit_head`
    scales: Mapping[int, Array] = field(default_factory=dict)  # of equations, as `Noise.fitted`

    @classmethod
    def of(
        cls, discrete: Discretization, found: Assessment, converged: bool
    ) -> LaplaceApproximation:
        state, names = found.state, discrete.trial.fields
        spreads = np.array([found.spreads[name] for name in names])
        numerical, inflation = numerical_factor(discrete, found)
        untaken = (
            found.data_step + discrete.system.nested * found.newton_step
        )  # they add up, so one column
        columns = [found.noise_factor, numerical, found.prior_factor, untaken[:, None]]
        # An evidential equation's residual spread, carried to the fields, counts as noise.
        evidential = any(discrete.noises[index].evidential for index in discrete.system.regions)
        noisy = found.noise_factor.shape[1] + evidential * max(
            found.numerical_factor.shape[1] - 1, 0
        )
        laws, scales = np.zeros((len(discrete.system.terms), 2)), dict[int, Array]()
        for index, (term, noise) in enumerate(
            zip(discrete.system.terms, discrete.noises, strict=True)
        ):
            if fit := found.noise_fits.get(term.name):
                laws[index] = fit.multiple, fit.tail
            elif term.likelihood is not None and not (
                noise.head_field and noise.likelihood.objective
            ):
                laws[index], weights = fit_to_residuals(discrete, state, index)
                scales |= {} if weights is None else {index: weights}
        errors = inflation * np.array([found.numerical_error[name] for name in names])
        # Conditions are not enforced in the instant after an onset, which no residual shows.
        unseen = (0 if converged else found.unseen_error) + (
            EARLIEST if discrete.sampler.clock else 0
        )
        floors = np.hypot(np.hypot(FLOOR * errors, unseen) * spreads, FINE_FLOOR * found.unresolved)
        floors += ROUNDING * (spreads + np.abs(state.scalars.offsets) / state.scalars.sizes)
        # Of a field that has yet to take shape nothing is known: its size is only a guess.
        scaled = np.hypot(errors / inflation, unseen) * spreads
        shapeless = scaled / np.maximum([found.deviations[name] for name in names], 0.1)
        unformed = np.clip((shapeless - 0.15) / 0.3, 0, 1) ** 2
        # Equations that amplify a residual, as growth does, can hide a far larger solution.
        amplified = np.sqrt(found.loss) * np.array([found.gains.get(name, 0) for name in names])
        widths = np.maximum(UNFORMED_WIDTH * np.maximum(spreads, 1), UNFORMED_GAIN * amplified)
        floors = np.hypot(floors, unformed * widths)
        others = [[found.statistical_error[name], found.data_step_error[name]] for name in names]
        totals = np.hypot(np.linalg.norm(np.column_stack([errors, others]), axis=1), unseen)
        # Only a well-solved field is known to be constant, and so judged by its size instead.
        deviations = np.maximum([found.deviations[name] for name in names], totals * spreads / 3)
        totals *= np.where(totals > 1e-3, spreads / np.minimum(deviations + 1e-300, spreads), 1)
        posterior = cls(state, np.hstack(columns), noisy, floors, spreads, totals, laws)
        heads = {
            index: posterior._fit_head(discrete, found, index)
            for index, noise in enumerate(discrete.noises)
            if noise.head_field and not noise.likelihood.objective
        }
        return replace(posterior, heads=heads, scales=scales)

    def _fit_head(
        self, discrete: Discretization, found: Assessment, index: int
    ) -> tuple[Array, float]:
        if index in discrete.system.regions:
            rows = Rows(discrete.system.regions[index].sample(BLOCK, np.random.default_rng(0)))
        else:
            rows = discrete.system.reading_rows(BLOCK)[index]
        slopes = discrete.system.batch({index: rows}).slopes(self.state, 0)
        count, epistemic = len(rows.points), sum(self.variances(slopes, np.zeros(1)))
        errors = np.asarray(slopes.values)[:count]
        if fit := found.noise_fits.get(discrete.system.terms[index].name):
            errors = errors / np.sqrt(1 - fit.leverages.mean())
        return fit_head(discrete.noises[index], rows.points, errors, np.asarray(epistemic)[:count])

    def numerical_part(self, discrete: Discretization, found: Assessment) -> LaplaceApproximation:
        """What solving again cannot show: the numerical error, and free constants."""
        return replace(self, factor=numerical_factor(discrete, found)[0], noisy=0)

    def to_arrays(self) -> dict[str, Array]:
        arrays = {each.name: getattr(self, each.name) for each in fields(self)[1:-2]}
        arrays |= {f"scale{index}": weights for index, weights in self.scales.items()}
        for index, (weights, unit) in self.heads.items():
            arrays |= {f"head{index}": weights, f"unit{index}": np.array(unit)}
        if self.state.layout.resizable:  # the spline's further columns are no weights of the model
            arrays["vector"] = np.asarray(self.state.vector)
        return arrays | {"columns": self.state.columns}

    @classmethod
    def from_arrays(
        cls, arrays: Mapping[str, Array], discrete: Discretization
    ) -> LaplaceApproximation:
        stored: Config = {each.name: arrays[each.name] for each in fields(cls)[1:-2]}
        stored["scales"] = {
            i: a for i in range(len(arrays["laws"])) if (a := arrays.get(f"scale{i}")) is not None
        }
        indices = (index for index in range(len(arrays["laws"])) if f"head{index}" in arrays)
        stored["heads"] = {i: (arrays[f"head{i}"], float(arrays[f"unit{i}"])) for i in indices}
        layout = discrete.trial.layout()
        state = State(layout, layout.read(), arrays["columns"])
        if "vector" in arrays:
            spline, setting = Spline.unpacked(arrays["vector"]), discrete.setting
            state = setting.state(spline, setting.outer_of(state), state)
        stored["noisy"] = int(stored["noisy"])
        return cls(state, **stored)

    def project(self, slopes: Slopes, distance: Tensor) -> tuple[Tensor, Tensor]:
        """For rows `distance` outside the domain: their factor, and their independent variance."""
        factor = tf.matmul(slopes.jacobian, self.factor, transpose_a=True)
        beyond = distance * self.spreads[:, None]
        independent = (tf.square(3 * beyond) + self.floors[:, None] ** 2) * slopes.sensitivity
        return factor, tf.reduce_sum(independent, 0)

    def variances(self, slopes: Slopes, distance: Tensor) -> tuple[Tensor, Tensor]:
        """The variance due to noise, and the rest."""
        factor, independent = self.project(slopes, distance)
        squares = tf.square(factor)
        noise, other = squares[:, : self.noisy], squares[:, self.noisy :]
        return tf.reduce_sum(noise, 1), tf.reduce_sum(other, 1) + independent
