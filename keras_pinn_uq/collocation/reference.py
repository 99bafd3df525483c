"""The problem of a network, solved on splines: the second space wherever those are at home."""

import functools
from dataclasses import replace

import numpy as np
import tensorflow as tf
from numpy.polynomial import legendre as leg

from ..analysis import Plan
from ..analysis.statement import value_at
from ..core.arrays import Array
from ..core.basis import gauss, legendre
from ..core.spline import Form, Spline
from ..derivatives.checked import WithSplines
from ..derivatives.splines import SplineAdapter
from ..layers import Splines
from ..problem.formulas import TapeFormula
from ..residuals import Rows, State, Trial
from ..residuals.sampler import Sampler
from ..residuals.scaling import Scaling
from ..residuals.system import System
from .choice import has_bounds, is_plain, scheme_of
from .setting import Setting
from .solution import Solution
from .solve import solve, solve_finer

GUESS = (32, 7), (1, 19)  # the cells and the degree of the first guess, by the number of axes
CHECKS = 1024  # points at which two solutions are compared
TRUSTED = 3  # times the local tolerance: a spline's own error is seldom larger
TIGHTENING, MOST_SOLVES = 0.03, 3
ROUNDING = 1e-10


class Reference:
    def __init__(self, sampler: Sampler) -> None:
        self.sampler, self.system, self.trial = sampler, sampler.system, sampler.trial
        self._marched: tuple[object, Solution | None] = None, None

    @functools.cached_property
    def applies(self) -> bool:
        trial, problem = self.trial, self.trial.problem
        formulas = [term.formula for term in problem.terms.values()]
        single = any(isinstance(f, TapeFormula) and f.tape.dtype != "float64" for f in formulas)
        if single or not is_plain(problem):
            return False
        scheme = scheme_of(problem)
        if has_bounds(problem) and len(scheme.space) > 1:
            return False  # refining a plane towards a bound that is met takes far too long
        surplus = sum(scheme.surplus or ())
        complete = surplus == 0 or (surplus > 0 and bool(problem.parameters))
        return complete and [*trial.parts[0].fields] == scheme.fields == self.system.solved_fields

    @functools.cached_property
    def setting(self) -> Setting:
        own = self.trial
        networks = {part.fields: part.network for part in own.parts}
        networks[own.parts[0].fields] = Splines()
        trial = Trial(own.problem, networks, own.scalars, True, Plan(own.exact_parts))
        return Setting(self.sampler.for_scaling(Scaling(System(trial))))

    def solve(self, state: State, local: float, enough: float) -> Solution:
        """At the state's unknowns. After the solution comes a column for its own error.

        Two methods that agree to within `enough` are both right. Otherwise finer solves show
        that the spline is the better one.
        """
        setting, rng = self.setting, np.random.default_rng(0)
        points = self.trial.domain.sample(CHECKS, rng)
        head = tf.constant(np.concatenate([*state.weights[1:], *state.scalars]))
        like, own = State(setting.layout, head, np.arange(0)), self._values(state, points)
        places = [setting.chart(axis, column) for axis, column in enumerate(points.T)]
        kept = [field not in setting.sampler.scaling.gauges for field in setting.fields]

        def at(solution: Solution) -> Array:
            spline = solution.spline.alone()
            return np.array(
                [spline.at(places, [0] * len(places), f)[:, 0] for f in range(len(own))]
            )

        def distance(first: Array, second: Array) -> Array:
            change, least = first - second, 1e-9 * state.scalars.sizes[setting.columns]
            size = np.hypot(change.std(1), change.mean(1) * kept)
            return size / np.maximum(np.maximum(first.std(1), second.std(1)), least)

        start = setting.state(self._guess(state), setting.outer_of(like), like)
        for _ in range(MOST_SOLVES):
            found = coarse = self._solved(start, local)
            if found.failure or TRUSTED * local < distance(own, at(found)).max() < enough:
                break
            start = setting.state(coarse.spline.alone(), coarse.outer, like)
            found = solve_finer(setting, start, coarse.spline.alone(), local)
            if found.failure:
                break
            fine, local = at(found), TIGHTENING * local
            if distance(at(coarse), fine).max() < max(distance(own, fine).max() / 2, ROUNDING):
                break
        if found.failure:
            return found
        whole = found.spline.coefficients
        change = coarse.spline.alone().on(found.spline.bases).coefficients - whole[..., :1]
        whole = np.concatenate([whole[..., :1], change, whole[..., 1:]], -1)
        return replace(found, spline=found.spline.with_columns(whole))

    def _solved(self, start: State, local: float) -> Solution:
        """A march owes nothing to the network's weights, so further checks can share it."""
        setting = self.setting
        key = local, setting.outer_of(start).tobytes(), start.scalars.sizes.tobytes()
        if not setting.scheme.time or key != self._marched[0] or not self._marched[1]:
            self._marched = key, solve(setting, start, local)
        assert self._marched[1] is not None
        return self._marched[1]

    def _values(self, state: State, points: Array) -> Array:
        """`(fields, points)`: the network's part of the solved fields."""
        system, fields, parts = self.system, self.setting.fields, self.trial.exact_parts
        batch = system.batch({system.field_index[field]: Rows(points) for field in fields})
        found = np.array(list(batch.split(batch.values(state)).values()))
        for row, field in enumerate(fields):
            if (unknown := self.trial.problem.unknowns.get(field)) and unknown.bounded:
                found[row] = unknown.unconstrained(found[row])[0]
            elif field in parts:
                found[row] -= value_at(self.trial.problem, parts[field], points)
        return np.nan_to_num(found, posinf=0, neginf=0)

    def _guess(self, state: State) -> Spline:
        """The network, interpolated: of several solutions, Newton's method must find that one."""
        setting = self.setting
        if setting.scheme.time:
            return setting.constant()
        (cells, degree), bases, lines = GUESS[len(setting.axes) - 1], [], []
        nodes = gauss(degree + 1)[0]
        for number, axis in enumerate(setting.axes):
            breaks = np.interp(np.arange(cells + 1), [0, cells], setting.ends(number))
            bases.append(legendre(breaks, degree, axis.periodic))
            places = breaks[:-1, None] + np.diff(breaks)[:, None] * (1 + nodes) / 2
            lines.append(setting.physical(number, places.ravel()))
        grid = np.stack(np.meshgrid(*lines, indexing="ij"), -1)
        values = self._values(state, grid.reshape(-1, len(lines))).T.reshape(*grid.shape[:-1], -1)
        analysis = np.kron(np.eye(cells), np.linalg.inv(leg.legvander(nodes, degree)))
        for number in range(len(lines)):
            values = np.moveaxis(np.tensordot(analysis, values, (1, number)), 0, number)
        return Spline(tuple(bases), values[..., None])

    def in_units_of(self, state: State, spline: Spline) -> Spline:
        """As the network's outputs."""
        if not self.trial.parts[0].scaled:
            return spline
        _, offsets, sizes = state.scalars
        own, constant = self.setting.columns, self.setting.constant()
        constant = constant.with_columns(0 * constant.coefficients + offsets[own, None])
        whole = spline.coefficients.copy()
        whole[..., :1] -= constant.on(spline.bases).coefficients
        return spline.with_columns(whole / sizes[own, None])


def with_splines(trial: Trial, state: State, spline: Spline) -> State:
    """The same fields, with the directions of `WithSplines`."""
    mesh, (network, *others), domain = spline.mesh(), state.layout.parts, trial.domain
    head = np.concatenate(
        [np.zeros(spline.coefficients.shape[-1]), *state.weights[1:], *state.scalars]
    )
    lows = np.array([axis.chart(np.array(axis.low)) for axis in domain.axes.values()])
    splines = SplineAdapter(trial.parts[0].network, Form.of(mesh), domain.scale.tolist())
    layout = trial.layout([WithSplines(network, splines, lows, len(head)), *others])
    vector = np.concatenate([head, state.weights[0], spline.coefficients.ravel(), mesh])
    return layout.state(vector=tf.constant(vector))
