"""Array aliases, and the one conversion of users' numbers to float64."""

import contextlib
from collections import deque
from collections.abc import Iterator, Mapping
from typing import Any

import keras
import numpy as np
import pandas as pd
import sympy as sp
import tensorflow as tf
from numpy.typing import ArrayLike, NDArray

type Array = NDArray[Any]
type Tensor = tf.Tensor
type Name = str | sp.Basic | sp.FunctionClass  # a symbol, field or expression, or its name
type Points = ArrayLike | Mapping[Name, ArrayLike] | pd.DataFrame
type Config = dict[str, Any]
type Coefficient = float | keras.Variable | tf.Variable

MAX_NESTING = 32


@contextlib.contextmanager
def naming(subject: str) -> Iterator[None]:
    """Prefix errors about the user's input with what they concern."""
    try:
        yield
    except (TypeError, ValueError) as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"{subject}: {error}").with_traceback(error.__traceback__) from None


def as_numbers(values: object, what: str) -> Array:
    """Copy `values` to a float64 array, with NaN for empty cells. `what` names them in errors."""
    values = _unmasked(values, what)
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise ValueError(f"{what} must form a regular array: {error}") from None
    if array.dtype.kind in "US":  # one text cell has turned its neighbours into text too
        array = np.asarray(values, dtype=object)
    if array.dtype.kind == "O":
        for row, cell in enumerate(array.flat):
            if isinstance(cell, str | bytes):
                raise TypeError(
                    f"{what} must be numbers, but row {row} is the text {cell!r}. If the file "
                    "has a decimal comma, read it with pandas.read_csv(..., decimal=',')."
                )
        array = np.where(pd.isna(array), np.nan, array)
    if array.dtype.kind in "mM":
        raise TypeError(
            f"{what} must be numbers, not dates or durations. Convert them to the unit of your "
            "equations, as in (times - start) / pandas.Timedelta(days=1)."
        )
    if array.dtype.kind == "c":
        raise TypeError(f"{what} must be real numbers, not complex ones.")
    try:
        return np.array(array, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise TypeError(f"{what} must be numbers: {error}") from None


def _unmasked(values: object, what: str, depth: int = 0) -> object:
    """NaN for masked cells, in nested lists too: NumPy would read what lies under the mask."""
    if isinstance(values, np.ma.MaskedArray):
        cells = values.tolist() if values.dtype.kind in "USO" else values.data  # masked: None
        return np.where(np.ma.getmaskarray(values), np.nan, as_numbers(cells, what))
    if not isinstance(values, list | tuple | deque):
        return values
    if depth == MAX_NESTING:
        raise ValueError(f"{what} are nested past the limit of {MAX_NESTING} levels.")
    nested = np.ma.MaskedArray | list | tuple | deque
    if any(issubclass(kind, nested) for kind in set(map(type, values))):
        return [_unmasked(item, what, depth + 1) for item in values]
    return values


def as_number(value: object, what: str) -> float:
    array = as_numbers(value, what)
    if array.size != 1 or not np.isfinite(array).all():
        raise ValueError(f"{what} must be one finite number. Received: {value!r}")
    return float(array.item())


def as_coefficient(value: object, what: str) -> Coefficient:
    """A number that is not negative. A variable stays one, so that its changes are followed."""
    number = as_number(value, what)
    if number < 0:
        raise ValueError(f"{what} must not be negative. Received: {number}")
    return value if isinstance(value, keras.Variable | tf.Variable) else number


def value_of(coefficient: Coefficient) -> float:
    return as_number(coefficient, "A coefficient")


def as_tensor(values: object, dtype: tf.DType | str = "float64") -> Tensor:
    """`tf.cast` alone would round a Python float to float32."""
    return tf.cast(tf.convert_to_tensor(values, dtype_hint=dtype), dtype)


def coefficient_as(coefficient: Coefficient, dtype: tf.DType | str) -> Tensor:
    return tf.reshape(as_tensor(coefficient, dtype), [])


def refuse_variables(values: object, what: str) -> None:
    """Where a number is read once, a variable would look trained or followed, and be neither."""
    kinds = keras.Variable | tf.Variable
    for value in tf.nest.flatten(values) if not isinstance(values, np.ndarray) else ():
        if isinstance(value, kinds) or getattr(value, "variables", None):
            raise TypeError(
                f"{what} holds a variable, which would be neither trained nor followed. Give a "
                "number; to learn it, use an Unknown, or `scale=None` for a noise's scale."
            )


def check_level(level: float) -> float:
    if not 0 < level < 1:
        raise ValueError(f"`level` is a probability, such as 0.95. Received: {level}")
    return float(level)


def refuse_rows(bad: Array, values: Array, what: str) -> None:
    """Raise for the first row that is marked `bad`."""
    if bad.any():
        row = int(np.argmax(bad))
        raise ValueError(f"{what} is {values.flat[row]} in row {row} (counting from 0).")


def rms(values: Array, axis: int | None = None) -> Any:
    return np.sqrt(np.mean(np.square(values), axis=axis))
