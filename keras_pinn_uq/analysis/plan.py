"""Everything that the singularities of one problem add to its model."""

from dataclasses import dataclass, field

import sympy as sp

from ..expressions import lower
from ..problem import Problem
from ..problem.problem import Term
from . import corners, holes, interfaces, kinks, onsets

MOST_FEATURES = 32


@dataclass
class Plan:
    exact_parts: dict[str, sp.Expr] = field(default_factory=dict)  # added to each field
    features: list[sp.Expr] = field(default_factory=list)  # inputs for our own networks
    added: list[sp.Expr] = field(default_factory=list)  # to their outputs, in trained amounts
    clock: onsets.Clock | None = None
    terms: list[Term] = field(default_factory=list)  # conditions that the equations imply


def plan_for_splines(problem: Problem) -> Plan:
    """Their knots follow all the rest."""
    return Plan({name: lower(part) for name, part in corners.jump_terms(problem).items()})


def make_plan(problem: Problem) -> Plan:
    """For a network. The problem has its interface terms already."""
    own = [term for term in problem.terms.values() if interfaces.is_interface(term)]
    features, terms = kinks.kinks(problem, own), interfaces.continuity_terms(problem, own)
    clock = onsets.find_clock(problem)
    features += clock.features() if clock else []
    exact = {name: lower(part) for name, part in corners.jump_terms(problem).items()}
    inverted, sources = holes.hole_functions(problem)
    features += inverted if len(inverted) <= MOST_FEATURES else []
    singular = corners.corner_functions(problem) + sources
    added = [lower(function) for function in dict.fromkeys(singular)][: 2 * MOST_FEATURES]
    return Plan(exact, [lower(feature) for feature in dict.fromkeys(features)], added, clock, terms)
