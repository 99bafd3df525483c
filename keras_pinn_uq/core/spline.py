"""Tensor products of piecewise polynomials: as arrays, and as one vector for TensorFlow."""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from .arrays import Array, Tensor
from .basis import BEYOND, Basis, differentiation

HEADER = 5  # numbers for each axis: cells, size, degree, shared, periodic


class Form(NamedTuple):
    """What a traced graph must know beforehand. It serves any number of cells."""

    axes: tuple[tuple[int, ...], ...]  # each one's degree, and whether it is shared and periodic
    fields: int
    columns: int

    @classmethod
    def of(cls, packed: Array) -> Form:
        fields, columns, _ = packed[-3:].astype(int).tolist()
        return cls(tuple(tuple(row[2:]) for row in _header(packed)), fields, columns)


class Spline(NamedTuple):
    """`coefficients` are `(*sizes of the bases, fields, columns)`.

    The first column is the function. Any others are directions in which it may change.
    """

    bases: tuple[Basis, ...]
    coefficients: Array

    def on(self, bases: Sequence[Basis]) -> Spline:
        coefficients = self.coefficients
        for axis, (new, old) in enumerate(zip(bases, self.bases, strict=True)):
            coefficients = new.projected(old, coefficients, axis)
        return Spline(tuple(bases), coefficients)

    def with_columns(self, coefficients: Array) -> Spline:
        return Spline(self.bases, coefficients)

    def alone(self) -> Spline:
        """The function, with no further columns."""
        return self.with_columns(self.coefficients[..., :1])

    def at(self, points: Sequence[Array], orders: Sequence[int], field: int) -> Array:
        """`(points, columns)`: one derivative of one field. `points` has a vector for each axis."""
        indices, factors = local(self.bases, points, orders)
        flat = self.coefficients.reshape(-1, *self.coefficients.shape[-2:])
        return np.vecmat(factors, flat[indices, field])

    def rms(self, column: int) -> Array:
        """Of each field, over the whole box."""
        own = weighted = self.coefficients[..., column]
        for axis, basis in enumerate(self.bases):
            weighted = basis.mean_product(weighted, axis)
        return np.sqrt(np.abs(np.sum(own * weighted, tuple(range(len(self.bases))))))

    def mesh(self) -> Array:
        """Packed, a spline is its coefficients and then these. It is read from the end."""
        arrays = [a.ravel() for b in self.bases for a in (b.breaks, b.first, b.polynomials)]
        header = [[len(b.first), b.size, b.degree, b.shared, b.periodic] for b in self.bases]
        counts = *self.coefficients.shape[-2:], len(self.bases)
        return np.concatenate([*arrays, *header, counts], dtype=float)

    @classmethod
    def unpacked(cls, vector: Array) -> Spline:
        """From the end of a vector."""
        header, form = _header(vector), Form.of(vector)
        end, bases = len(vector) - HEADER * len(header) - 3, list[Basis]()

        def taken(*shape: int) -> Array:
            nonlocal end
            end -= math.prod(shape)
            return vector[end : end + math.prod(shape)].reshape(shape)

        for cells, size, degree, shared, periodic in reversed(header):
            polynomials = taken(*[cells] * (not shared), degree + 1, degree + 1)
            first = taken(cells).astype(int)
            bases.insert(0, Basis(taken(cells + 1), first, polynomials, size, bool(periodic)))
        return cls(tuple(bases), taken(*(b.size for b in bases), form.fields, form.columns))


def local(
    bases: Sequence[Basis], points: Sequence[Array], orders: Sequence[int]
) -> tuple[Array, Array]:
    """As `Basis.local`, for the tensor product."""
    indices, factors = np.zeros((1, 1), int), np.ones((1, 1))
    for basis, at, order in zip(bases, points, orders, strict=True):
        distinct, back = np.unique(at, return_inverse=True)
        own, values = (array[back] for array in basis.local(distinct, order))
        indices = (indices[..., None] * basis.size + own[:, None]).reshape(len(at), -1)
        factors = (factors[..., None] * values[:, None]).reshape(len(at), -1)
    return indices, factors


def _header(packed: Array) -> list[list[int]]:
    return packed[-HEADER * int(packed[-1]) - 3 : -3].astype(int).reshape(-1, HEADER).tolist()


def derivatives(
    vector: Tensor, form: Form, points: Sequence[Tensor], orders: Sequence[Sequence[int]]
) -> Tensor:
    """`(points, orders, fields, columns)` of the spline at the end of `vector`.

    `points` has a vector for each axis, and each of `orders` an order for each axis.
    """
    width, length = form.fields * form.columns, HEADER * len(form.axes) + 3
    header = tf.unstack(tf.cast(vector[-length:], "int32"), length)
    end, stride = tf.size(vector) - length, width
    indices, factors = tf.range(width), list[Tensor]()
    for axis, (degree, shared, periodic) in reversed(list(enumerate(form.axes))):
        cells, size, count = header[HEADER * axis], header[HEADER * axis + 1], degree + 1
        lengths = [cells + 1, cells, count**2 if shared else cells * count**2]
        end, last = end - sum(lengths), end
        breaks, first, polynomials = tf.split(vector[end:last], lengths)
        at = points[axis]
        if periodic:
            period = breaks[-1] - breaks[0]
            at -= period * tf.floor((at - breaks[0]) / period)
        cell = tf.minimum(tf.searchsorted(breaks[1:], at, "right"), cells - 1)
        left, right = tf.gather(breaks, cell), tf.gather(breaks, cell + 1)
        half = (right - left) / 2
        s = tf.clip_by_value((at - (left + right) / 2) / half, -BEYOND, BEYOND)
        powers = [tf.ones_like(s)]
        for _ in range(degree):
            powers.append(powers[-1] * s)
        own = np.array([order[axis] for order in orders])
        slopes = np.hstack([differentiation(degree, order) for order in own])
        powers = tf.reshape(tf.matmul(tf.stack(powers, 1), slopes), [-1, len(own), count])
        polynomials = tf.reshape(polynomials, [count, count] if shared else [-1, count, count])
        polynomials = polynomials if shared else tf.gather(polynomials, cell)
        values = tf.matmul(powers, polynomials, transpose_b=True)
        factors.insert(0, values / half[:, None, None] ** own[:, None] if own.any() else values)
        local = (tf.cast(tf.gather(first, cell), "int32")[:, None] + np.arange(count)) % size
        inner = indices[None, None] if len(factors) == 1 else indices[:, None]
        indices = tf.reshape(local[..., None] * stride + inner, [-1, count * indices.shape[-1]])
        stride *= size

    def product(first: Tensor, second: Tensor) -> Tensor:
        shape = [-1, len(orders), first.shape[-1] * second.shape[-1]]
        return tf.reshape(first[..., None] * second[..., None, :], shape)

    weights = functools.reduce(product, factors)
    near = tf.reshape(tf.gather(vector, indices + (end - stride)), [-1, weights.shape[-1], width])
    return tf.reshape(tf.matmul(weights, near), [-1, len(orders), form.fields, form.columns])
