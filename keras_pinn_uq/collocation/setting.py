"""What stays fixed while splines solve a problem, and where its statement asks for knots."""

import functools
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import sympy as sp
import tensorflow as tf

from ..analysis import Scheme
from ..analysis.narrow import FLANK
from ..analysis.steps import Line, passed, switches
from ..core.arrays import Array, naming
from ..core.basis import legendre
from ..core.spline import Form, Spline
from ..derivatives.splines import SplineAdapter
from ..residuals import State
from ..residuals.sampler import Sampler
from .events import Events

ECHOES = 8  # times that a delay passes a step on; each makes it smoother
FEW_STEPS = 16  # if there are more, those of conditions are simple knots
MOST_ECHOES = 2000


class Knots(NamedTuple):
    """Along one axis, in its logarithm if it is a log axis."""

    steps: Array  # in any term
    inner: Array  # those at which a field's derivatives may jump
    features: Array  # graded about narrow features


class Setting:
    def __init__(self, sampler: Sampler) -> None:
        self.sampler, self.system, self.trial = sampler, sampler.system, sampler.trial
        trial, system = self.trial, self.system
        self.fields, self.columns = trial.parts[0].fields, trial.columns(0)
        self.index = {system.terms[index].name: index for index in system.equations}
        self.scheme = Scheme(
            trial.problem, self.fields, [system.terms[i] for i in system.equations]
        )
        self.axes, self.layout = self.scheme.axes, trial.layout()
        self.offsets, self.sizes = sampler.scaling.initial[:, self.columns]
        self.outer_count = sum(self.layout.sizes[1:-2])
        self._knots: dict[tuple[float, ...], list[Knots]] = {}

    def chart(self, axis: int, values: Array) -> Array:
        """From physical coordinates to the splines'."""
        return self.axes[axis].chart(values)

    def physical(self, axis: int, values: Array) -> Array:
        return np.exp(values) if self.axes[axis].log else values

    def ends(self, axis: int) -> Array:
        return self.chart(axis, np.array([self.axes[axis].low, self.axes[axis].high]))

    def constant(self) -> Spline:
        """The first guess."""
        bases = [legendre(self.ends(a), 0, axis.periodic) for a, axis in enumerate(self.axes)]
        return Spline(tuple(bases), self.offsets.reshape(*[1] * len(bases), -1, 1))

    def spline_of(self, state: State) -> Spline | None:
        """None if it does not lie over this domain, as another problem's may not."""
        found = Spline.unpacked(np.asarray(state.vector))
        ends = [basis.breaks[[0, -1]].tolist() for basis in found.bases]
        return found if ends == [self.ends(a).tolist() for a in range(len(self.axes))] else None

    def outer_of(self, state: State) -> Array:
        return np.asarray(state.vector)[state.layout.solved :][: self.outer_count].copy()

    def state(self, spline: Spline, outer: Array, like: State) -> State:
        """With the offsets and sizes of `like`."""
        mesh, own = spline.mesh(), self.layout.parts[0]
        assert isinstance(own, SplineAdapter)
        adapter = SplineAdapter(own.layer, Form.of(mesh), own.half_widths)
        head = np.zeros(adapter.size), outer, *like.scalars[1:]
        vector = tf.constant(np.concatenate([*head, spline.coefficients.ravel(), mesh]))
        return self.trial.layout([adapter, *like.layout.parts[1:]]).state(vector=vector)

    def scaled(self, state: State, sizes: Array) -> State:
        """With other sizes of the solved fields, which changes no value."""
        places = state.layout.size - len(self.trial.fields) + np.array(self.columns)[:, None]
        return replace(state, vector=tf.tensor_scatter_nd_update(state.vector, places, sizes))

    def knots(self, state: State, tolerance: float) -> list[Knots]:
        """Sought once, or again whenever a parameter that places them has moved."""
        problem, names = self.trial.problem, self.trial.parameters
        free = dict(zip(names, state.scalars.parameters.tolist(), strict=True))
        values = {
            name: float(problem.unknowns[name].expression(sp.Float(free[name])))
            for name in self._placing
        }
        key = tolerance, *values.values()
        if key not in self._knots:
            lines = [Line(problem, name, values) for name in self.scheme.names]
            self._knots = {key: [self._steps(a, line, tolerance) for a, line in enumerate(lines)]}
        found = enumerate(self._knots[key])
        return [knots._replace(features=self._features(state, a, knots)) for a, knots in found]

    @functools.cached_property
    def events(self) -> Events:
        return Events(self)

    def may_hide_features(self, axis: int) -> bool:
        """Whether a term could hide something between the points of a coarse mesh along it."""
        faces = [face for face in self.scheme.faces if axis not in face.fixed]
        name, indices = self.scheme.names[axis], {self.index[face.term.name] for face in faces}
        return any(name in self.sampler.suspects(index) for index in indices)

    @functools.cached_property
    def _placing(self) -> list[str]:
        found = switches(self.trial.problem, self.scheme.forms(self.scheme.terms))
        names = {free.name for level, _ in found for free in level.free_symbols}
        return [name for name in self.trial.parameters if name in names]

    def _steps(self, axis: int, line: Line, tolerance: float) -> Knots:
        scheme, inner, others = self.scheme, [np.zeros(0)], [np.zeros(0)]
        for term in scheme.terms:
            faces = [face for face in scheme.faces if face.term is term]
            if any(axis not in face.fixed for face in faces):
                with naming(f"Term '{term.name}'"):
                    found = line.steps(scheme.forms([term]), tolerance)
                (others if all(face.fixed for face in faces) else inner).append(found)
            others.append(np.array([face.fixed[axis] for face in faces if axis in face.fixed]))
        steps = line.distinct(np.concatenate([*inner, *others]))
        along = [face.term for face in scheme.faces if axis not in face.fixed]
        delays = [
            s for s in scheme.sites(along, axis) if {f.name for f in s.free_symbols} == {line.name}
        ]
        for _ in range(ECHOES if delays else 0):
            seeds = np.r_[line.axis.low, steps, line.axis.high]
            if len(steps) < MOST_ECHOES:
                inner += [line.crossings(site, passed(seeds), steps) for site in delays]
                steps = line.distinct(np.concatenate([steps, *inner]))
        jumping = steps[is_among(steps, np.concatenate(inner)) | (len(steps) <= FEW_STEPS)]
        return Knots(self.chart(axis, steps), self.chart(axis, jumping), np.zeros(0))

    def _features(self, state: State, axis: int, knots: Knots) -> Array:
        own, found = self.axes[axis], [np.zeros(0)]
        for index in self.system.equations:
            spots = self.sampler.narrow_features(state, index)
            faces = [face for face in self.scheme.faces if self.index[face.term.name] == index]
            if spots is None or all(axis in face.fixed for face in faces):
                continue
            centres = self.chart(axis, spots.centres[:, axis])
            extents, flank = own.half_width * spots.extents[:, axis], own.half_width * FLANK
            left = (extents > 0) & (extents < flank / 2)
            while left.any():
                chosen = np.flatnonzero(left)[extents[left].argmin()]
                centre, extent = centres[chosen], extents[chosen]
                left &= np.abs(centres - centre) > 2 * np.maximum(extents, extent)
                if np.sum(np.abs(knots.steps - centre) < 3 * extent) < 2:  # not between two steps
                    gaps = extent * 4.0 ** np.arange(np.log(flank / extent) / np.log(4))
                    found += [centre + gaps, centre - gaps]
        features, (low, high) = np.unique(np.concatenate(found)), self.ends(axis)
        return features[(features > low) & (features < high)]


def is_among(values: Array, others: Array) -> Array:
    """To within rounding."""
    others, slack = np.sort(others), 1024 * np.spacing(np.abs(values))
    return np.searchsorted(others, values - slack) < np.searchsorted(
        others, values + slack, "right"
    )
