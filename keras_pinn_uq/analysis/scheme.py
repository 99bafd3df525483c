"""How splines would go about a problem: its orders, its count of conditions and its time axis."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import sympy as sp
from scipy import optimize

from ..core.arrays import Array
from ..domains import Box
from ..domains.contour import Contour
from ..domains.patches import Dot, Patch
from ..domains.regions import Planes
from ..problem import Problem
from ..problem.problem import Term
from .statement import orders_of, parts_of, value_at
from .steps import coordinates_in, switches

SAMPLES = 64
ABSENT = -100  # the order of a field that an equation lacks


class Face(NamedTuple):
    """A part of a term's region: the box with some coordinates fixed, less what filters reject."""

    term: Term
    fixed: dict[int, float]  # by axis
    patch: Patch

    @property
    def is_interface(self) -> bool:
        return isinstance(self.term.region, Planes)


class Scheme:
    """For the equations of the solved `fields` on a box."""

    def __init__(self, problem: Problem, fields: Sequence[str], terms: Sequence[Term]) -> None:
        self.problem, self.fields, self.terms = problem, list(fields), terms
        self.names, self.axes = problem.domain.names, list(problem.domain.axes.values())
        self.points = problem.domain.sample(SAMPLES, np.random.default_rng(0))

    @functools.cached_property
    def faces(self) -> list[Face]:
        found = []
        for term in self.terms:
            for patch in term.region.patches() if term.region else ():
                dots = [piece for piece in patch.pieces if isinstance(piece, Dot)]
                fixed = {self.names.index(dot.names[0]): float(dot.point[0]) for dot in dots}
                found.append(Face(term, fixed, patch))
        return found

    def forms(self, terms: Sequence[Term]) -> list[sp.Basic]:
        """All that may hold a step: formulas, their regions' conditions, and each ansatz."""
        found = [getattr(term.formula, "expression", sp.S.Zero) for term in terms]
        found += [part for term in terms for part in parts_of(term.region, sp.Basic)]
        return [*found, *self.problem.ansatz.values()]

    def atoms(self, term: Term) -> list[sp.Expr]:
        return [atom for atom in term.formula.atoms if atom.name in self.fields]

    def orders_in(self, term: Term, axis: int) -> Array:
        """Of each field's derivatives along the axis."""
        found = np.full(len(self.fields), ABSENT)
        for atom in self.atoms(term):
            field, order = self.fields.index(atom.name), orders_of(self.problem, atom)
            found[field] = max(found[field], order.get(self.names[axis], 0))
        return found

    @functools.cached_property
    def orders(self) -> Array:
        """`(axes, fields)`, in the terms that hold along each axis."""
        found = np.zeros((len(self.axes), len(self.fields)), int)
        for axis, own in enumerate(found):
            for term in {face.term for face in self.faces if axis not in face.fixed}:
                np.maximum(own, self.orders_in(term, axis), out=own)
        return found

    def sites(self, terms: Sequence[Term], axis: int) -> set[sp.Expr]:
        """The other places along the axis at which the terms read a field."""
        name, fields = self.names[axis], self.problem.fields
        atoms = [atom for term in terms for atom in self.atoms(term) if name in fields[atom.name]]
        found = {atom.args[fields[atom.name].index(name)] for atom in atoms}
        return {site for site in found if not (site.is_Symbol and site.name == name)}

    @functools.cached_property
    def surplus(self) -> list[int] | None:
        """Along each axis, the conditions given less those needed; None if they cannot be counted.

        The number needed is the degree of the equations' determinant: the largest sum of orders
        with one field for each equation (Pryce, 2001).
        """
        inner = [face for face in self.faces if not face.fixed]
        active = np.array([self._holds(face) for face in inner]).reshape(-1, SAMPLES)
        whole = all(len(self.problem.fields[field]) == len(self.axes) for field in self.fields)
        if not whole or (active.sum(0) != len(self.fields)).any():
            return None
        found = []
        for axis in range(len(self.axes)):
            orders, degrees = np.array([self.orders_in(face.term, axis) for face in inner]), set()
            for chosen in np.unique(active, axis=1).T:
                own = orders[chosen]
                degrees.add(int(own[optimize.linear_sum_assignment(own, maximize=True)].sum()))
            if len(degrees) > 1 or min(degrees) < 0:
                return None
            given = np.zeros(SAMPLES, int)
            for face in self.faces:
                given += self._holds(face) * (face.fixed.keys() == {axis} and not face.is_interface)
            excess = given - degrees.pop() * (not self.axes[axis].periodic)
            found.append(int(excess.min() if excess.min() < 0 else excess.max()))
        return found

    @functools.cached_property
    def constrained(self) -> Array:
        """Which fields are found only by differentiating a constraint in time, by Pryce's offsets.

        The multiplier of a pendulum is one. A shorter window makes their errors no smaller.
        """
        assert self.time is not None
        inner = [face.term for face in self.faces if not face.fixed and self._holds(face)[0]]
        offsets = needed = np.zeros(len(self.fields), int)
        if len(inner) == len(self.fields):
            orders = np.array([self.orders_in(term, self.time[0]) for term in inner])
            rows, own = optimize.linear_sum_assignment(orders, maximize=True)
            for _ in inner:
                needed = (orders + offsets[:, None]).max(0)
                offsets = needed[own] - orders[rows, own]
        return needed < offsets.max()

    @functools.cached_property
    def time(self) -> tuple[int, int] | None:
        """The axis along which to march, if there is one, and 1 or -1 for the direction."""
        readings = any(term.readings for term in self.problem.terms.values())
        unknowns = [self.problem.unknowns[name] for name in self.problem.parameters]
        if unknowns and not (readings or any(unknown.prior for unknown in unknowns)):
            return None  # the conditions fix them, all at once
        found = [(a, sign) for a in range(len(self.axes)) if (sign := self._direction(a))]
        return max(found, key=lambda pair: (self.names[pair[0]] == "t", pair), default=None)

    @property
    def space(self) -> list[int]:
        return [axis for axis in range(len(self.axes)) if not self.time or axis != self.time[0]]

    def _direction(self, axis: int) -> int:
        """Not 0 if all conditions along the axis are at one end, and nothing looks ahead."""
        name, own = self.names[axis], self.axes[axis]
        faces = [face for face in self.faces if not face.is_interface]
        ends = {face.fixed[axis] for face in faces if axis in face.fixed}
        sign = 1 if ends == {own.low} else -1 if ends == {own.high} else 0
        shared = all(name in self.problem.fields[field] for field in self.fields)
        if own.periodic or not (sign and shared and self.orders[axis].any()):
            return 0
        if self.surplus and self.surplus[axis] < 0:
            return 0
        for face in faces:
            points = self._on(face)
            for other in range(len(self.axes)):
                for site in self.sites([face.term], other):
                    used = coordinates_in(self.problem, site)
                    if used - {name} if other == axis else name in used:
                        return 0
                    ahead = sign * (value_at(self.problem, site, points) - points[:, axis]) > 0
                    if other == axis and ahead.any():
                        return 0
        return sign

    def _on(self, face: Face) -> Array:
        points = self.points.copy()
        points[:, list(face.fixed)] = list(face.fixed.values())
        return points

    def _holds(self, face: Face) -> Array:
        return face.patch.passes(dict(zip(self.names, self._on(face).T, strict=True)))

    def obstacle(self) -> str | None:
        """Why splines cannot solve it."""
        if not isinstance(self.problem.domain, Box):
            return "its domain is not a Box"
        if any(isinstance(term.region, Contour) for term in self.terms):
            return "an interface or an impulse does not lie across one axis"
        if not self.fields or all(face.fixed for face in self.faces):
            return "it has no equation to solve inside the domain"
        if len(self.space) > 2:
            return "it has more than two axes besides one of time with initial conditions"
        for name, surplus in zip(self.names, self.surplus or (), strict=False):
            if surplus < 0 and len(self.axes) > 1:
                return f"a condition is missing at an end of '{name}'"
        return None

    def has_slanted_steps(self) -> bool:
        found = switches(self.problem, self.forms(self.terms))
        return any(len(coordinates_in(self.problem, level)) > 1 for level, _ in found)
