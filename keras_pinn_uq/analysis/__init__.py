"""What a smooth network cannot follow, found in the problem's statement and built in.

A jump in boundary values gets an exact term. Kinks and singular corners get extra network inputs
with the same singularity, and material interfaces get their flux conditions. Narrow features get
points of their own.
"""

from .interfaces import interface_terms, is_interface
from .narrow import Spots, find_clues, find_spots, is_opaque
from .onsets import Clock
from .plan import Plan, make_plan, plan_for_splines
from .scheme import Scheme
from .surplus import surplus_conditions

__all__ = [
    "Clock",
    "Plan",
    "Scheme",
    "Spots",
    "find_clues",
    "find_spots",
    "interface_terms",
    "is_interface",
    "is_opaque",
    "make_plan",
    "plan_for_splines",
    "surplus_conditions",
]
