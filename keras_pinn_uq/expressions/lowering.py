"""Users' SymPy in canonical form: symbols matched by name, and each derivative as one atom."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import sympy as sp
from sympy.core.function import AppliedUndef
from sympy.functions.elementary.piecewise import ExprCondPair

from ..core.arrays import refuse_variables
from .atoms import MAX_DEPTH, MAX_NODES, applied, symbol
from .operations import OPERATIONS, is_constant
from .tree import from_tree, to_tree

STEPS = sp.Piecewise, sp.floor, sp.ceiling, sp.Mod


class Lowered(NamedTuple):
    """An expression from a file, which is canonical already and must stay as it is."""

    expression: sp.Basic


def check_size(expression: sp.Basic) -> None:
    count, pending = 0, [(expression, 1)]
    while pending:
        node, depth = pending.pop()
        count += 1
        if count > MAX_NODES or depth > MAX_DEPTH:
            raise ValueError(
                f"the expression is past the limit of {MAX_NODES} nodes or {MAX_DEPTH} levels."
            )
        pending.extend((child, depth + 1) for child in node.args)


def as_expression(value: sp.Basic | float) -> sp.Basic:
    """A number or a SymPy object. Text is never parsed."""
    if isinstance(value, sp.Basic) and not isinstance(value, sp.MatrixBase):
        return value
    if isinstance(value, sp.FunctionClass):
        raise TypeError(f"apply the function to its coordinates, as in {value}(x).")
    refuse_variables([value], "the expression")
    try:
        if not isinstance(value, str | bytes):
            return sp.Float(float(value)) if not isinstance(value, int) else sp.Integer(value)
    except TypeError, ValueError:
        pass
    raise TypeError(f"expected one number or SymPy expression. Received: {value!r}")


class WithSteps(NamedTuple):
    """A canonical expression that keeps its deltas.

    A step that is differentiated stands as a function, whose name is a key of `steps`.
    """

    expression: sp.Basic
    steps: Mapping[str, sp.Expr]
    switched: tuple[sp.Expr, ...] = ()  # each differentiated Piecewise whose conditions read fields

    def regular(self, part: sp.Basic) -> sp.Basic:
        """As it is between the steps."""

        def restored(atom: sp.Expr) -> sp.Expr:
            step = self.steps[atom.name]
            coordinates = sorted(step.free_symbols, key=sp.default_sort_key)
            found = piecewise_derivative(step, *zip(coordinates, atom.orders, strict=True))
            return _fold_derivatives(found.xreplace(dict(zip(coordinates, atom.args, strict=True))))

        changes = {a: restored(a) for a in part.atoms(AppliedUndef) if a.name in self.steps}
        return part.xreplace(dict.fromkeys(part.atoms(sp.DiracDelta), sp.S.Zero) | changes)


def with_steps(value: sp.Basic | float) -> WithSteps:
    expression = as_expression(value)
    check_size(expression)
    if expression.has(sp.Integral):
        raise ValueError("integrals are not supported; differentiate, or add a field for it.")
    # Real symbols and functions keep SymPy from splitting |x| into complex parts.
    expression = expression.xreplace({s: symbol(s.name) for s in expression.free_symbols})
    expression = expression.replace(
        lambda node: isinstance(node, AppliedUndef) and not hasattr(node, "orders"),
        lambda node: sp.Function(node.name, real=True)(*node.args),
    )
    names: dict[sp.Expr, str] = {}

    def protected(node: sp.Basic, order: int = 0) -> sp.Basic:
        """SymPy would differentiate these as if they had no jumps, or not at all."""
        if not node.has(*STEPS):
            return node
        order += node.derivative_count if isinstance(node, sp.Derivative) else 0
        if isinstance(node, (*STEPS, sp.Heaviside, sp.sign)) and not node.has(AppliedUndef):
            name = names.setdefault(node, f"step {len(names)}")
            return sp.Function(name, real=True)(*sorted(node.free_symbols, key=sp.default_sort_key))
        if not isinstance(node, STEPS):
            return node.func(*(protected(child, order) for child in node.args))
        if isinstance(node, sp.Piecewise) and not any(p.cond.has(AppliedUndef) for p in node.args):
            pairs = enumerate(node.args)
            return sum(protected(indicator(node, n)) * protected(p.expr, order) for n, p in pairs)
        kinked = order > 1 and isinstance(node, sp.Piecewise)  # a kink's slope is a step
        switched.append(indicator(node, 0) if kinked else node)
        return node

    switched: list[sp.Expr] = []
    expression = expression.replace(
        lambda node: isinstance(node, sp.Derivative),
        lambda node: protected(node.replace(lambda part: part.is_Mul, _with_signs)),
    )
    for node in (node for node in switched if not isinstance(node, sp.Piecewise)):
        raise ValueError(f"{type(node).__name__} of a field cannot be differentiated.")
    steps = {name: step for step, name in names.items()}
    lowered = _fold_derivatives(expression.doit())
    return WithSteps(lowered, steps, tuple(map(_fold_derivatives, switched)))


def _with_signs(product: sp.Mul) -> sp.Expr:
    """|a| / a is a step, which SymPy differentiates as if it were none."""
    powers = product.as_powers_dict()
    for base, power in powers.items():
        if isinstance(base, sp.Abs) and abs(power) == 1:
            inner = base.args[0]
            if any(powers.get(side * inner) == -power for side in (1, -1)):
                product *= base**-power * inner**power * sp.sign(inner)
    return product


def indicator(piecewise: sp.Piecewise, branch: int) -> sp.Expr:
    return sp.Piecewise(*((int(n == branch), pair.cond) for n, pair in enumerate(piecewise.args)))


def lower(value: sp.Basic | float | Lowered | WithSteps) -> sp.Basic:
    """Return the canonical form of an expression, or refuse one that we cannot evaluate.

    Only one that comes `WithSteps`, whose jumps the caller sees to, may hold a delta.
    """
    if isinstance(value, Lowered):
        return value.expression
    form = value if isinstance(value, WithSteps) else with_steps(value)
    if form is not value and form.expression.has(sp.DiracDelta):
        raise ValueError(
            "a DiracDelta may stand only in an equation inside the domain. Give it a width here."
        )
    lowered = form.regular(form.expression)
    check_size(lowered)
    check_operations(lowered)
    # Exactly what a saved file gives back, down to the order of a sum, so that results agree.
    return from_tree(to_tree(lowered))


def _fold_derivatives(node: sp.Basic) -> sp.Basic:
    if isinstance(node, sp.Subs):
        sites = dict(zip(node.variables, map(_fold_derivatives, node.point), strict=True))
        return _fold_derivatives(node.expr).xreplace(sites)
    if isinstance(node, sp.Derivative) and isinstance(node.expr, AppliedUndef):
        function = _fold_derivatives(node.expr)
        orders = list(function.orders)
        for variable, count in node.variable_count:
            orders[node.expr.args.index(variable)] += int(count)
        return applied(function.name, function.args, orders)
    children = [_fold_derivatives(child) for child in node.args]
    if isinstance(node, AppliedUndef):
        return applied(node.name, children, getattr(node, "orders", ()))
    return node if children == list(node.args) else node.func(*children)


def check_operations(expression: sp.Basic) -> None:
    nodes = sp.preorder_traversal(expression)
    for node in nodes:
        if is_constant(node):
            nodes.skip()
            value = complex(node)
            if value.imag or not math.isfinite(value.real):
                raise ValueError(f"the constant {node} is not a finite real number.")
        elif not (
            type(node) in OPERATIONS
            or isinstance(node, sp.Symbol | AppliedUndef | sp.Piecewise | ExprCondPair)
            or node in (sp.true, sp.false)
        ):
            known = ", ".join(sorted(operation.__name__ for operation in OPERATIONS))
            raise ValueError(
                f"the operation {type(node).__name__} is not supported. Supported: {known}, "
                "Piecewise."
            )


def piecewise_derivative(expression: sp.Expr, *variables: sp.Symbol | int) -> sp.Expr:
    """The derivative between the expression's kinks and steps, with nothing at them."""
    plain = expression.replace(sp.Mod, lambda a, b: a - b * sp.floor(a / b))
    steps = {step: sp.Dummy(real=True) for step in plain.atoms(sp.floor, sp.ceiling)}
    found = plain.xreplace(steps).diff(*variables).replace(sp.DiracDelta, lambda *_: sp.S.Zero)
    return found.xreplace({constant: step for step, constant in steps.items()})
