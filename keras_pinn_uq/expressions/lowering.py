"""Users' SymPy in canonical form: symbols matched by name, and each derivative as one atom."""

import math
from typing import NamedTuple

import sympy as sp
from sympy.core.function import AppliedUndef
from sympy.functions.elementary.piecewise import ExprCondPair

from ..core.arrays import refuse_variables
from .atoms import MAX_DEPTH, MAX_NODES, applied, symbol
from .operations import OPERATIONS, is_constant
from .tree import from_tree, to_tree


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


def lower(value: sp.Basic | float | Lowered) -> sp.Basic:
    """Return the canonical form of an expression, or refuse one that we cannot evaluate."""
    if isinstance(value, Lowered):
        return value.expression
    expression = as_expression(value)
    check_size(expression)
    if expression.has(sp.Integral):
        raise ValueError("integrals are not supported; differentiate, or add a field for it.")
    _refuse_derivatives_of_steps(expression)
    # Real symbols and functions keep SymPy from splitting |x| into complex parts.
    expression = expression.xreplace({s: symbol(s.name) for s in expression.free_symbols})
    expression = expression.replace(
        lambda node: isinstance(node, AppliedUndef) and not hasattr(node, "orders"),
        lambda node: sp.Function(node.name, real=True)(*node.args),
    )
    lowered = _without_interface_deltas(_fold_derivatives(expression.doit()))
    check_size(lowered)
    check_operations(lowered)
    # Exactly what a saved file gives back, down to the order of a sum, so that results agree.
    return from_tree(to_tree(lowered))


def _refuse_derivatives_of_steps(expression: sp.Basic) -> None:
    for derivative in expression.atoms(sp.Derivative):
        for step in derivative.expr.atoms(sp.floor, sp.ceiling, sp.Mod):
            if step.has(*derivative.variables):
                raise ValueError(
                    f"SymPy has no derivative of {type(step).__name__}. Write each of its steps "
                    "with Piecewise, or give it as a Table with interpolation='previous'."
                )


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


def _without_interface_deltas(expression: sp.Basic) -> sp.Basic:
    """Drop the deltas from differentiating a step times a flux: flux conditions stand for them."""
    for delta in expression.atoms(sp.DiracDelta):
        weight = sp.Dummy()
        factor = expression.xreplace({delta: weight}).diff(weight)
        slopes = {atom: 0 for atom in factor.atoms(AppliedUndef) if any(atom.orders)}
        if factor.xreplace(slopes) == 0:
            expression = expression.xreplace({delta: 0})
    return expression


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
    found = plain.xreplace(steps).diff(*variables).replace(sp.DiracDelta, lambda *_: 0)
    return found.xreplace({constant: step for step, constant in steps.items()})
