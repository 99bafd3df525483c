"""The fields and their Jacobians on a spread of points, to measure a change of weights by."""

from collections.abc import Sequence

import numpy as np

from ..core.arrays import Array
from ..residuals import Rows, State
from .discretization import Discretization


class Probes:
    """`values` is `(fields, points)`, in the fields' scaled units.

    With `latent`, a bounded field is unconstrained first.
    """

    def __init__(
        self,
        discrete: Discretization,
        state: State,
        fields: Sequence[str],
        points: Array,
        latent: bool,
    ) -> None:
        trial = discrete.trial
        self.fields = [field for field in trial.fields if field in fields]
        self.unit_points = trial.domain.to_unit(points)
        rows = {discrete.system.field_index[field]: Rows(points) for field in self.fields}
        values, self._jacobian = discrete.system.batch(rows).dense(state)
        self.values = values.reshape(len(rows), -1)
        self.units = np.ones(len(rows))  # the physical size of one scaled unit
        for row, field in enumerate(self.fields):
            column, unknown = trial.fields.index(field), trial.problem.unknowns.get(field)
            slope = np.ones(len(points))
            self.units[row] = state.scalars.sizes[column]
            if unknown and unknown.bounded:
                free, slopes = unknown.unconstrained(self.values[row])
                if latent:
                    self.values[row], slope = free, slopes
                else:
                    self.units[row] = np.abs(slopes).mean()
            self.values[row] = (self.values[row] - state.scalars.offsets[column]) / self.units[row]
            own = self._jacobian[row * len(points) : (row + 1) * len(points)]
            own *= 1 / (slope[:, None] * self.units[row] * np.sqrt(len(points)))
            if field in discrete.scaling.gauges:
                self.values[row] -= self.values[row].mean()
                own -= own.mean(0)

    def stacked(self, count: int | None = None) -> Array:
        """All fields' Jacobians in the first `count` directions, with a mean square as the norm."""
        return self._jacobian[:, :count]

    def changes(self, columns: Array) -> Array:
        """`(fields, points, k)`: what each of `(directions, k)` does to the values."""
        found = self.stacked(len(columns)) @ columns.reshape(len(columns), -1)
        return found.reshape(*self.values.shape, found.shape[1]) * np.sqrt(self.values.shape[1])

    def spread(self, columns: Array) -> Array:
        """For each field, the rms standard deviation that a covariance factor gives it."""
        return np.sqrt(np.sum(self.changes(columns) ** 2, 2).mean(1))
