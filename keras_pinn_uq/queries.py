"""From a question in the user's terms to a TFP distribution."""

import functools
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import sympy as sp
import tensorflow as tf
import tensorflow_probability as tfp
from sympy.core.function import AppliedUndef

from .arrays import Array, Tensor
from .distributions import Linked, NormalInverseGamma
from .distributions.links import Link
from .exceptions import ExtrapolationWarning
from .expressions import lower, name_of, symbol
from .inference.posterior import Posterior
from .likelihoods.density import density
from .objective import Objective
from .problem.formulas import Formula
from .problem.problem import naming
from .residuals import Batch, Evaluator, Rows, State
from .residuals.evaluator import Slopes

tfd = tfp.distributions

VALUE_BLOCK, SLOPE_BLOCK = 16384, 1024
COMPILED_POINTS = 200_000


class Uncertainty(NamedTuple):
    """Standard deviations: the part due to noise, and the rest."""

    aleatoric: Array
    epistemic: Array


@dataclass(frozen=True)
class Quantity:
    formula: Formula
    term: int | None  # its index, if the quantity is a term
    link: Link  # its bounds


@dataclass(frozen=True)
class Query(Quantity):
    """A quantity at `(N, d)` points, whose results take `shape`."""

    points: Array
    shape: tuple[int, ...]
    distances: Array  # outside the domain


class Queries:
    def __init__(self, objective: Objective) -> None:
        trial, self.noises = objective.trial, objective.noises
        self.trial, self.problem, self.domain = trial, trial.problem, trial.domain
        self._formula = functools.lru_cache(maxsize=64)(self.problem.formula)
        self._evaluator = functools.lru_cache(maxsize=64)(functools.partial(Evaluator, trial))

    def evaluator(self, formula: Formula, compiled: bool = False) -> Evaluator:
        return self._evaluator((formula,), compiled)

    def resolve(self, quantity: Any) -> Quantity:
        problem = self.problem
        with naming(f"Query {quantity!r}"):
            if isinstance(quantity, str | sp.Symbol | sp.FunctionClass):
                name = name_of(quantity)
                if name in problem.terms:
                    index = list(problem.terms).index(name)
                    return Quantity(problem.terms[name].formula, index, Link())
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
            link = unknown.link if unknown and unknown.bounded else Link()
            return Quantity(self._formula(expression), None, link)

    def parse(self, quantity: Any, points: Any) -> Query:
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
                stacklevel=6,
            )
        return Query(found.formula, found.term, found.link, located, shape, distances)

    def values(self, query: Query, state: State) -> Array:
        if not len(query.points):
            return np.zeros(query.shape)
        batch = Batch(self.evaluator(query.formula), {0: Rows(query.points)}, VALUE_BLOCK)
        return np.array(batch.values(state)).reshape(query.shape)

    def slopes(self, query: Query, state: State) -> Iterator[tuple[Array, Array, Slopes]]:
        """Each block's points, distances and slopes."""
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

    def noise(self, term: int | None, points: Tensor, posterior: Posterior) -> Tensor:
        """A term's noise variance."""
        if term is None:
            return tf.zeros_like(points[:, 0])
        noise, (multiple, tail) = self.noises[term], posterior.laws[term]
        if noise.head_field:
            law = NormalInverseGamma.from_output(noise.head(tf.convert_to_tensor(points)))
            return law.aleatoric_variance()[:, 0]
        ratio = density(noise.likelihood, tail).deviation ** 2 if noise.likelihood.tails else 1.0
        return ratio * tf.square(multiple * noise.shape(points))

    def split_block(
        self,
        quantity: Quantity,
        points: Tensor,
        distances: Tensor,
        slopes: Slopes,
        posterior: Posterior,
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The value, and its aleatoric and epistemic variances."""
        noise, rest = posterior.variances(slopes, distances)
        if quantity.term is None:
            return slopes.values, noise, rest
        return slopes.values, self.noise(quantity.term, points, posterior), noise + rest

    def law(self, quantity: Quantity, value: Tensor, variance: Tensor, posterior: Posterior) -> Any:
        """A term's own noise law, widened to `variance`; anything else is normal in its bounds."""
        deviation, term = tf.maximum(tf.sqrt(variance), 1e-150), quantity.term
        if term is not None and self.noises[term].likelihood.tails:
            likelihood, tail = self.noises[term].likelihood, posterior.laws[term, 1]
            return likelihood.predictive(
                value, deviation / density(likelihood, tail).deviation, tail
            )
        if not np.any(quantity.link.kind):
            return tfd.Normal(value, deviation)
        centre, slope = quantity.link.invert(value)
        return Linked(tfd.Normal(centre, deviation / slope), quantity.link)

    def evidential(self, term: int, points: Tensor, epistemic: Tensor, posterior: Posterior) -> Any:
        """nu, alpha and beta."""
        if self.noises[term].head_field:
            return tf.unstack(self.noises[term].head(tf.convert_to_tensor(points)), 4, axis=1)[1:]
        aleatoric, alpha = self.noise(term, points, posterior), posterior.laws[term, 1] / 2
        return aleatoric / (epistemic + 1e-300), alpha + 0 * aleatoric, aleatoric * (alpha - 1)

    def split(self, query: Query, posterior: Posterior) -> Array:
        """`(3, N)`: the value, and its aleatoric and epistemic variances."""
        blocks = self.slopes(query, posterior.state)
        found = [np.stack(self.split_block(query, *block, posterior)) for block in blocks]
        return np.hstack([np.zeros((3, 0)), *found])

    def uncertainty(self, query: Query, posterior: Posterior) -> Uncertainty:
        return Uncertainty(*np.sqrt(self.split(query, posterior)[1:]).reshape(2, *query.shape))

    def evidence(self, query: Query, posterior: Posterior) -> NormalInverseGamma:
        if query.term is None or not self.noises[query.term].evidential:
            pairs = zip(self.problem.terms, self.noises, strict=True)
            names = [name for name, noise in pairs if noise.evidential]
            raise ValueError(f"Expected a term with the likelihood Evidential. They are: {names}")
        values, _, epistemic = self.split(query, posterior)
        others = self.evidential(query.term, query.points, epistemic, posterior)
        gamma, nu, alpha, beta = (np.reshape(each, query.shape) for each in (values, *others))
        return NormalInverseGamma(gamma, nu, alpha, beta)

    def parse_all(self, quantity: Any, points: Any, joint: bool) -> tuple[list[Query], Any]:
        """One quantity or a list of them, and the batch shape; that is None if `joint`."""
        several = isinstance(quantity, Sequence) and not isinstance(quantity, str)
        queries = [self.parse(each, points) for each in (quantity if several else [quantity])]
        if not queries or (joint and not len(queries[0].points)):
            raise ValueError("There is nothing to describe: no quantity or no point was given.")
        shape = (len(queries), *queries[0].shape) if several else queries[0].shape
        return queries, None if joint else shape

    def link_of(self, queries: Sequence[Query]) -> Link:
        """An entry for each point of each query."""
        counts = [len(query.points) for query in queries]
        return Link(*np.repeat([query.link for query in queries], counts, axis=0).T)

    def projected(self, queries: Sequence[Query], posterior: Posterior) -> list[Array]:
        """The values, their covariance factor, and their further independent variance."""
        blocks = [
            (slopes.values, *posterior.project(slopes, distances))
            for query in queries
            for _, distances, slopes in self.slopes(query, posterior.state)
        ]
        return [np.concatenate(part) for part in zip(*blocks, strict=True)]

    def describe(
        self,
        queries: Sequence[Query],
        shape: tuple[int, ...] | None,
        posterior: Posterior,
        values: Array | None = None,
        extra: Array | None = None,
    ) -> Any:
        """The distribution; optionally about other `values`, with `extra` columns in its factor."""
        link = self.link_of(queries)
        if shape is not None:
            own, aleatoric, epistemic = np.hstack([self.split(q, posterior) for q in queries])
            variances = aleatoric + epistemic + (0 if extra is None else np.sum(extra**2, 1))
            quantity: Quantity = queries[0]
            if len(queries) > 1:
                quantity = Quantity(quantity.formula, None, Link(*(m.reshape(shape) for m in link)))
            values = own if values is None else values
            return self.law(quantity, values.reshape(shape), variances.reshape(shape), posterior)
        own, factor, independent = self.projected(queries, posterior)
        factor = factor if extra is None else np.hstack([factor, extra])
        independent += np.concatenate([self.noise(q.term, q.points, posterior) for q in queries])
        independent += 1e-14 * np.sum(factor**2, 1) + 1e-300  # keeps the density defined
        centres, slopes = link.invert(own if values is None else values)
        law = tfd.MultivariateNormalDiagPlusLowRankCovariance(
            centres, independent / slopes**2, factor / slopes[:, None]
        )
        return Linked(law, link) if link.kind.any() else law


def central_interval(law: Any, level: float) -> tuple[Array, Array]:
    check_level(level)
    # One call each: a list of two probabilities would broadcast against the batch.
    low, high = (np.asarray(law.quantile(np.float64(0.5 + side * level / 2))) for side in (-1, 1))
    return low, high


def check_level(level: float) -> None:
    if not 0 < level < 1:
        raise ValueError(f"`level` is a probability, such as 0.95. Received: {level}")
