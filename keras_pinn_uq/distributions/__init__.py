"""TFP distributions that TFP lacks."""

from .linked import Linked

__all__ = ["Linked"]
