"""Points as users bring them, as one float64 array."""

from collections.abc import Collection, Mapping

import numpy as np
import pandas as pd
import tensorflow as tf
from numpy.typing import ArrayLike

from ..core.arrays import Array, Points, Tensor, as_numbers, as_tensor, refuse_rows
from ..domains import Domain
from ..expressions import name_of


def columns_of(points: object) -> dict[str, ArrayLike] | None:
    """Named columns by name, or None for a plain array."""
    if isinstance(points, np.ndarray) and points.dtype.names:
        return {name: points[name] for name in points.dtype.names}
    if not isinstance(points, Mapping | pd.DataFrame):
        return None
    columns: dict[str, ArrayLike] = {}
    for key, column in points.items():
        name = name_of(key) if hasattr(key, "name") else str(key)
        if name in columns:
            raise ValueError(f"the points give '{name}' twice.")
        columns[name] = column
    return columns


def index_of(points: object) -> pd.Index | None:
    """The pandas index that the points follow, if they have one."""
    candidates = points.values() if isinstance(points, Mapping) else [points]
    return next((c.index for c in candidates if isinstance(c, pd.Series | pd.DataFrame)), None)


def aligned[T](values: T, index: pd.Index | None, what: str) -> T:
    """Put a pandas object in the order of `index`; anything else pairs up by position."""
    if index is None or not isinstance(values, pd.Series | pd.DataFrame):
        return values
    if values.index.equals(index):
        return values
    if len(values) != len(index):
        raise ValueError(f"{what} have {len(values)} rows, but there are {len(index)} points.")
    if not (index.is_unique and index.isin(values.index).all()):
        raise ValueError(
            f"the pandas index of {what} does not match that of the points one to one. To pair "
            "them by position, pass .to_numpy()."
        )
    return values.loc[index]


def flat_column(array: Array) -> Array:
    return array[:, 0] if array.ndim == 2 and array.shape[1] == 1 else array


def as_points(
    points: Points, domain: Domain, needed: Collection[str] | None = None
) -> tuple[Array, tuple[int, ...]]:
    """Return `(N, d)` points, with NaN for empty cells, and the shape that results take.

    Coordinates that are not `needed` may be left out.
    """
    columns = columns_of(points)
    if columns is None:
        arrays = _array_columns(as_numbers(points, "the points"), domain)
    else:
        index = index_of(points)
        arrays = {}
        for name, axis in domain.axes.items():
            what = f"the values of '{name}'"
            if name in columns:
                arrays[name] = flat_column(as_numbers(aligned(columns[name], index, what), what))
            elif needed is None or name in needed:
                raise ValueError(f"the points lack the coordinate '{name}'. Given: {list(columns)}")
            else:
                arrays[name] = axis.from_unit(np.zeros(()))
    shapes = {name: array.shape for name, array in arrays.items() if array.ndim}
    if len(set(shapes.values())) > 1:
        raise ValueError(f"the coordinates must agree in shape. Received: {shapes}")
    shape = next(iter(shapes.values()), ())
    return np.stack([np.broadcast_to(a, shape).ravel() for a in arrays.values()], 1), shape


def tensor_points(
    points: Points, domain: Domain, needed: Collection[str]
) -> tuple[Tensor, tuple[int | Tensor, ...]]:
    """As `as_points`, in operations that a tape or a graph can follow."""

    if (columns := columns_of(points)) is None:
        tensors: dict[str, Tensor] = _array_columns(as_tensor(points), domain)
    else:
        for name in sorted({*needed} - {*columns}):
            raise ValueError(f"the points lack the coordinate '{name}'. Given: {list(columns)}")
        middles = {name: axis.from_unit(np.zeros(())) for name, axis in domain.axes.items()}
        tensors = {n: flat_column(as_tensor(columns.get(n, mid))) for n, mid in middles.items()}
    like = max(tensors.values(), key=lambda tensor: tensor.shape.rank)
    for tensor in tensors.values():
        if tensor.shape.rank:
            like.shape.assert_is_compatible_with(tensor.shape)
    shape = tuple(tf.shape(like)[i] if n is None else n for i, n in enumerate(like.shape))
    flat = [tf.reshape(tensor + tf.zeros_like(like), [-1]) for tensor in tensors.values()]
    return tf.stack(flat, 1), shape


def refuse_not_finite(points: Array, domain: Domain, used: Array | bool = True) -> None:
    for name, column in zip(domain.axes, points.T, strict=True):
        refuse_rows(~np.isfinite(column) & used, column, f"the coordinate '{name}'")


def _array_columns(array: Array, domain: Domain) -> dict[str, Array]:
    if domain.dimension == 1 and array.ndim <= 1:
        array = array[..., None]
    if (array.ndim != 2 and array.shape != (1,)) or array.shape[-1] != domain.dimension:
        raise ValueError(
            f"expected points as a mapping, a DataFrame or an array of shape (N, "
            f"{domain.dimension}) with columns {list(domain.axes)}. Received shape: {array.shape}"
        )
    return {name: array[..., column] for column, name in enumerate(domain.axes)}
