"""The leaves of a canonical expression, and the limits on its size."""

from collections.abc import Sequence

import sympy as sp
from sympy.core.function import AppliedUndef

MAX_NODES = 50_000
MAX_DEPTH = 100
MAX_ORDER = 8


def name_of(key: object) -> str:
    """The name of a symbol, a field or a string."""
    name = key if isinstance(key, str) else getattr(key, "name", None)
    if not isinstance(name, str):
        raise TypeError(f"Expected a symbol, a field or a name. Received: {key!r}")
    return name


def symbol(name: str) -> sp.Symbol:
    return sp.Symbol(name, real=True)


def applied(name: str, arguments: Sequence[sp.Expr], orders: Sequence[int] = ()) -> sp.Expr:
    """The function `name`, differentiated `orders[i]` times in argument i, at `arguments`."""
    orders = tuple(orders) or (0,) * len(arguments)
    if sum(orders) > MAX_ORDER:
        raise ValueError(f"'{name}' has a derivative of order above the limit of {MAX_ORDER}.")
    return sp.Function(name, real=True, orders=orders)(*arguments)


def atoms_of(expression: sp.Basic) -> list[sp.Expr]:
    """The applied functions of a lowered expression, each after those in its arguments."""
    nodes = sp.postorder_traversal(expression)
    return list(dict.fromkeys(node for node in nodes if isinstance(node, AppliedUndef)))
