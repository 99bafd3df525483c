"""What the form of a formula says about its slopes, and so about the work that can be saved."""

import functools
import itertools
from collections.abc import Collection, Sequence

import sympy as sp

from ..derivatives import Channel
from ..problem.formulas import Formula, SymbolicFormula
from .trial import Trial


def is_uniform(trial: Trial, formula: Formula) -> bool:
    """Whether its slopes in the jets, at given jets, are the same at every point."""
    expression = _in_jets(trial, formula)
    if expression is None or not (jets := trial.jets_in(expression)):
        return False
    inputs = _slope_inputs(expression, {trial.jet(*jet) for jet in jets})
    return not {leaf.name for leaf in inputs} & set(trial.domain.axes)


def mergeable(
    trial: Trial, formulas: Sequence[Formula], part: int, channels: Sequence[Channel]
) -> list[Channel]:
    """Channels that can pass through a network as one weighted sum, as a Laplacian's can.

    No other channel may need them, and each formula must be linear in those of a single field.
    """
    lower = {low for c in channels[1:] for low in itertools.combinations(c, len(c) - 1)}
    highest = [channel for channel in channels if channel not in lower]
    for formula in formulas:
        expression = _in_jets(trial, formula)
        if expression is None:
            return []
        jets = trial.jets_in(expression)
        own = [(field, c) for field, c in jets if trial.part_of[field] == part and c in highest]
        inputs = _slope_inputs(expression, {trial.jet(*jet) for jet in own})
        if len(dict(own)) > 1 or inputs & {trial.jet(*jet) for jet in jets}:
            return []
    return highest if len(highest) > 1 else []


def _in_jets(trial: Trial, formula: Formula) -> sp.Expr | None:
    if not isinstance(formula, SymbolicFormula):
        return None
    fields = [atom for atom in formula.atoms if atom.name in trial.part_of]
    if any(
        [a.is_Symbol and a.name for a in atom.args] != [*trial.problem.fields[atom.name]]
        for atom in fields
    ):
        return None  # a field read elsewhere has other jets under the same names
    return formula.expression.xreplace({atom: trial.physical(atom) for atom in fields})


def _slope_inputs(expression: sp.Expr, targets: Collection[sp.Symbol]) -> set[sp.Symbol]:
    """The symbols on which its slopes in `targets` may depend. Differentiating costs far more."""

    @functools.cache
    def leaves(node: sp.Basic) -> set[sp.Symbol]:
        return {node} if node.is_Symbol else set().union(*map(leaves, node.args))

    @functools.cache
    def inputs(node: sp.Basic) -> set[sp.Symbol]:
        varying = [a for a in node.args if not leaves(a).isdisjoint(targets)]
        if node.is_Add or not varying:
            return set().union(*map(inputs, varying))
        if node.is_Mul and len(varying) == 1:
            return inputs(varying[0]).union(*(leaves(a) for a in node.args if a is not varying[0]))
        return leaves(node)

    return inputs(expression)
