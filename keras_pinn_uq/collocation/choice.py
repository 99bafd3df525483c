"""Splines or a network: the default's choice, from the statement alone."""

from ..analysis import Scheme
from ..analysis.corners import corner_functions
from ..problem import Problem
from ..residuals.networks import undriven_fields


def scheme_of(problem: Problem) -> Scheme:
    fields = [field for field in problem.fields if field not in undriven_fields(problem)]
    terms = [t for t in problem.terms.values() if t.region]
    return Scheme(
        problem, fields, [t for t in terms if any(a.name in fields for a in t.formula.atoms)]
    )


def has_bounds(problem: Problem) -> bool:
    bounded = (name for name, unknown in problem.unknowns.items() if unknown.bounded)
    return bool({*bounded} & {*scheme_of(problem).fields})


def suits_splines(problem: Problem) -> bool:
    """What is solved for a bounded field is singular where the field meets its bound."""
    return is_plain(problem) and not has_bounds(problem)


def is_plain(problem: Problem) -> bool:
    """A box with a complete set of conditions, and nothing that the network has the edge on."""
    scheme, terms = scheme_of(problem), problem.terms.values()
    described = any(t.region and t.likelihood is not None for t in terms)
    if described or any(getattr(t.likelihood, "objective", None) for t in terms):
        return False  # those are about a network's residuals
    if {*problem.ansatz} & {*scheme.fields}:
        return False  # what is solved for is then singular where the ansatz fixes the field
    if scheme.obstacle() or scheme.surplus is None or scheme.has_slanted_steps():
        return False
    readings = any(term.readings for term in terms)
    nested = readings or any(unknown.prior for unknown in problem.unknowns.values())
    surplus = sum(scheme.surplus) - len(problem.parameters) * (not nested)
    if len(scheme.axes) == 1:
        return surplus == 0 or (readings if surplus < 0 else not problem.parameters)
    split = not scheme.time and any(face.fixed and face.patch.filters for face in scheme.faces)
    unknown_fields = len(scheme.fields) < len(problem.fields)
    return not (
        any(scheme.surplus) or surplus or split or unknown_fields or corner_functions(problem)
    )


def check_splines(problem: Problem, replicas: int) -> None:
    obstacle = scheme_of(problem).obstacle()
    if any(getattr(term.likelihood, "objective", None) for term in problem.terms.values()):
        obstacle = "a published objective trains a network"
    if replicas > 1:
        obstacle = "they do not share their work under tf.distribute"
    if obstacle:
        raise ValueError(
            f"Splines cannot solve this problem: {obstacle}. Use network=layers.MLP()."
        )
