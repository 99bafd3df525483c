"""Arrays as a dataset that costs little at each epoch, and keeps the network's precision."""

from collections.abc import Mapping

import keras
import numpy as np
import pandas as pd
import tensorflow as tf
from numpy.typing import ArrayLike

from ...core.arrays import Array, Points, Tensor, as_numbers, naming, refuse_rows
from ...core.stepping import lean
from ...domains import Domain
from ...problem.points import aligned, as_points, columns_of, index_of, refuse_not_finite
from .host import Host

_ARRAYS = np.ndarray | tf.Tensor | pd.DataFrame | pd.Series | list | tuple


def are_arrays(x: object, *others: object) -> bool:
    """Anything else is left to Keras."""
    return isinstance(x, _ARRAYS | Mapping) and all(
        isinstance(v, _ARRAYS | Mapping | None) for v in others
    )


def as_inputs(x: Points, domain: Domain) -> Array:
    """`(N, d)`. Columns that are named for the coordinates go by name."""
    with naming("The inputs"):
        if isinstance(x, pd.DataFrame) and {*(columns_of(x) or ())}.isdisjoint(domain.axes):
            x = x.to_numpy()
        return as_points(x, domain)[0]


def as_columns(
    model: Host, x: Points, y: Points | None = None, weights: ArrayLike | None = None
) -> list[Array]:
    """The inputs, then the targets and the sample weights if there are any."""
    columns = [as_inputs(x, model.domain)]
    with naming("The inputs"):
        refuse_not_finite(columns[0], model.domain)
    if (named := columns_of(y)) and named.keys() == {*model.fields}:
        own = (aligned(named[field], index_of(x), "The targets") for field in model.fields)
        y = np.column_stack([as_numbers(column, "The targets") for column in own])
    elif isinstance(y, Mapping):
        raise ValueError(f"The targets name {list(y)}, but the fields are {list(model.fields)}.")
    for values, what in ((y, "The targets"), (weights, "The sample weights")):
        if values is None:
            break
        array = as_numbers(aligned(values, index_of(x), what), what)
        if array.shape[:1] != columns[0].shape[:1] or (values is weights and array[0].size > 1):
            raise ValueError(f"{what} have shape {array.shape}, but the inputs {columns[0].shape}.")
        rows = array.reshape(len(array), -1).sum(1)
        refuse_rows(~np.isfinite(rows), rows, f"{what} must be finite, but one")
        columns.append(array[:, None] if array.ndim == 1 and values is y else array)
    return [column.astype(model.precision) for column in columns]


def batches(
    columns: list[Array], size: int, seed: int | None = None, steps: keras.Variable | None = None
) -> tf.data.Dataset:
    """Epoch after epoch, each in a new order if there is a `seed`.

    The count of `steps` is read with the first batch, so that a restored run has the same orders.
    """
    tensors, count = [tf.constant(column) for column in columns], len(columns[0])
    if count <= size:
        return lean(tf.data.Dataset.from_tensors(tuple(tensors)).repeat())

    def epoch(number: Tensor) -> tf.data.Dataset:
        order = tf.range(count)
        if seed is not None:
            order = tf.random.experimental.stateless_shuffle(order, [seed, number])
        shuffled = tuple(tf.gather(tensor, order) for tensor in tensors)
        whole = count - count % size
        stacked = (tf.reshape(t[:whole], [-1, size, *t.shape[1:]]) for t in shuffled)
        found = tf.data.Dataset.from_tensor_slices(tuple(stacked))
        rest = tf.data.Dataset.from_tensors(tuple(tensor[whole:] for tensor in shuffled))
        return found.concatenate(rest) if whole < count else found

    def numbers(_: Tensor) -> tf.data.Dataset:
        return tf.data.Dataset.counter(0 if steps is None else steps.value // -(-count // size))

    return lean(tf.data.Dataset.range(1).flat_map(numbers).flat_map(epoch))
