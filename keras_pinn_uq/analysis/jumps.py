"""What holds across a jump or an impulse, found by integrating the equation across it.

With each step s written as a symbol, the singular part of an equation F must be a derivative:
F = G' + what is bounded. Then G is continuous. If no such G exists, the equation is ambiguous.
"""

import functools
import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import sympy as sp
from sympy.core.function import AppliedUndef

from ..core.arrays import naming
from ..expressions import applied, atoms_of, lower, symbol
from ..expressions.lowering import STEPS, WithSteps, indicator, piecewise_derivative
from ..problem import Problem
from ..problem.given import Table
from .statement import orders_of

MOST_DERIVATIVES = 9  # of a step


class Surface(NamedTuple):
    """Where `level` is zero; or if that is a coordinate, any number of planes across it."""

    level: sp.Expr
    steps: Sequence[sp.Expr]  # the parts of the formulas that jump there


class Flux(NamedTuple):
    """Continuous across the surface, though the derivatives that are `free` need not be."""

    term: str
    expression: sp.Expr
    free: set[sp.Expr]


def steps_in(problem: Problem, form: WithSteps) -> Iterator[sp.Expr]:
    """Its outermost parts that may jump, with a Heaviside for each delta."""
    nodes = sp.preorder_traversal(form.expression)
    for node in nodes:
        if (found := _as_step(problem, form, node)) is not None:
            nodes.skip()
            if any(
                derivative_order(problem, form, n)
                for a in node.args
                for n in sp.preorder_traversal(a)
            ):
                raise ValueError("it has an impulse inside a step. Multiply the two instead.")
            yield found
        elif _switches_fields(problem, node):
            yield from (indicator(node, branch) for branch in range(len(node.args)))


def derivative_order(problem: Problem, form: WithSteps, node: sp.Basic) -> int:
    """How many times the node differentiates a step: 1 for a delta."""
    if isinstance(node, sp.DiracDelta):
        return 1 + int(sum(node.args[1:]))
    if not isinstance(node, AppliedUndef) or (step := _as_step(problem, form, node)) is None:
        return 0
    return sum(node.orders) - (0 if node.name in form.steps else step.orders[0])


def _as_step(problem: Problem, form: WithSteps, node: sp.Basic) -> sp.Expr | None:
    """The step that the node is, or is a derivative of."""
    if isinstance(node, AppliedUndef):
        table = problem.given.get(node.name)
        if node.name in form.steps:
            return form.steps[node.name]
        if isinstance(table, Table) and node.orders[0] >= table.degree:
            return applied(node.name, node.args, [table.degree])
        return None
    if isinstance(node, sp.DiracDelta | sp.Heaviside | sp.sign):
        return sp.Heaviside(node.args[0])
    return node if isinstance(node, STEPS) and not _switches_fields(problem, node) else None


def _switches_fields(problem: Problem, node: sp.Basic) -> bool:
    """Whether it is a Piecewise that picks, by place alone, among fields or impulses."""

    def has_fields(part: sp.Basic) -> bool:
        return any(atom.name in problem.fields for atom in atoms_of(part))

    if not isinstance(node, sp.Piecewise) or any(has_fields(pair.cond) for pair in node.args):
        return False
    derived = any(any(atom.orders) for atom in atoms_of(node))
    return derived or has_fields(node) or node.has(sp.DiracDelta)


class Crossing:
    """The equations, as seen along the normal of one surface."""

    def __init__(self, problem: Problem, forms: Mapping[str, WithSteps], surface: Surface) -> None:
        self.problem, self.level = problem, surface.level
        self.across = [c for c in map(symbol, problem.domain.axes) if self.level.has(c)]
        self.slopes = {c: self.level.diff(c) for c in self.across}
        self.chains = {
            step: sp.symbols(f"s:{MOST_DERIVATIVES}", cls=sp.Dummy, real=True)
            for step in surface.steps
        }
        self.singular = {s for chain in self.chains.values() for s in chain[1:]}
        self.forms = {name: self._symbolic(form, form.expression) for name, form in forms.items()}
        self.orders: dict[str, int] = {}
        for atom in (atom for form in self.forms.values() for atom in self._fields(form)):
            self.orders[atom.name] = max(self.orders.get(atom.name, 0), self._order(atom))

    def _fields(self, expression: sp.Expr) -> list[sp.Expr]:
        """Those of its atoms that are fields, read where they stand."""
        problem = self.problem
        return [
            a
            for a in atoms_of(expression)
            if a.name in problem.fields and a.args == problem.field(a.name).args
        ]

    def _order(self, atom: sp.Expr) -> int:
        orders = orders_of(self.problem, atom)
        return sum(orders.get(c.name, 0) for c in self.across)

    def _symbolic(self, form: WithSteps, node: sp.Basic) -> sp.Basic:
        """With a symbol for each step and each of its derivatives in the level."""
        step = _as_step(self.problem, form, node)
        if _switches_fields(self.problem, node):
            pairs = [(indicator(node, number), pair.expr) for number, pair in enumerate(node.args)]
            return sum(
                self._symbolic(form, own) * self._symbolic(form, value) for own, value in pairs
            )
        if step not in self.chains:
            if step is not None or not node.args or isinstance(node, AppliedUndef):
                return node if node.is_Atom else form.regular(node)
            return node.func(*(self._symbolic(form, child) for child in node.args))
        value, moves = self.chains[step][0], []
        if isinstance(node, sp.sign):
            return 2 * value - 1
        if isinstance(node, AppliedUndef) and node.name in form.steps:
            moves = [c for c, k in zip(node.args, node.orders, strict=True) for _ in range(k)]
            if any(c not in self.across for c in moves):  # along the surface, where it is bounded
                return form.regular(node)
            return functools.reduce(self._derivative, moves, value)
        if isinstance(node, sp.DiracDelta | AppliedUndef):
            rise = sum(node.args[0].diff(c) * slope for c, slope in self.slopes.items())
            for _ in range(derivative_order(self.problem, form, node)):
                value = sum(self._derivative(value, c) * s for c, s in self.slopes.items()) / rise
        return value

    def _derivative(self, expression: sp.Expr, coordinate: sp.Symbol) -> sp.Expr:
        atoms = {atom: sp.Dummy(real=True) for atom in atoms_of(expression)}
        plain = expression.xreplace(atoms)
        found = piecewise_derivative(plain, coordinate)
        for atom, name in atoms.items():
            for place, argument in enumerate(atom.args):
                if argument.has(coordinate):
                    orders = [k + (number == place) for number, k in enumerate(atom.orders)]
                    higher = applied(atom.name, atom.args, orders)
                    found += plain.diff(name) * higher * piecewise_derivative(argument, coordinate)
        for chain in self.chains.values():
            for own, following in itertools.pairwise(chain):
                if plain.has(own):
                    found += plain.diff(own) * following * self.slopes[coordinate]
        return found.xreplace({name: atom for atom, name in atoms.items()})

    def fluxes(self) -> list[Flux]:
        """Each equation is integrated until nothing in it is singular."""
        depths, lowest = self._depths()
        found = []
        for name, form in self.forms.items():
            with naming(f"Term '{name}'"):
                if depths[name] > 1 and len(self.across) > 1:
                    raise ValueError("a step's second derivative must lie across one axis.")
                for atom in {*atoms_of(form)} - {*self._fields(form)}:
                    if self._excess(atom, lowest) > 0 and atom.has(*self.across):
                        raise ValueError(
                            f"it reads a derivative of '{atom.name}' elsewhere, which an impulse "
                            "makes infinite. State that impulse in this term too."
                        )
                for _ in range(depths[name]):
                    form = self._integrated(form, lowest)
                    found.append(Flux(name, *self._restored(form, lowest)))
        return found

    def _excess(self, atom: sp.Expr, lowest: Mapping[str, int]) -> int:
        """0 for a field's derivative that jumps, 1 for the next, which is a delta, and so on."""
        return self._order(atom) - lowest[atom.name] if atom.name in lowest else -1

    def _depths(self) -> tuple[dict[str, int], dict[str, int]]:
        """How singular each equation is; and each field's lowest derivative that jumps."""
        values = [chain[0] for chain in self.chains.values()]
        ranks = {own: rank for chain in self.chains.values() for rank, own in enumerate(chain)}
        depths, tops, lowest = {}, {}, dict[str, int]()
        for name, form in self.forms.items():
            tops[name] = [
                a for a in self._fields(form) if self._order(a) == self.orders[a.name] > 0
            ]
            leading = any(form.diff(atom).has(*values) for atom in tops[name])
            depths[name] = max([int(leading), *(ranks.get(s, 0) for s in form.free_symbols)])
        for name in [*self.forms] * (len(self.forms) + 1):
            excesses = (self._excess(atom, lowest) for atom in self._fields(self.forms[name]))
            depths[name] = max([depths[name], *excesses])
            for atom in tops[name] if depths[name] else ():
                own = max(self._order(atom) - depths[name], 0)
                lowest[atom.name] = min(lowest.get(atom.name, own), own)
        return depths, lowest

    def _integrated(self, stated: sp.Expr, lowest: Mapping[str, int]) -> sp.Expr:
        """The normal part of G."""
        form, flux = stated, sp.S.Zero
        size = sp.sqrt(sum(slope**2 for slope in self.slopes.values()))

        def infinite(expression: sp.Expr) -> list[sp.Expr]:
            return [atom for atom in self._fields(expression) if self._excess(atom, lowest) > 0]

        if not infinite(form):
            raise ValueError(
                "it has an impulse, or a step's derivative, but not the highest derivative across "
                "it of any field, which could take the jump."
            )
        for excess in range(max(self._excess(atom, lowest) for atom in infinite(form)), 0, -1):
            for atom in (a for a in infinite(form) if self._excess(a, lowest) == excess):
                coefficient, own = form.diff(atom), orders_of(self.problem, atom)
                for c in (c for c in self.across if own.get(c.name)):
                    orders = [k - (n == c.name) for n, k in own.items()]
                    below = applied(atom.name, atom.args, orders)
                    part = _antiderivative(coefficient * own[c.name] / self._order(atom), below)
                    form -= self._derivative(part, c)
                    flux += part * self.slopes[c] / size
        for rank in reversed(range(1, MOST_DERIVATIVES)):
            for chain in (chain for chain in self.chains.values() if form.has(chain[rank])):
                if _is_free_of(form, [chain[rank]], stated):
                    continue
                coefficient = form.diff(chain[rank])
                if rank == 1:
                    self._refuse_jumping(coefficient, lowest)
                part = _antiderivative(coefficient, chain[rank - 1])
                form -= sum(self._derivative(part * s / size**2, c) for c, s in self.slopes.items())
                flux += part / size
        if not _is_free_of(form, [*infinite(form), *self.singular], stated):
            raise ValueError(
                "it multiplies an impulse by something that jumps. If they lie apart, state the "
                "size of each impulse as a number."
            )
        return flux

    def _refuse_jumping(self, factor: sp.Expr, lowest: Mapping[str, int]) -> None:
        """A delta's factor must be continuous."""
        jumping = [a for a in self._fields(factor) if self._excess(a, lowest) >= 0]
        if factor.has(*self.singular):
            raise ValueError("it multiplies two impulses. Give a point source a width.")
        if not jumping or _is_free_of(factor, jumping, sp.S.Zero):
            return
        field, x = jumping[0].name, self.across[0].name
        order = self.orders[field]
        inner = field if order == 1 else f"{field}.diff({x}{f', {order - 1}' * (order > 2)})"
        raise ValueError(
            f"it is ambiguous where a coefficient K jumps along '{x}', or an impulse multiplies "
            f"what it changes: SymPy's diff drops the jump of a Piecewise. If K * {inner} is "
            f"continuous there, write sp.Derivative(K * {inner}, {x}), with the whole flux inside. "
            f"If {inner} is, divide the equation through by K."
        )

    def _restored(self, flux: sp.Expr, lowest: Mapping[str, int]) -> tuple[sp.Expr, set[sp.Expr]]:
        values = {}
        for step, chain in self.chains.items():
            for order, own in enumerate(chain):
                if flux.has(own):
                    flat = order and atoms_of(step)  # a table that holds its values
                    found = piecewise_derivative(step, (self.across[0], order))
                    values[own] = sp.S.Zero if flat else lower(found)
        flux = flux.xreplace(values)
        return flux, {a for a in self._fields(flux) if self._excess(a, lowest) >= 0}


def _is_free_of(expression: sp.Expr, variables: Sequence[sp.Expr], stated: sp.Expr) -> bool:
    """To within rounding, of its own terms or of those of the `stated` one that it came from."""
    rng = np.random.default_rng(0)
    for variable in (variable for variable in variables if expression.has(variable)):
        slopes = sp.Tuple(expression.diff(variable), stated.diff(variable))
        nodes = sp.ordered(slopes.atoms(AppliedUndef, sp.Symbol, *STEPS, sp.Heaviside))
        values = {node: sp.Float(rng.uniform(0.3, 0.9)) for node in nodes}
        own, before = (
            [complex(term.xreplace(values)) for term in sp.Add.make_args(sp.expand_mul(slope))]
            for slope in slopes
        )
        if not abs(sum(own)) <= 1e-11 * np.abs(own + before).sum():
            return False
    return True


def _antiderivative(expression: sp.Expr, variable: sp.Expr) -> sp.Expr:
    if not expression.has(variable):
        return expression * variable
    name = sp.Dummy(real=True)
    atoms = {atom: sp.Dummy(real=True) for atom in atoms_of(expression)} | {variable: name}
    found = sp.integrate(expression.xreplace(atoms), name, conds="none", meijerg=False)
    if found.has(sp.Integral):
        raise ValueError("its flux at a jump has no closed form. Give it a field of its own.")
    return found.xreplace({own: atom for atom, own in atoms.items()})
