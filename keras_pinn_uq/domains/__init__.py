"""Where equations hold: domains, and regions within them."""

from .axis import Axis
from .box import Box
from .domain import Corner, Domain
from .regions import Region

__all__ = ["Axis", "Box", "Corner", "Domain", "Region"]
