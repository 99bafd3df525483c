"""Where, along a lone axis, a term may switch or peak between the collocation points.

Such a place may hang on the solution, as the melting point does on a temperature. It is where one
of the formula's clues is least along that solution.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import sympy as sp

from ..analysis import find_clues
from ..core.arrays import Array
from ..problem.formulas import SymbolicFormula
from ..residuals import Evaluator

if TYPE_CHECKING:
    from .setting import Setting

PARTS = 32  # into which a bracket is cut in each round
ROUNDS = 9  # which leave 1e-11 of it
EVENT_MARGIN = 30  # a residual between nodes is that much larger than the error that it causes
BROAD = 0.01  # a clue that changes less between the grid's points hides nothing
MOST_MINIMA = 2000


class Path(NamedTuple):
    """A solution, as functions of places along the axis."""

    coordinate: Callable[[Array], Array]  # physical
    jets: Callable[[Array, int], Array]  # of an order in the unit coordinate: (fields, places)
    outer: Array


class Events:
    def __init__(self, setting: Setting) -> None:
        self.setting, problem = setting, setting.trial.problem
        inner = {face.term: None for face in setting.scheme.faces if not face.fixed}
        clues = (
            c for term in inner for c in find_clues(problem, term.formula, True, setting.fields)
        )
        formulas = [SymbolicFormula(clue) for clue in dict.fromkeys(clues)]
        self.count = len(formulas)
        # A size matters by its logarithm, as an exponent does by itself.
        self.sizes = np.array([each.expression.func is sp.Abs for each in formulas])
        self.pointwise = formulas and Evaluator(setting.trial, formulas, False).pointwise

    def _values(self, places: Array, counts: Array, path: Path) -> Array:
        """Each clue at its own `counts` of the places."""
        assert self.pointwise
        setting, pieces = self.setting, np.split(places, counts.cumsum()[:-1])
        parameters, inputs = setting.trial.parameters, []
        for index, slot, name, channel in self.pointwise.leaves:
            if slot is None:
                inputs.append(
                    np.full(counts[index], path.outer[parameters.index(name) - len(parameters)])
                )
            else:
                inputs.append(path.jets(pieces[index], len(channel))[setting.fields.index(name)])
        scales = np.repeat([0.0, 1.0], len(setting.trial.fields))
        found = self.pointwise(
            path.coordinate(places)[None], counts, np.concatenate([[], *inputs]), scales
        )[0]
        with np.errstate(all="ignore"):
            logarithms = np.log(np.abs(found) + 1e-300)
        return np.nan_to_num(np.where(self.sizes.repeat(counts), logarithms, found), nan=1e300)

    def minima(self, grid: Array, path: Path) -> Array:
        """`(2, n)`: just before and just after each place between the grid's ends."""
        if not self.count:
            return np.zeros((2, 0))
        counts = np.full(self.count, len(grid))
        values = self._values(np.tile(grid, self.count), counts, path).reshape(self.count, -1)
        lower = (values[:, 1:-1] < values[:, :-2]) & (values[:, 1:-1] <= values[:, 2:])
        lower &= np.maximum(values[:, :-2], values[:, 2:]) > values[:, 1:-1] + BROAD
        clues, at = (found[:MOST_MINIMA] for found in np.nonzero(lower))
        low, high, rows = grid[at], grid[at + 2], np.arange(len(at))
        counts = np.bincount(clues, minlength=self.count) * (PARTS + 1)
        for _ in range(ROUNDS if len(at) else 0):
            tried = np.linspace(low, high, PARTS + 1, axis=1)
            least = self._values(tried.ravel(), counts, path).reshape(tried.shape).argmin(1)
            low, high = tried[rows, (least - 1).clip(0)], tried[rows, (least + 1).clip(max=PARTS)]
        margin = 100 * (high - low)
        return np.clip([low - margin, high + margin], grid[0], grid[-1])
