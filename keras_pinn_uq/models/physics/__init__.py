"""Physics in an ordinary Keras model."""

from .model import PhysicsModel

__all__ = ["PhysicsModel"]
