"""A problem's terms as one system of residuals."""

import copy
import sys
from collections.abc import Mapping, Sequence

import numpy as np

from ..analysis import surplus_conditions
from ..core.arrays import Array
from ..exceptions import NotFiniteError
from ..problem.formulas import SymbolicFormula
from ..problem.problem import Term
from ..problem.readings import Readings
from .batch import Batch, Rows
from .evaluator import Evaluator
from .state import State
from .trial import Trial


class System:
    """Formulas are indexed as the problem's terms, followed by one for each field's value.

    An equation is a constraint. When there are readings or priors, the problem is *nested*: the
    solved weights see the `equations` alone, and only parameters and inferred fields see the
    readings, together with the `side` equations that contain nothing else or are surplus.
    """

    def __init__(self, trial: Trial) -> None:
        self.trial, problem = trial, trial.problem
        self.terms = terms = tuple(problem.terms.values())
        values = [SymbolicFormula(problem.field(field)) for field in trial.fields]
        self.evaluator = Evaluator(trial, [t.formula for t in terms] + values, compiled=True)
        self.field_index = {field: len(terms) + i for i, field in enumerate(trial.fields)}
        self.observed = [i for i, term in enumerate(terms) if term.readings is not None]
        self.regions = {i: term.region for i, term in enumerate(terms) if term.region is not None}
        priors = any(problem.unknowns[name].prior is not None for name in trial.parameters)
        self.nested = bool(self.observed) or priors
        self.solved_fields = solved = [f for p in trial.parts if not p.inferred for f in p.fields]
        apart = (
            i for i in self.regions if all(a.name not in solved for a in terms[i].formula.atoms)
        )
        self.side = list(apart) if self.nested else []
        if any(part.inferred for part in trial.parts) and len(solved) == 1:
            surplus = surplus_conditions(problem, solved[0])
            self.side += [index for index in self.regions if terms[index].name in surplus]
        self.equations = [index for index in self.regions if index not in self.side]

    def with_terms(self, terms: Sequence[Term]) -> System:
        """With other readings. It shares all that has been traced."""
        other = copy.copy(self)
        other.terms = tuple(terms)
        return other

    def inner_count(self, state: State) -> int:
        """How many of the directions the equations are solved for."""
        return state.solved if self.nested else state.parameter_span.stop

    def batch(self, rows: Mapping[int, Rows]) -> Batch:
        return Batch(self.evaluator, rows)

    def readings_of(self, index: int) -> Readings:
        readings = self.terms[index].readings
        assert readings is not None
        return readings

    def reading_rows(self, most: int = sys.maxsize) -> dict[int, Rows]:
        """The unscaled misfits of at most `most` evenly spaced readings of each term."""
        rows = {}
        for index in self.observed:
            readings = self.readings_of(index)
            count = len(readings.values)
            chosen = np.linspace(0, count - 1, min(count, most)).round().astype(int)
            rows[index] = Rows(readings.points[chosen], 1, readings.values[chosen])
        return rows

    def check_finite(self, batch: Batch, residuals: Mapping[int, Array]) -> None:
        names = [term.name for term in self.terms] + self.trial.fields
        for index, values in residuals.items():
            bad = ~np.isfinite(values).reshape(len(values), -1).all(1)
            if bad.any():
                point = self.trial.domain.describe(batch.rows[index].points[np.argmax(bad)])
                raise NotFiniteError(f"'{names[index]}' is not finite at {point}")

    def check_jacobian(self, batch: Batch, state: State) -> None:
        sums = batch.along(state, np.ones((len(state.directions), 1)))[1]
        self.check_finite(batch, batch.split(sums))
