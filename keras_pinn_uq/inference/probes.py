"""The fields and their Jacobians on a spread of points, to measure a change of weights by."""

from collections.abc import Sequence

import numpy as np

from ..arrays import Array
from ..objective import Objective
from ..residuals import Batch, Rows, State


class Probes:
    """`values` is `(fields, points)` and `jacobian` `(fields, points, directions)`.

    Both are in the fields' scaled units. With `latent`, a bounded field is unconstrained first.
    """

    def __init__(
        self, objective: Objective, state: State, fields: Sequence[str], points: Array, latent: bool
    ) -> None:
        trial = objective.trial
        self.fields = [field for field in trial.fields if field in fields]
        self.unit_points = trial.domain.to_unit(points)
        rows = {objective.field_index[field]: Rows(points) for field in self.fields}
        values, jacobian = Batch(objective.evaluator, rows).dense(state)
        self.values = values.reshape(len(rows), -1)
        self.jacobian = jacobian.reshape(len(rows), len(points), -1)
        self.units = np.ones(len(rows))  # the physical size of one scaled unit
        for row, field in enumerate(self.fields):
            column, unknown = trial.fields.index(field), trial.problem.unknowns.get(field)
            slope = np.ones(len(points))
            self.units[row] = state.sizes[column]
            if unknown and unknown.bounded:
                free, slopes = unknown.link.invert(self.values[row])
                if latent:
                    self.values[row], slope = free, slopes
                else:
                    self.units[row] = np.abs(slopes).mean()
            self.values[row] = (self.values[row] - state.offsets[column]) / self.units[row]
            self.jacobian[row] /= slope[:, None] * self.units[row]
            if field in objective.gauges(state):
                self.values[row] -= self.values[row].mean()
                self.jacobian[row] -= self.jacobian[row].mean(0)

    def stacked(self, count: int | None = None) -> Array:
        """All fields' rows in the first `count` directions, with a mean square as their norm."""
        rows = self.jacobian[..., :count]
        return rows.reshape(-1, rows.shape[-1]) / np.sqrt(rows.shape[1])

    def spread(self, columns: Array) -> Array:
        """For each field, the rms standard deviation that a covariance factor gives it."""
        changes = self.jacobian[..., : len(columns)] @ columns.reshape(len(columns), -1)
        return np.sqrt(np.sum(changes**2, axis=(1, 2)) / changes.shape[1])
