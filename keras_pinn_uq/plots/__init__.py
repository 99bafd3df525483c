"""Figures of a fitted model. Each function takes Matplotlib axes as `ax`, and returns them.

`units` maps the names of coordinates and quantities to their units, as in `{"x": "m"}`.
`at` fixes the coordinates that are not drawn, as in `{"t": 0.5}`.
"""

from .domain import domain
from .lines import band, history, noise
from .maps import solution_maps, uncertainty_maps
from .posterior import calibration, pairs

__all__ = [
    "band",
    "calibration",
    "domain",
    "history",
    "noise",
    "pairs",
    "solution_maps",
    "uncertainty_maps",
]
