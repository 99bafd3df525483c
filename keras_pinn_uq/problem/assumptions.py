"""SymPy's assumptions, which act before we see an expression: |x| is x if x is `positive`."""

import sympy as sp
from sympy.core.assumptions import assumptions

from .unknown import Unknown


def check(part: sp.Expr, low: float, high: float) -> None:
    """Refuse a symbol or function that is assumed to be what some value in (low, high) is not."""
    sign = "positive" if low >= 0 else "negative" if high <= 0 else "real"
    true, assumed = assumptions(sp.Dummy(**{sign: True})), assumptions(part)
    if false := [fact for fact, value in assumed.items() if true.get(fact) != value]:
        # The one that was typed is the one from which most of the others follow.
        fact = max(false, key=lambda f: (len(assumptions(sp.Dummy(**{f: assumed[f]}))), -len(f)))
        raise ValueError(
            f"'{part.name}' was created with {fact}={assumed[fact]}, but takes real values in "
            f"[{low:g}, {high:g}]. SymPy simplifies by that assumption, which can change the "
            "equations. Create it without, or give it a range in which the assumption holds."
        )


def bounded(unknown: Unknown, parameter: sp.Symbol) -> Unknown:
    """With the bound that the symbol's sign implies, where it has none and its start allows."""
    if parameter.is_nonnegative and unknown.lower is None and unknown.start > 0:
        return Unknown(unknown.start, 0, unknown.upper, unknown.prior)
    if parameter.is_nonpositive and unknown.upper is None and unknown.start < 0:
        return Unknown(unknown.start, unknown.lower, 0, unknown.prior)
    return unknown
