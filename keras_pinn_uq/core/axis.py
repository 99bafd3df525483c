"""One coordinate's range, and its map to [-1, 1]."""

import math
from dataclasses import dataclass

import numpy as np
import sympy as sp
import tensorflow as tf

from .arrays import Array, Tensor, as_number

# Points this far outside, in units of half an axis, are inside: float32 input rounds that much.
ROUNDING = 1e-6


@dataclass(frozen=True)
class Axis:
    """One coordinate's range.

    Args:
        low, high: its ends.
        log: spreads points and resolution evenly over its decades.
        periodic: its ends are one place, and no boundary.

    Example:
        >>> round(pq.Axis(1, 100, log=True).from_unit(0).item())
        10
    """

    low: float
    high: float
    log: bool = False
    periodic: bool = False

    def __post_init__(self) -> None:
        for end in ("low", "high"):
            object.__setattr__(self, end, as_number(getattr(self, end), f"An axis's {end} end"))
        if self.low >= self.high:
            raise ValueError(f"An axis needs low < high. Received: ({self.low}, {self.high})")
        if self.log and self.low <= 0:
            raise ValueError(f"A log axis must start above 0. Received: low={self.low}")
        if self.log and self.periodic:
            raise ValueError("An axis cannot be both logarithmic and periodic.")

    @property
    def half_width(self) -> float:
        return (math.log(self.high / self.low) if self.log else self.high - self.low) / 2

    def to_unit(self, values: Tensor) -> Tensor:
        """Map an array or a tensor to [-1, 1]."""
        if not self.log:
            return (values - self.low) / self.half_width - 1
        library = tf.math if tf.is_tensor(values) else np
        return library.log(library.maximum(values / self.low, 1e-300)) / self.half_width - 1

    def from_unit(self, unit: Tensor) -> Tensor:
        offset = (unit + 1) * self.half_width
        library = tf if tf.is_tensor(unit) else np
        return self.low * library.exp(offset) if self.log else self.low + offset

    def chart(self, values: Array) -> Array:
        """The coordinate of splines: the values themselves, or on a log axis their logarithms."""
        return np.log(np.maximum(values, 1e-300)) if self.log else values

    def slope(self, coordinate: sp.Symbol) -> sp.Expr:
        """The derivative of `to_unit`."""
        return 1 / sp.Float(self.half_width) / (coordinate if self.log else 1)

    def __str__(self) -> str:
        return f"[{self.low:.10g}, {self.high:.10g}]"
