"""What every likelihood offers."""

from typing import Any


class Likelihood:
    independent: bool = False  # whether neighbouring readings are known to be uncorrelated
    known_scale: Any = None
