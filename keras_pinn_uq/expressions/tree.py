"""Expressions as JSON: a list of nodes over the table of operations. No text is ever parsed.

A node is `["number", value]`, `["symbol", name]`, `["boolean", value]`,
`["apply", name, orders, children]` or `[operation, children]`, where children are the positions
of earlier nodes. The last node is the expression.
"""

import math

import sympy as sp
from sympy.core.function import AppliedUndef
from sympy.core.relational import Relational
from sympy.functions.elementary.piecewise import ExprCondPair
from sympy.logic.boolalg import Boolean

from .atoms import MAX_DEPTH, MAX_NODES, applied, symbol
from .operations import OPERATIONS, is_constant

_BY_NAME: dict[str, type[sp.Basic]] = {kind.__name__: kind for kind in (*OPERATIONS, sp.Piecewise)}
_ANY_NUMBER = (sp.Add, sp.Mul, sp.Max, sp.Min, sp.And, sp.Or, sp.Piecewise)
_ARITY = {sp.Pow: 2, sp.atan2: 2, sp.Mod: 2, sp.Heaviside: 2, sp.ITE: 3}


def to_tree(expression: sp.Basic) -> list[list[object]]:
    nodes: list[list[object]] = []
    positions: dict[sp.Basic, int] = {}

    def visit(node: sp.Basic) -> int:
        if node not in positions:
            if node in (sp.true, sp.false):
                entry = ["boolean", bool(node)]
            elif is_constant(node):
                entry = ["number", float(node)]
            elif node.is_Symbol:
                entry = ["symbol", node.name]
            elif isinstance(node, AppliedUndef):
                entry = ["apply", node.name, list(node.orders), list(map(visit, node.args))]
            elif isinstance(node, sp.Piecewise):
                entry = ["Piecewise", [visit(part) for pair in node.args for part in pair]]
            else:
                entry = [type(node).__name__, list(map(visit, node.args))]
            positions[node] = len(nodes)
            nodes.append(entry)
        return positions[node]

    visit(expression)
    return nodes


def from_tree(nodes: object) -> sp.Basic:
    """Rebuild an expression as it was written, unsimplified. Raises only `ValueError`."""
    if not isinstance(nodes, list) or not 0 < len(nodes) <= MAX_NODES:
        raise ValueError(f"an expression must be a list of 1 to {MAX_NODES} nodes.")
    built: list[sp.Basic] = []
    sizes: list[int] = []  # with shared nodes counted each time, as SymPy will visit them
    depths: list[int] = []
    for node in nodes:
        children = _children(node, len(built))
        sizes.append(1 + sum(sizes[child] for child in children))
        depths.append(1 + max((depths[child] for child in children), default=0))
        if sizes[-1] > MAX_NODES or depths[-1] > MAX_DEPTH:
            raise ValueError(
                f"the expression is past the limit of {MAX_NODES} nodes or {MAX_DEPTH} levels."
            )
        try:
            built.append(_build(node, [built[child] for child in children]))
        except (TypeError, OverflowError) as error:
            raise ValueError(f"the node {str(node)[:80]} is malformed: {error}") from None
    return built[-1]


def _children(node: object, count: int) -> list[int]:
    if not isinstance(node, list) or len(node) < 2 or not isinstance(node[0], str):
        raise ValueError(f"the node {str(node)[:80]} is malformed.")
    if node[0] in ("number", "symbol", "boolean"):
        return []
    if node[0] != "apply" and node[0] not in _BY_NAME:
        raise ValueError(f"unknown operation {node[0][:80]!r}; is the file from a newer release?")
    children = node[-1]
    if not (isinstance(children, list) and children and all(_is_index(c, count) for c in children)):
        raise ValueError(f"the node {str(node)[:80]} must refer to earlier nodes.")
    return children


def _is_index(value: object, count: int) -> bool:
    return type(value) is int and 0 <= value < count


def _build(node: list[object], children: list[sp.Basic]) -> sp.Basic:
    match node:
        case ["number", float() | int() as value] if math.isfinite(value):
            return sp.Integer(int(value)) if value in range(-64, 65) else sp.Float(float(value))
        case ["symbol", str(name)]:
            return symbol(name)
        case ["boolean", bool(value)]:
            return sp.true if value else sp.false
        case ["apply", str(name), list(orders), _] if len(orders) == len(children):
            if all(_is_index(order, 100) for order in orders) and not any(map(_is_truth, children)):
                return applied(name, children, orders)
        case [str(name), _] if name in _BY_NAME:
            return _operation(_BY_NAME[name], children)
    raise TypeError("its entries are of the wrong kind")


def _is_truth(node: sp.Basic) -> bool:
    return not isinstance(node, sp.Expr)


def _operation(kind: type[sp.Basic], children: list[sp.Basic]) -> sp.Basic:
    relation = issubclass(kind, Relational)
    arity = 2 if relation else _ARITY.get(kind, 1)
    truths = [issubclass(kind, Boolean) and not relation] * len(children)
    if kind is sp.Piecewise:
        truths = [False, True] * (len(children) // 2)
    counted = kind in _ANY_NUMBER or len(children) == arity
    if not counted or [*map(_is_truth, children)] != truths:
        raise TypeError("its operands are of the wrong number or kind")
    # We never write these, and SymPy would work out a tower of powers however long it took.
    if all(child.is_Number or child in (sp.true, sp.false) for child in children):
        raise TypeError("constants must be written as one number")
    if kind is sp.Piecewise:
        pairs = zip(children[::2], children[1::2], strict=True)
        children = [sp.Basic.__new__(ExprCondPair, *p) for p in pairs]
    if kind in (sp.Add, sp.Mul, sp.Max, sp.Min, sp.Pow, sp.And, sp.Or):
        return kind(*children, evaluate=False)
    return sp.Basic.__new__(kind, *children)
