"""A checked statement of a problem."""

import dataclasses
from collections.abc import Collection, Mapping, Sequence

import keras
import numpy as np
import pandas as pd
import sympy as sp
import tensorflow as tf
from numpy.typing import ArrayLike
from sympy.core.function import AppliedUndef

from ..core.arrays import Array, Name, Points, naming
from ..domains import Domain, Region
from ..expressions import applied, atoms_of, lower, name_of, symbol
from ..expressions.lowering import Lowered, WithSteps, as_expression, with_steps
from . import assumptions
from .formulas import Formula, SymbolicFormula, TapeFormula
from .given import NORMAL, Table, check_given
from .points import as_points, columns_of, index_of, refuse_not_finite
from .readings import Readings, clean_readings, refuse_outside
from .terms import Equation, Noise, Observed, Residual
from .unknown import Unknown


@dataclasses.dataclass(frozen=True, eq=False)
class Term:
    """A checked term. It has a `region` if it is an equation, and `readings` otherwise."""

    name: str
    formula: Formula
    likelihood: Noise
    region: Region | None = None
    readings: Readings | None = None
    along: str | None = None
    with_steps: WithSteps | None = None  # of an equation inside the domain, as it was stated


class Problem:
    """Named terms on a domain.

    Args:
        domain: where the fields are defined.
        terms: name to `Equation`, `Residual` or `Observed`.
        unknowns: symbol to `Unknown` for each parameter; field to `Unknown` to bound a field.
        fields: the fields in the order of the network's columns. By default they are the
            functions applied in the terms, in alphabetical order.
        given: function to the `Table` or Keras layer that computes it. It is not trained.
        ansatz: field to an expression in that field, which then stands for the network's value:
            `{u: x * (1 - x) * u}` makes u(0) = u(1) = 0 exact.

    Example:
        >>> x = sp.Symbol("x")
        >>> u = sp.Function("u")(x)
        >>> line = pq.Box({x: (0, 1)})
        >>> terms = {"ode": pq.Equation(u.diff(x), -u), "start": pq.Equation(u, 1, line.at(x, 0))}
        >>> pq.Problem(line, terms).fields
        {'u': ('x',)}
    """

    def __init__(
        self,
        domain: Domain,
        terms: Mapping[str, Equation | Residual | Observed],
        unknowns: Mapping[Name, Unknown] | None = None,
        fields: Sequence[Name] | None = None,
        given: Mapping[Name, Table | keras.Layer] | None = None,
        ansatz: Mapping[Name, sp.Expr] | None = None,
    ) -> None:
        if not isinstance(domain, Domain):
            raise TypeError(f"`domain` must be a domain such as a Box. Received: {domain!r}")
        if not isinstance(terms, Mapping) or not terms:
            raise TypeError(f"`terms` must map names to terms. Received: {terms!r}")
        self.domain = domain
        unknowns = dict(unknowns or {})
        self.given = {name_of(key): function for key, function in (given or {}).items()}
        stated = {name: self._stated(name, term) for name, term in terms.items()}
        _refuse_twins([*domain.symbols, *unknowns, *(fields or []), *stated.values()])
        lowered, forms = {}, {}
        for name, expression in stated.items():
            if expression is not None:
                with naming(f"Term '{name}'"):
                    if self._is_inner(terms[name]) and not isinstance(expression, Lowered):
                        expression = forms[name] = with_steps(expression)
                    lowered[name] = lower(expression)
        self.fields = self._find_fields(lowered, fields)
        self.unknowns = self._check_unknowns(unknowns)
        self.parameters = [name for name in self.unknowns if name not in self.fields]
        self._refuse_collisions(terms)
        self._bound_signed_parameters([*unknowns, *stated.values(), *(ansatz or {}).values()])
        self.ansatz: dict[str, sp.Expr] = {}
        for key, form in (ansatz or {}).items():
            with naming(f"The ansatz for '{name_of(key)}'"):
                self.ansatz[name_of(key)] = self._check_ansatz(name_of(key), lower(form))
                self.check_assumptions(form)
        self.terms: dict[str, Term] = {}
        for name, term in terms.items():
            with naming(f"Term '{name}'"):
                self.check_assumptions(stated[name])
                checked = self._check_term(name, term, lowered.get(name))
                self.terms[name] = dataclasses.replace(checked, with_steps=forms.get(name))
        for declared in (*domain.symbols, *unknowns, *(fields or []), *(given or {})):
            self.check_assumptions(declared)
        self._refuse_unused()

    def field(self, name: str) -> sp.Expr:
        return applied(name, [symbol(coordinate) for coordinate in self.fields[name]])

    def formula(self, expression: sp.Expr) -> SymbolicFormula:
        """Check that a lowered expression reads only what this problem has."""
        formula = SymbolicFormula(expression)
        for name in sorted(formula.names - {*self.domain.axes, *self.parameters}):
            hint = f"write {name}(...)" if name in self.fields else "list it in `unknowns`"
            raise ValueError(
                f"the symbol '{name}' is neither a coordinate {list(self.domain.axes)} nor an "
                f"unknown {self.parameters}. Give it a value, or {hint}."
            )
        for atom in formula.atoms:
            if atom.name in self.given:
                check_given(atom, self.given[atom.name], self.domain)
            elif atom.name in self.fields:
                self._check_arguments(atom)
            elif atom.name != NORMAL:
                raise ValueError(f"'{atom.name}' is not one of the fields {list(self.fields)}.")
            elif atom.orders != (0,) or str(atom.args[0]) not in self.domain.axes:
                raise ValueError("a normal derivative cannot be differentiated or moved by subs.")
        return formula

    def coordinates_of(self, formula: Formula) -> set[str]:
        return formula.names & set(self.domain.axes)

    def points(self, points: Points, needed: Collection[str]) -> tuple[Array, tuple[int, ...]]:
        """A query's points as an `(N, d)` array, and the shape that its results take."""
        self.refuse_settings(points, self.parameters)
        located, shape = as_points(points, self.domain, needed)
        refuse_not_finite(located, self.domain)
        return located, shape

    def readings(
        self,
        formula: Formula,
        values: ArrayLike,
        at: Points,
        series: ArrayLike | None = None,
        along: str | None = None,
        scale: ArrayLike | None = None,
        anywhere: bool = False,
    ) -> Readings:
        """Checked readings of a formula. With `anywhere`, they may lie outside the domain."""
        # A table of readings of a parameter itself may well name its column after it.
        observed = getattr(formula, "expression", None)
        self.refuse_settings(at, [name for name in self.parameters if symbol(name) != observed])
        readings = clean_readings(self.domain, formula.names, values, at, series, along, scale)
        if not anywhere:
            refuse_outside(readings, self.domain)
        return readings

    def refuse_settings(self, points: object, parameters: Collection[str]) -> None:
        """Refuse a column that seems to set what only the problem can."""
        for name in columns_of(points) or ():
            if name in parameters:
                raise ValueError(
                    f"the points give '{name}', which is an unknown: the fit finds its value. Drop "
                    "that column; or, to solve for a range of its values, make it an axis."
                )
            if name in self.given and isinstance(points, Mapping):
                raise ValueError(
                    f"the points give '{name}', which the problem's `given` fixes. Drop that "
                    "column; other values of it need another problem."
                )

    def check_assumptions(self, expression: object) -> None:
        """Refuse what SymPy was told of a symbol or a function, where it is not so."""
        if not isinstance(expression, sp.Basic):
            return
        for part in sorted(expression.atoms(sp.Symbol, AppliedUndef), key=sp.default_sort_key):
            if axis := self.domain.axes.get(part.name):
                assumptions.check(part, axis.low, axis.high)
            elif unknown := self.unknowns.get(part.name):
                assumptions.check(part, *unknown.bounds)
            elif isinstance(table := self.given.get(part.name), Table):
                assumptions.check(part, table.values.min(), table.values.max())
            elif part.name in self.fields or part.name in self.given:
                assumptions.check(part, -np.inf, np.inf)

    def with_readings(
        self,
        name: str,
        values: ArrayLike,
        at: Points | None,
        series: ArrayLike | None,
        scale: ArrayLike | None,
    ) -> Term:
        """The term `name` with other readings. `at=None` keeps the points."""
        term = self.terms.get(name)
        if term is None or term.readings is None:
            observed = [n for n, t in self.terms.items() if t.readings is not None]
            raise ValueError(f"'{name}' is not one of the Observed terms {observed}.")
        with naming(f"Term '{name}'"):
            old = term.readings
            if at is None:
                if old.missing:
                    raise ValueError("its readings had empty cells, so give the points as `at`.")
                order = np.argsort(old.rows)
                at = old.points[order]
                if old.index is not None and old.index.empty and index_of(values) is not None:
                    raise ValueError("the points' pandas index was not saved, so give `at` too.")
                if old.index is not None and len(old.index) == len(at):
                    at = pd.DataFrame(at, old.index, list(self.domain.names))
                # Readings may come as the first ones did, or flat, in the order of those.
                shape = old.shape if np.ndim(values) > 1 and old.shape else (len(order),)
                if len(shape) > 1:
                    at = dict(zip(self.domain.axes, old.points[order].T, strict=True))
                    at = {name: column.reshape(shape) for name, column in at.items()}
                if series is None:
                    series = np.cumsum(~old.follows)[order].reshape(shape)
                if scale is None and old.scale is not None:
                    scale = old.scale[order].reshape(shape)
            if scale is None and old.scale is not None:
                if np.ptp(old.scale):
                    raise ValueError("its readings each have a known noise, so give `scale`.")
                scale = old.scale[0]
            readings = self.readings(term.formula, values, at, series, term.along, scale)
        return dataclasses.replace(term, readings=readings)

    def _is_inner(self, term: object) -> bool:
        region = term.on or self.domain if isinstance(term, Equation) else None
        return isinstance(region, Region) and region.dimension == self.domain.dimension

    def _stated(self, name: object, term: object) -> sp.Expr | None:
        if not isinstance(name, str) or not name:
            raise TypeError(f"Terms are named by text. Received the name: {name!r}")
        with naming(f"Term '{name}'"):
            if isinstance(term, Residual):
                return None
            saved = getattr(term, "expression", getattr(term, "lhs", None))
            if isinstance(saved, Lowered):
                return saved
            if isinstance(term, Observed):
                sides = [term.expression, 0]
            elif not isinstance(term, Equation):
                raise TypeError(f"expected an Equation, Residual or Observed. Received: {term!r}")
            elif isinstance(term.lhs, sp.Equality) and term.rhs == 0:
                sides = list(term.lhs.args)
            else:
                sides = [term.lhs, term.rhs]
            left, right = map(as_expression, sides)
            if isinstance(sides[0], bool) or not all(isinstance(s, sp.Expr) for s in (left, right)):
                raise TypeError("write Equation(lhs, rhs), with no comparison such as == or <.")
            return left - right

    def _find_fields(
        self, lowered: Mapping[str, sp.Expr], listed: Sequence[Name] | None
    ) -> dict[str, tuple[str, ...]]:
        """Each field's coordinates, from the places where it is applied to them alone."""
        atoms = [atom for expression in lowered.values() for atom in atoms_of(expression)]
        names = sorted({atom.name for atom in atoms} - {*self.given, NORMAL})
        if listed is not None:
            atoms = [lower(f) for f in listed if isinstance(f, AppliedUndef)] + atoms
            names = list(dict.fromkeys([*map(name_of, listed), *names]))
        if not names:
            raise ValueError("The problem has no field. With a Residual, list them in `fields`.")
        fields = {}
        for name in names:
            uses = [atom.args for atom in atoms if atom.name == name]
            plain = {
                tuple(map(str, arguments))
                for arguments in uses
                if all(a.is_Symbol and a.name in self.domain.axes for a in arguments)
                and len(set(arguments)) == len(arguments) > 0
            }
            if len(plain) > 1 or (uses and not plain):
                raise ValueError(
                    f"The field '{name}' must be applied to one list of coordinates from "
                    f"{list(self.domain.axes)}. Received: {sorted(set(map(str, uses)))}"
                )
            fields[name] = plain.pop() if plain else self.domain.names
        return fields

    def _check_arguments(self, atom: sp.Expr) -> None:
        coordinates = self.fields[atom.name]
        if len(atom.args) != len(coordinates):
            raise ValueError(f"'{atom.name}' takes the arguments {coordinates}. Received: {atom}")
        for name, argument in zip(coordinates, atom.args, strict=True):
            free = {s.name for s in argument.free_symbols}
            if atoms_of(argument) or not free <= set(self.domain.axes):
                raise ValueError(f"the arguments of {atom} may depend on coordinates only.")
            if argument.is_number and not self.domain.axes[name].periodic:
                self.domain.at(name, float(argument))

    def _check_ansatz(self, name: str, form: sp.Expr) -> sp.Expr:
        formula = self.formula(form)
        if name not in self.fields or formula.atoms != [self.field(name)]:
            raise ValueError("it must contain that field, undifferentiated, and no other function.")
        if not formula.names <= {*self.fields[name], *self.parameters}:
            raise ValueError(f"it may depend on {self.fields[name]} and on unknowns only.")
        return form

    def _check_unknowns(self, unknowns: Mapping[Name, object]) -> dict[str, Unknown]:
        checked = {}
        for key, unknown in unknowns.items():
            name = name_of(key)
            if not isinstance(unknown, Unknown):
                raise TypeError(f"'{name}' must map to Unknown(start). Received: {unknown!r}")
            if name in checked or (isinstance(key, sp.Symbol) and name in self.fields):
                raise ValueError(f"The name '{name}' is used for two different things.")
            if name in self.fields and unknown.prior is not None:
                raise ValueError(f"'{name}' is a field: it takes bounds, but not a prior.")
            checked[name] = unknown
        return checked

    def _bound_signed_parameters(self, expressions: Sequence[object]) -> None:
        symbols = {s for e in expressions if isinstance(e, sp.Basic) for s in e.free_symbols}
        for free in symbols:
            if free.name in self.parameters:
                self.unknowns[free.name] = assumptions.bounded(self.unknowns[free.name], free)

    def _refuse_collisions(self, terms: Collection[str]) -> None:
        namespaces: dict[str, Collection[str]] = {
            "a coordinate": self.domain.axes,
            "a field": self.fields,
            "an unknown": self.parameters,
            "a given function": self.given,
            "a term": terms,
        }
        kinds: dict[str, str] = {}
        for kind, names in namespaces.items():
            for name in names:
                if kinds.setdefault(name, kind) != kind:
                    raise ValueError(f"The name '{name}' is both {kinds[name]} and {kind}.")

    def _check_term(
        self, name: str, term: Equation | Residual | Observed, expression: sp.Expr | None
    ) -> Term:
        if isinstance(term, Observed):
            formula = self.formula(expression)
            self._refuse_constant(formula)
            along = None if term.along is None else name_of(term.along)
            scale = getattr(term.likelihood, "known_scale", None)
            readings = term.values
            if not isinstance(readings, Readings):  # those from a file are clean already
                readings = self.readings(formula, readings, term.at, term.series, along, scale)
            if any(atom.name == NORMAL for atom in formula.atoms):
                _refuse_off_boundary(readings.points, self.domain)
            return Term(name, formula, term.likelihood, readings=readings, along=along)
        region = self.domain if term.on is None else term.on
        if not isinstance(region, Region) or region.domain != self.domain:
            raise ValueError(f"`on` must be a region of the problem's domain. Received: {region!r}")
        equation: Formula
        if isinstance(term, Residual):
            drawn = region.sample(32, np.random.default_rng(0))
            points = np.resize(drawn, (32, self.domain.dimension))
            sample = dict(zip(self.domain.axes, points.T, strict=True))
            starts = {parameter: self.unknowns[parameter].start for parameter in self.parameters}
            equation = TapeFormula(term.function, self.fields, starts, sample)
        else:
            equation = self.formula(expression)
        self._refuse_constant(equation)
        if any(atom.name == NORMAL for atom in equation.atoms):
            _refuse_off_boundary(region.sample(64, np.random.default_rng(0)), self.domain)
        return Term(name, equation, term.likelihood, region=region)

    def _refuse_unused(self) -> None:
        formulas = [term.formula for term in self.terms.values()]
        used = {name for f in formulas for name in (*f.names, *(atom.name for atom in f.atoms))}
        used |= {free.name for form in self.ansatz.values() for free in form.free_symbols}
        for form in (term.with_steps for term in self.terms.values() if term.with_steps):
            whole = sp.Tuple(form.expression, *form.steps.values())  # an impulse's size, for one
            used |= {part.name for part in whole.atoms(sp.Symbol, AppliedUndef)}
        for name in [*self.parameters, *self.fields, *self.given]:
            if name not in used:
                kind = "given function" if name in self.given else "unknown"
                raise ValueError(f"The {kind} '{name}' is used in no term.")

    def _refuse_constant(self, formula: Formula) -> None:
        names = {*formula.names, *(atom.name for atom in formula.atoms)}
        if names.isdisjoint([*self.fields, *self.parameters]):
            raise ValueError("it contains no field and no unknown, so it constrains nothing.")


def _refuse_off_boundary(points: Array, domain: Domain) -> None:
    inside = np.asarray(domain.distance(tf.constant(points))) < -1e-4
    if inside.any():
        where = domain.describe(points[np.argmax(inside)])
        raise ValueError(f"a normal derivative exists on the boundary only, not at {where}.")


def _refuse_twins(objects: Sequence[object]) -> None:
    """Refuse different symbols of one name: SymPy has differentiated as if they were unrelated."""
    seen: dict[str, sp.Symbol] = {}
    for item in objects:
        for free in getattr(item, "free_symbols", ()):
            if seen.setdefault(free.name, free) != free:
                raise ValueError(
                    f"Two different symbols are both named '{free.name}'. Create it once; "
                    "assumptions such as positive=True make a different symbol."
                )
