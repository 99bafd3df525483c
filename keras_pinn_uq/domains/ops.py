"""One formula for arrays and tensors: sampling needs NumPy's speed, and graphs need TensorFlow."""

from collections.abc import Callable
from types import ModuleType, SimpleNamespace

import numpy as np
import tensorflow as tf

from ..core.arrays import Tensor

BLOCK = 200_000  # entries of a points-by-parts table that NumPy holds at once

_TENSORFLOW = SimpleNamespace(
    abs=tf.abs,
    argmin=tf.argmin,
    clip=tf.clip_by_value,
    concatenate=tf.concat,
    max=tf.reduce_max,
    maximum=tf.maximum,
    min=tf.reduce_min,
    minimum=tf.minimum,
    reshape=tf.reshape,
    sign=tf.sign,
    sqrt=tf.sqrt,
    stack=tf.stack,
    sum=tf.reduce_sum,
    take=lambda values, indices, axis: tf.gather(values, indices, axis=axis),
    where=tf.where,
    zeros_like=tf.zeros_like,
)


def library(points: Tensor) -> ModuleType | SimpleNamespace:
    return _TENSORFLOW if tf.is_tensor(points) else np


def count(flags: Tensor) -> Tensor:
    """How many are true along the first axis."""
    return library(flags).sum(tf.cast(flags, "int32") if tf.is_tensor(flags) else flags, 0)


def lengths(vectors: Tensor) -> Tensor:
    """Of each row; the floor keeps quotients and gradients finite at zero."""
    xp = library(vectors)
    return xp.sqrt(xp.maximum(xp.sum(vectors * vectors, 1), 1e-200))


def in_blocks(function: Callable[[Tensor], Tensor], points: Tensor, parts: int) -> Tensor:
    """Apply a function that compares each point with many parts, in bounded memory."""
    rows = max(BLOCK // parts, 1) * (50 if tf.is_tensor(points) else 1)
    symbolic = tf.is_tensor(points) and not tf.executing_eagerly()
    if symbolic or len(points) <= rows:
        return function(points)
    blocks = [function(points[start : start + rows]) for start in range(0, len(points), rows)]
    return library(points).concatenate(blocks, 0)
