"""The Gauss-Newton (Laplace) posterior, numerical error included, as a low-rank factor."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace

import numpy as np
import tensorflow as tf

from ..collocation.reference import with_splines
from ..core.arrays import Array, Config, Tensor
from ..core.spline import Spline
from ..derivatives.checked import WithWaves
from ..residuals import Rows, State
from ..residuals.batch import BLOCK
from ..residuals.evaluator import Slopes
from .assessment import FREE_WIDTH, UNKNOWN, Assessment
from .discretization import Discretization
from .freedom import vague_width
from .head import fit_head
from .noise_networks import fit_to_residuals
from .waves import with_waves

ROUNDING = 1e-15
CONSTANT = 1e-4  # of its size: how well a field must be solved to be known as a constant


def numerical_factor(discrete: Discretization, found: Assessment) -> Array:
    """Columns for the residuals' scatter, their step, what that leaves, and free constants."""
    state, trial = found.state, discrete.trial
    spreads = np.array([found.spreads[name] for name in trial.fields])
    widths = np.array([FREE_WIDTH * (name in discrete.scaling.gauges) for name in trial.fields])
    widths = widths if found.known else np.full(len(widths), UNKNOWN)
    constants = np.zeros((len(state.directions), len(trial.fields)))
    constants[state.offset_span] = np.diag(widths * spreads * state.scalars.sizes)
    columns = [
        np.roll(found.numerical_factor, -1, axis=1),
        found.bound_factor,
        constants[:, widths > 0],
    ]
    if not found.known:
        pairs = zip(trial.parameters, state.scalars.parameters, strict=True)
        vague = [vague_width(trial.problem.unknowns[name], free) for name, free in pairs]
        columns.append(np.eye(len(state.directions))[:, state.parameter_span] * vague)
    return np.hstack(columns)


@dataclass(frozen=True)
class LaplaceApproximation:
    """A change in `state`'s directions is `factor @ z`, for standard normal z.

    The first `noisy` columns are due to noise. `floors` and `spreads` are in each field's scaled
    units: an error that is independent from point to point, and its growth with distance outside.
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
    def of(cls, discrete: Discretization, found: Assessment) -> LaplaceApproximation:
        state, names = found.state, discrete.trial.fields
        spreads = np.array([found.spreads[name] for name in names])
        numerical = numerical_factor(discrete, found)
        # These add up, so they are one column.
        untaken = found.data_step + discrete.system.nested * found.newton_step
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
        floors = ROUNDING * (spreads + np.abs(state.scalars.offsets) / state.scalars.sizes)
        floors += found.floors
        parts = found.numerical_error, found.statistical_error, found.data_step_error
        totals = np.linalg.norm([[part[name] for name in names] for part in parts], axis=0)
        # Only a well-solved field is known to be constant, and so judged by its size instead.
        deviations = np.maximum([found.deviations[name] for name in names], totals * spreads / 3)
        totals *= np.where(totals > CONSTANT, spreads / np.minimum(deviations + 1e-300, spreads), 1)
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

    def to_arrays(self) -> dict[str, Array]:
        arrays = {each.name: getattr(self, each.name) for each in fields(self)[1:-2]}
        arrays |= {f"scale{index}": weights for index, weights in self.scales.items()}
        for index, (weights, unit) in self.heads.items():
            arrays |= {f"head{index}": weights, f"unit{index}": np.array(unit)}
        # What lies in a second space is no weight of the model.
        columns, parts = self.state.columns, self.state.layout.parts
        if self.state.layout.resizable:
            arrays["vector"] = np.asarray(self.state.vector)
        arrays |= {f"waves{i}": p.waves for i, p in enumerate(parts) if isinstance(p, WithWaves)}
        return arrays | {"columns": columns}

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
        state = layout.state()
        waves = [arrays[key] for i in range(len(layout.parts)) if (key := f"waves{i}") in arrays]
        if waves:
            state = with_waves(discrete.trial, state, waves)
        elif "vector" in arrays and not discrete.splines:
            state = with_splines(discrete.trial, state, Spline.unpacked(arrays["vector"]))
        elif "vector" in arrays:
            spline, setting = Spline.unpacked(arrays["vector"]), discrete.setting
            state = setting.state(spline, setting.outer_of(state), state)
        stored["noisy"] = int(stored["noisy"])
        return cls(replace(state, columns=arrays["columns"]), **stored)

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
