"""Measurements, checked and put in order sensor by sensor."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ..core.arrays import Array, Name, Points, as_numbers, refuse_rows
from ..core.axis import ROUNDING
from ..domains import Domain
from ..expressions import name_of
from .points import aligned, as_points, flat_column, index_of, refuse_not_finite


@dataclass(frozen=True)
class Readings:
    points: Array  # (N, d)
    values: Array
    scale: Array | None  # the known noise of each reading
    follows: Array  # whether a reading is the next one from the sensor of the row before
    rows: Array  # each reading's row in the user's input
    missing: int  # empty cells that were left out
    index: pd.Index | None = None  # of the user's points, which later readings pair up with
    shape: tuple[int, ...] | None = None  # of the user's points, if they were a grid


def clean_readings(
    domain: Domain,
    needed: Collection[str],
    values: ArrayLike,
    at: Points,
    series: ArrayLike | None = None,
    along: Name | None = None,
    scale: ArrayLike | None = None,
) -> Readings:
    index = index_of(at)
    if index is None:
        index = index_of(values)
    points, shape = as_points(at, domain, needed)
    numbers = flat_column(as_numbers(aligned(values, index, "the readings"), "the readings"))
    if not shape:  # repeated readings at one site
        points, shape = points.repeat(numbers.size, 0), numbers.shape
    numbers = _per_point(numbers, shape, "readings")
    refuse_rows(np.isinf(numbers), numbers, "the reading")
    refuse_not_finite(points, domain, ~np.isnan(numbers))
    present = np.flatnonzero(~np.isnan(numbers))
    if not present.size:
        raise ValueError(f"there are no readings ({numbers.size} empty cells).")

    if scale is not None:
        scale = flat_column(as_numbers(aligned(scale, index, "the scales"), "the scales"))
        scale = _per_point(scale if scale.ndim else np.full(shape, scale), shape, "noise scales")
        refuse_rows(~(np.isfinite(scale) & (scale > 0)) & ~np.isnan(numbers), scale, "the scale")

    along = domain.names[-1] if along is None else name_of(along)
    if along not in domain.axes:
        raise ValueError(f"along='{along}' is not one of the coordinates {list(domain.axes)}.")
    column = domain.names.index(along)
    if series is None:
        sensors = np.delete(points, column, axis=1)
    else:
        labels = flat_column(np.asarray(aligned(series, index, "the series labels"), object))
        codes = pd.factorize(_per_point(labels, shape, "series labels"), use_na_sentinel=False)[0]
        sensors = codes[:, None]
    rows = present[np.lexsort([points[present, column], *sensors[present].T])]
    follows = np.r_[False, (sensors[rows[1:]] == sensors[rows[:-1]]).all(axis=1)]
    known = None if scale is None else scale[rows]
    missing = numbers.size - rows.size
    grid = shape if len(shape) > 1 else None
    return Readings(points[rows], numbers[rows], known, follows, rows, missing, index_of(at), grid)


def _per_point(array: Array, shape: tuple[int, ...], what: str) -> Array:
    count = int(np.prod(shape))
    if array.size != count:
        raise ValueError(f"there are {array.size} {what} but {count} points.")
    if array.squeeze().shape != tuple(size for size in shape if size != 1):
        raise ValueError(
            f"the {what} have shape {array.shape} but the points {shape}, so it is unclear which "
            "goes with which. Give both in one shape, as numpy.meshgrid or DataFrame.melt do."
        )
    return array.ravel()


def refuse_outside(readings: Readings, domain: Domain) -> None:
    for (name, axis), column in zip(domain.axes.items(), readings.points.T, strict=True):
        if not axis.periodic and np.abs(axis.to_unit(column)).max() > 1 + ROUNDING:
            raise ValueError(
                f"the readings have '{name}' in [{column.min():.10g}, {column.max():.10g}], but "
                f"the domain has it in {axis}. Are the units the same?"
            )
    outside = np.flatnonzero(~domain.contains(readings.points))
    if outside.size:
        first = outside[np.argmin(readings.rows[outside])]
        row, where = readings.rows[first], domain.describe(readings.points[first])
        raise ValueError(f"the reading in row {row} ({where}) is outside the domain.")
