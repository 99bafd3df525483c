"""Functions of tensors as graphs."""

import contextlib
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
