"""Where equations hold: domains, and regions within them."""

from ..core.axis import Axis
from . import combinations, product  # noqa: F401  (files may name their classes)
from .box import Box
from .cloud import PointCloud
from .corners import Corner
from .disc import Disc
from .domain import Domain
from .polygon import Polygon
from .regions import Region

__all__ = ["Axis", "Box", "Corner", "Disc", "Domain", "PointCloud", "Polygon", "Region"]
