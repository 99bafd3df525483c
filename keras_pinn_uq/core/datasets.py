"""A `tf.data.Dataset` of points, for a model that takes them all at once."""

import keras
import numpy as np
import tensorflow as tf

from .arrays import Points


def as_arrays(dataset: tf.data.Dataset, steps: int | None = None) -> tuple[Points, Points | None]:
    """The inputs and the targets, if there are any, of all its batches or of the first `steps`."""
    if steps is None and dataset.cardinality() == tf.data.INFINITE_CARDINALITY:
        raise ValueError("The dataset never ends. Use `steps`, or dataset.take(...).")
    batches = list(dataset.take(-1 if steps is None else steps).as_numpy_iterator())
    if not batches:
        raise ValueError("The dataset is empty.")
    joined = tf.nest.map_structure(lambda *parts: np.r_[parts], *batches)
    x, y, weights = keras.utils.unpack_x_y_sample_weight(joined)
    if weights is not None:
        raise ValueError("A PINN takes no sample weights: give a dataset of (points, values).")
    return x, y
