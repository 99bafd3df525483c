"""Functions of tensors as graphs."""

import contextlib
import functools
import logging
from collections.abc import Callable, Iterator
from typing import Any

import tensorflow as tf

from .arrays import Tensor


def graph(function: Callable[..., Any], compiled: bool = False) -> Callable[..., Any]:
    """Trace once for each set of shapes.

    `tf.function` counts traces across all closures of one source line, and so would warn of
    retracing as soon as a user makes a few models.
    """
    traces: dict[tuple[Any, ...], Any] = {}

    def call(*tensors: Tensor) -> Any:
        key = tuple((tuple(tensor.shape), tensor.dtype) for tensor in tensors)
        if key not in traces:
            specs = [tf.TensorSpec(*spec) for spec in key]
            traced = tf.function(function, jit_compile=compiled or None, autograph=False)
            traces[key] = traced.get_concrete_function(*specs)
        return traces[key](*tensors)

    return call


def any_size(*ranks: int) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Trace once, on first use, for float64 tensors of these ranks."""

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        specs = [tf.TensorSpec([None] * rank, "float64") for rank in ranks]
        traced = functools.cache(
            tf.function(function, specs, autograph=False).get_concrete_function
        )
        return functools.wraps(function)(lambda *tensors: traced()(*tensors))

    return decorate


@contextlib.contextmanager
def quiet(text: str) -> Iterator[None]:
    """Drop the messages of TensorFlow that contain `text`."""

    def keep(record: logging.LogRecord) -> bool:
        return text not in record.getMessage()

    tf.get_logger().addFilter(keep)
    try:
        yield
    finally:
        tf.get_logger().removeFilter(keep)
