"""Functions of tensors as graphs."""

import contextlib
import functools
import itertools
import logging
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import tensorflow as tf

from .private import could_possibly_record

SMALL = 1000  # operations


def trace[T](
    function: Callable[..., T], specs: Sequence[object], compiled: bool = False
) -> Callable[..., T]:
    """The graph of `function` for arguments like `specs`.

    A small graph runs as it stands, and on a lone CPU one operation after another. Optimising it,
    or handing its operations to several threads, would cost more than it saves.
    """
    traced = tf.function(function, jit_compile=compiled or None, autograph=False)
    concrete = traced.get_concrete_function(*specs)
    if compiled or not tf.executing_eagerly() or not _is_small_and_straight(concrete):
        return concrete
    types, config = [output.dtype for output in concrete.outputs], tf.compat.v1.ConfigProto()
    config.graph_options.rewrite_options.disable_meta_optimizer = config.allow_soft_placement = True
    options = {"config_proto": config.SerializeToString()}
    if len(tf.config.list_logical_devices()) == 1:
        options["executor_type"] = "SINGLE_THREADED_EXECUTOR"

    def call(*arguments: object) -> Any:
        inputs = [*tf.nest.flatten(arguments), *concrete.captured_inputs]
        found = tf.raw_ops.StatefulPartitionedCall(args=inputs, Tout=types, f=concrete, **options)
        return tf.nest.pack_sequence_as(concrete.structured_outputs, found) if types else None

    return call


def _is_small_and_straight(concrete: tf.types.experimental.ConcreteFunction) -> bool:
    """The single-threaded executor refuses branches and loops, even in an inner function."""
    definition = concrete.graph.as_graph_def()
    nodes = itertools.chain(definition.node, *(f.node_def for f in definition.library.function))
    branching = any(node.op.endswith(("If", "While", "Case")) for node in nodes)
    return len(definition.node) <= SMALL and not branching


def graph[T](function: Callable[..., T], compiled: bool = False) -> Callable[..., T]:
    """Trace once for each set of shapes.

    `tf.function` counts traces across all closures of one source line, and so would warn of
    retracing as soon as a user makes a few models.
    """
    traces: dict[tuple[object, ...], Callable[..., T]] = {}

    def call(*arguments: object) -> T:
        key = tuple((tuple(tensor.shape), tensor.dtype) for tensor in tf.nest.flatten(arguments))
        if key not in traces:
            specs = tf.nest.pack_sequence_as(arguments, [tf.TensorSpec(*spec) for spec in key])
            traces[key] = trace(function, specs, compiled)
        return traces[key](*arguments)

    return call


def any_size[T](*ranks: int) -> Callable[[Callable[..., T]], Callable[..., T]]:
    """Trace once, on first use, for float64 tensors of these ranks."""

    def decorate(function: Callable[..., T]) -> Callable[..., T]:
        specs = [tf.TensorSpec([None] * rank, "float64") for rank in ranks]
        traced = functools.cache(lambda: trace(function, specs))
        return functools.wraps(function)(lambda *tensors: traced()(*tensors))

    return decorate


def as_written[F: Callable[..., object]](function: F) -> F:
    """Within a user's `tf.function`, AutoGraph would try to rewrite it, and warn."""
    return tf.autograph.experimental.do_not_convert(function)


def untraced[T](function: Callable[[], T]) -> T:
    """Call it outside any graph, and unseen by any tape. Both belong to one thread.

    `tf.init_scope` would also stop the tapes that the function opens for itself.
    """
    if tf.executing_eagerly() and not could_possibly_record():
        return function()
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function).result()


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
