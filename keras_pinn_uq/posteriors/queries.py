"""From a question in the user's terms to a TFP distribution."""

import functools
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import keras
import numpy as np
import sympy as sp
import tensorflow as tf
from sympy.core.function import AppliedUndef
from tensorflow_probability import distributions as tfd

from ..core.arrays import Array, Name, Points, Tensor, naming
from ..core.graphs import as_written
from ..core.private import could_possibly_record
from ..distributions import Bounded, NormalInverseGamma
from ..distributions.bounds import Bounds
from ..distributions.joint_normal import JointNormal
from ..estimation.laplace import LaplaceApproximation
from ..estimation.noise import Noise
from ..exceptions import ExtrapolationWarning
from ..expressions import lower, name_of, symbol
from ..likelihoods.density import density
from ..problem.formulas import Formula
from ..problem.points import tensor_points
from ..residuals import Batch, Evaluator, Rows, State, Trial
from ..residuals.evaluator import Slopes

VALUE_BLOCK, SLOPE_BLOCK = 16384, 1024
COMPILED_POINTS = 200_000
UNBOUNDED = -np.inf, np.inf


class Uncertainty(NamedTuple):
    """Standard deviations: the part due to noise, and the rest."""

    aleatoric: Array
    epistemic: Array


@dataclass(frozen=True)
class Quantity:
    formula: Formula
    term: int | None  # its index, if the quantity is a term
    bounds: tuple[Tensor, Tensor] = UNBOUNDED


@dataclass(frozen=True, kw_only=True)
class Query(Quantity):
    """A quantity at `(N, d)` points, whose results take `shape`. Tensors, if it `is_traced`."""

    points: Tensor
    shape: tuple[int, ...]
    distances: Tensor  # outside the domain

    def result(self, values: Tensor) -> Tensor:
        shaped = tf.reshape(values, self.shape)
        return shaped if tf.is_tensor(self.points) else np.array(shaped)


class Queries:
    def __init__(self, trial: Trial, noises: Sequence[Noise]) -> None:
        self.noises = noises
        self.trial, self.problem, self.domain = trial, trial.problem, trial.domain
        self._formula = functools.lru_cache(maxsize=64)(self.problem.formula)
        self._evaluator = functools.lru_cache(maxsize=64)(functools.partial(Evaluator, trial))

    def evaluator(self, formula: Formula, compiled: bool = False) -> Evaluator:
        return self._evaluator((formula,), compiled)

    def resolve(self, quantity: Name) -> Quantity:
        problem = self.problem
        with naming(f"Query {quantity!r}"):
            if isinstance(quantity, str | sp.Symbol | sp.FunctionClass):
                name = name_of(quantity)
                if name in problem.terms:
                    index = list(problem.terms).index(name)
                    return Quantity(problem.terms[name].formula, index)
                known = [*problem.fields, *problem.parameters, *problem.terms, *self.domain.axes]
                if name not in known:
                    raise ValueError(f"the problem has no such name. It has: {known}")
                quantity = problem.field(name) if name in problem.fields else symbol(name)
            expression = lower(quantity)
            problem.check_assumptions(quantity)
            if not isinstance(expression, sp.Expr):
                raise TypeError("expected a name or a SymPy expression with a number as its value.")
            bare = isinstance(expression, sp.Symbol | AppliedUndef)
            bare = bare and not any(getattr(expression, "orders", ()))
            unknown = problem.unknowns.get(expression.name) if bare else None
            return Quantity(
                self._formula(expression), None, unknown.bounds if unknown else UNBOUNDED
            )

    @as_written
    def parse(self, quantity: Name, points: Points | None) -> Query:
        if not is_traced(points):
            return self._parse_arrays(quantity, points)
        if tf.executing_eagerly():
            self._parse_arrays(quantity, points)  # for its checks
        found = self.resolve(quantity)
        needed = self.problem.coordinates_of(found.formula)
        with naming(f"Query {quantity!r}"):
            self.problem.refuse_settings(points, self.problem.parameters)
            located, shape = tensor_points({} if points is None else points, self.domain, needed)
        distances = self.domain.outside(located) * bool(needed)
        return Query(**vars(found), points=located, shape=shape, distances=distances)

    def _parse_arrays(self, quantity: Name, points: Points | None) -> Query:
        found = self.resolve(quantity)
        needed = self.problem.coordinates_of(found.formula)
        with naming(f"Query {quantity!r}"):
            if points is None and needed:
                raise ValueError(f"it depends on {sorted(needed)}, so it needs points.")
            located, shape = self.problem.points({} if points is None else points, needed)
        outside = ~self.domain.contains(located) if needed else np.zeros(1, bool)
        distances = np.zeros(len(located))
        if outside.any():
            distances[outside] = self.domain.outside(located[outside])
            warnings.warn(
                f"{outside.sum()} of {outside.size} points are outside the domain, such as "
                f"{self.domain.describe(located[np.argmax(outside)])}. No equation holds there.",
                ExtrapolationWarning,
                skip_file_prefixes=(str(Path(__file__).parents[1]),),
            )
        return Query(**vars(found), points=located, shape=shape, distances=distances)

    def values(self, query: Query, state: State) -> Array:
        if tf.is_tensor(query.points):
            evaluator = self.evaluator(query.formula)
            block = evaluator.block(query.points)
            return query.result(evaluator.values(state.layout, state.layout.gather(), block))
        if not len(query.points):
            return np.zeros(query.shape)
        batch = Batch(self.evaluator(query.formula), {0: Rows(query.points)}, VALUE_BLOCK)
        return np.array(batch.values(state)).reshape(query.shape)

    def slopes(self, query: Query, state: State) -> Iterator[tuple[Array, Array, Slopes]]:
        """Each block's points, distances and slopes."""
        if tf.is_tensor(query.points):
            yield query.points, query.distances, self.traced_slopes(query, query.points, state)
            return
        # Compiling pays for very many points, and takes whole blocks only.
        count = len(query.points)
        whole = count - count % SLOPE_BLOCK if count > COMPILED_POINTS else 0
        for first, last, compiled in ((0, whole, True), (whole, count, False)):
            if first < last:
                rows = {0: Rows(query.points[first:last])}
                batch = Batch(self.evaluator(query.formula, compiled), rows, SLOPE_BLOCK)
                for block, start in enumerate(range(first, last, SLOPE_BLOCK)):
                    piece = slice(start, start + SLOPE_BLOCK)
                    yield query.points[piece], query.distances[piece], batch.slopes(state, block)

    def values_at(self, queries: Sequence[Query], states: Sequence[State]) -> Array:
        """`(states, N)`."""
        return np.array([np.hstack([self.values(q, s).ravel() for q in queries]) for s in states])

    def traced_slopes(self, quantity: Quantity, points: Tensor, state: State) -> Slopes:
        """In TensorFlow's operations alone, with the weights as constants."""
        evaluator, vector = self.evaluator(quantity.formula), as_constant(state.vector)
        columns = tf.constant(state.columns, "int32")
        return evaluator.slopes(state.layout, vector, evaluator.block(points), columns)

    def head(self, term: int, points: Tensor, laplace: LaplaceApproximation) -> Tensor | None:
        """`(N, 4)`, if the term's law is that of its network's evidential head."""
        noise, points = self.noises[term], tf.convert_to_tensor(points)
        if term in laplace.heads:
            weights, unit = laplace.heads[term]
            return noise.head(points, weights) * np.array([1, 1, 1, unit])
        return noise.head(points) if noise.head_field and noise.likelihood.objective else None

    def noise(self, term: int | None, points: Tensor, laplace: LaplaceApproximation) -> Tensor:
        """A term's noise variance."""
        if term is None:
            return tf.zeros_like(points[:, 0])
        noise, (multiple, tail) = self.noises[term], laplace.laws[term]
        if (head := self.head(term, points, laplace)) is not None:
            return NormalInverseGamma.from_output(head).aleatoric_variance()[:, 0]
        ratio = density(noise.likelihood, tail).deviation ** 2 if noise.likelihood.tails else 1.0
        return ratio * tf.square(multiple * noise.shape(points, laplace.scales.get(term)))

    def split_block(
        self,
        quantity: Quantity,
        points: Tensor,
        distances: Tensor,
        slopes: Slopes,
        laplace: LaplaceApproximation,
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The value, and its aleatoric and epistemic variances."""
        noise, other = laplace.variances(slopes, distances)
        if quantity.term is None:
            return slopes.values, noise, other
        return slopes.values, self.noise(quantity.term, points, laplace), noise + other

    def law(
        self, quantity: Quantity, value: Tensor, variance: Tensor, laplace: LaplaceApproximation
    ) -> tfd.Distribution:
        """A term's own noise law, widened to `variance`; anything else is normal in its bounds."""
        deviation, term = tf.maximum(tf.sqrt(variance), 1e-150), quantity.term
        if term is not None and self.noises[term].likelihood.tails:
            likelihood, tail = self.noises[term].likelihood, laplace.laws[term, 1]
            return likelihood.predictive(
                value, deviation / density(likelihood, tail).deviation, tail
            )
        if not np.isfinite(quantity.bounds).any():
            return tfd.Normal(value, deviation)
        centre, slope = Bounds(*quantity.bounds).invert(value)
        return Bounded(tfd.Normal(centre, deviation / slope), *quantity.bounds)

    def evidential(
        self, term: int, points: Tensor, epistemic: Tensor, laplace: LaplaceApproximation
    ) -> Sequence[Tensor]:
        """nu, alpha and beta."""
        if (head := self.head(term, points, laplace)) is not None:
            return tf.unstack(head, 4, axis=1)[1:]
        aleatoric, alpha = self.noise(term, points, laplace), laplace.laws[term, 1] / 2
        return aleatoric / (epistemic + 1e-300), alpha + 0 * aleatoric, aleatoric * (alpha - 1)

    def split(self, query: Query, laplace: LaplaceApproximation) -> Tensor:
        """`(3, N)`: the value, and its aleatoric and epistemic variances."""
        blocks = self.slopes(query, laplace.state)
        found = [tf.stack(self.split_block(query, *block, laplace)) for block in blocks]
        return tf.concat([np.zeros((3, 0)), *found], 1)

    @as_written
    def uncertainty(self, query: Query, laplace: LaplaceApproximation) -> Uncertainty:
        return Uncertainty(*map(query.result, tf.unstack(tf.sqrt(self.split(query, laplace)[1:]))))

    @as_written
    def evidence(self, query: Query, laplace: LaplaceApproximation) -> NormalInverseGamma:
        if query.term is None or not self.noises[query.term].evidential:
            pairs = zip(self.problem.terms, self.noises, strict=True)
            names = [name for name, noise in pairs if noise.evidential]
            raise ValueError(f"Expected a term with the likelihood Evidential. They are: {names}")
        values, _, epistemic = tf.unstack(self.split(query, laplace))
        others = self.evidential(query.term, query.points, epistemic, laplace)
        return NormalInverseGamma(*map(query.result, (values, *others)))

    def parse_all(
        self, quantity: Name, points: Points | None, joint: bool
    ) -> tuple[list[Query], tuple[int, ...] | None]:
        """One quantity or a list of them, and the batch shape; that is None if `joint`."""
        several = isinstance(quantity, Sequence) and not isinstance(quantity, str)
        queries = [self.parse(each, points) for each in (quantity if several else [quantity])]
        if not queries or (joint and queries[0].points.shape[0] == 0):
            raise ValueError("There is nothing to describe: no quantity or no point was given.")
        shape = (len(queries), *queries[0].shape) if several else queries[0].shape
        return queries, None if joint else shape

    def projected(self, queries: Sequence[Query], laplace: LaplaceApproximation) -> list[Tensor]:
        """The values, their covariance factor, and their further independent variance."""
        blocks = [
            (slopes.values, *laplace.project(slopes, distances))
            for query in queries
            for _, distances, slopes in self.slopes(query, laplace.state)
        ]
        return [tf.concat(list(part), 0) for part in zip(*blocks, strict=True)]

    def describe(
        self,
        queries: Sequence[Query],
        shape: tuple[int, ...] | None,
        laplace: LaplaceApproximation,
        values: Array | None = None,
        extra: Array | None = None,
    ) -> tfd.Distribution:
        """The distribution; optionally about other `values`, with `extra` columns in its factor."""
        ends = np.array([query.bounds for query in queries]).T
        if shape is not None:
            parts = tf.concat([self.split(query, laplace) for query in queries], 1)
            own, aleatoric, epistemic = tf.unstack(parts)
            variances = aleatoric + epistemic + (0 if extra is None else np.sum(extra**2, 1))
            quantity: Quantity = queries[0]
            if len(queries) > 1:
                low, high = ends.reshape(2, -1, *[1] * len(queries[0].shape))
                quantity = Quantity(quantity.formula, None, (low, high))
            values, variances = (
                tf.reshape(v, shape) for v in (own if values is None else values, variances)
            )
            return self.law(quantity, values, variances, laplace)
        own, factor, independent = self.projected(queries, laplace)
        factor = factor if extra is None else tf.concat([factor, extra], 1)
        independent += tf.concat([self.noise(q.term, q.points, laplace) for q in queries], 0)
        independent += 1e-14 * tf.reduce_sum(factor**2, 1) + 1e-300  # keeps the density defined
        bounds = bounds_of(queries)
        centres, slopes = bounds.invert(own if values is None else tf.constant(values))
        law = JointNormal(centres, independent / slopes**2, factor / slopes[:, None])
        return Bounded(law, bounds.low, bounds.high) if np.isfinite(ends).any() else law


def as_constant(vector: Tensor | tf.Variable) -> Tensor:
    """An export holds a long vector once, as a variable, and not in each of its graphs."""
    return vector.value() if isinstance(vector, tf.Variable) else tf.constant(vector.numpy())


def is_traced(points: Points | None) -> bool:
    """Whether a query is part of a graph, or a tape may be following its points."""
    tensors = tf.Tensor | tf.Variable | keras.Variable
    return not tf.executing_eagerly() or (
        could_possibly_record() and any(isinstance(p, tensors) for p in tf.nest.flatten(points))
    )


def bounds_of(queries: Sequence[Query]) -> Bounds:
    """With an entry for each point of each query."""
    ends = [tf.zeros_like(query.points[:, :1]) + np.array(query.bounds) for query in queries]
    return Bounds(*tf.unstack(tf.concat(ends, 0), 2, axis=1))
