"""The equations on one mesh and one window: residuals, their tangents, and a linear solve."""

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from ..analysis.statement import value_at
from ..core.arrays import Array
from ..core.least_squares import LeastSquares, least_squares
from ..exceptions import NotFiniteError
from ..residuals import Batch, Rows, State
from .stencil import Stencil
from .window import Window

EDGE_WEIGHT = 3  # of a condition's row, against the equations' rows on the same coefficients
ROUNDING = 1e-15
FLUSHED = 1e-12  # of a step: a field whose share is less is left alone, so that zero stays zero
HEAVIEST = 1e3  # times the median row; heavier ones would swamp the normal equations

type Past = Callable[[Array, int], Array]  # times and an order, to (rows, columns, times)


class Point(NamedTuple):
    """Coefficients `(mesh rows, columns, time)`, and the unknowns that readings determine.

    The solution's column is followed by its derivatives in `outer`, if there is room, and then by
    any that solve the linearised equations with no source.
    """

    coefficients: Array
    outer: Array


class Linear(NamedTuple):
    residuals: Array  # (rows, columns, times)
    slopes: Array  # (entries, times)


class Slab:
    """`like` gives the offsets and sizes of the inferred fields."""

    def __init__(
        self, stencil: Stencil, window: Window, like: State, tangents: int, past: Past | None = None
    ) -> None:
        self.stencil, self.window, self.like, self.tangents = stencil, window, like, tangents
        self.setting, self.mesh = setting, _ = stencil.setting, stencil.mesh
        self.past, count = past, len(window.rule.nodes)
        points = stencil.points.T[..., None].repeat(count, -1)
        self.tables, self.history = [window.rule.at_nodes[0]], dict[int, Array]()
        self.outside = stencil.outside[:, None]
        self.rounding: Array | None = None  # for each row, a draw that drives the last column
        if stencil.time is not None:
            self._place_in_time(points, past)
        self.points, self.counts = points.reshape(len(points), -1), stencil.counts * count
        self.active = np.ones((len(stencil.points), count), bool)
        for face, span in stencil.filtered:
            columns = dict(
                zip(setting.scheme.names, points[:, span].reshape(len(points), -1), strict=True)
            )
            self.active[span] = face.patch.passes(columns).reshape(-1, count)

    def at_nodes(self, nodes: Array) -> Slab:
        """The same equations at other times of the window."""
        window = replace(self.window, rule=replace(self.window.rule, nodes=nodes, checks=0))
        return Slab(self.stencil, window, self.like, 0, self.past)

    def _place_in_time(self, points: Array, past: Past | None) -> None:
        stencil, window, setting, rule = self.stencil, self.window, self.setting, self.window.rule
        assert setting.scheme.time is not None
        axis, sign = setting.scheme.time
        own, self.tables = setting.axes[axis], []
        points[axis] = setting.physical(axis, sign * window.times())
        if rule.initial:
            points[axis] = next(face.fixed[axis] for face, _ in stencil.faces if axis in face.fixed)
        for number, (site, order, _) in enumerate(stencil.kinds):
            table, factor = rule.at_nodes[order], (sign * own.half_width) ** order
            if site is not None:
                at = value_at(setting.trial.problem, site, points[:, 0].T)
                times = sign * setting.chart(axis, at)
                s = (times - window.start) / window.half - 1
                earlier = (s < -1) & (past is not None)
                s = s.clip(-1, -1 if rule.initial else None)
                table = rule.values(s, order) * ~earlier[:, None]
                if past is not None and earlier.any():
                    self.history[number] = past(times, order) * (earlier * factor)
                if (before := np.abs(own.to_unit(at)) > 1 + 1e-9).any():
                    self.outside = self.outside | np.zeros(len(at), bool)
                    self.outside[stencil.spans[number]] |= before
            self.tables.append(table * (factor / window.half**order))

    def evaluate(self, point: Point) -> Linear:
        stencil, (rows, columns, size) = self.stencil, point.coefficients.shape
        count = len(self.window.rule.nodes)
        spatial = stencil.matrix @ point.coefficients.reshape(rows, -1)
        pairs = zip(stencil.spans, self.tables, strict=True)
        jets = np.concatenate([spatial[span].reshape(-1, size) @ table.T for span, table in pairs])
        jets = jets.reshape(-1, columns, count)
        for kind, earlier in self.history.items():
            found = stencil.by_kind[kind] @ earlier[:, :columns].reshape(rows, -1)
            jets[stencil.spans[kind]] += found.reshape(-1, columns, count)
        inputs = np.empty((stencil.inputs[-1], count))
        inputs[stencil.places] = jets[:, 0]
        for _, span, values, _ in (others := self._others(point.outer)):
            inputs[span] = values
        values, slopes = stencil.pointwise(self.points, self.counts, inputs.ravel(), self._scales)
        # A slope may be infinite where a field starts from zero. A step then leaves it there.
        slopes = np.where(np.isfinite(slopes), slopes, 0).reshape(-1, count)
        own, residuals = slopes[stencil.places], values.reshape(-1, 1, count)
        if columns > 1:
            changes = stencil.to_rows @ (own[:, None] * jets).reshape(len(own), -1)
            residuals, first = changes.reshape(-1, columns, count), residuals
            residuals[:, :1] = first
            if self.rounding is not None:
                terms = stencil.to_rows @ np.abs(own * jets[:, 0])
                residuals[:, -1] += ROUNDING * self.rounding * terms
            for place, span, _, jacobian in others if self.tangents else ():
                residuals[place] += slopes[span, None] * jacobian
        if stencil.filtered:
            residuals = np.where(self.active[:, None], residuals, 0)
        return Linear(residuals, own)

    @functools.cached_property
    def _scales(self) -> Array:
        """The splines give their fields whole, with no offset or size."""
        scales = np.asarray(self.like.vector)[: self.like.layout.size]
        scales = scales[-2 * len(self.setting.trial.fields) :].reshape(2, -1).copy()
        scales[:, self.setting.columns] = [[0], [1]]
        return scales.ravel()

    def _others(self, outer: Array) -> list[tuple[tuple[slice, slice], slice, Array, Array]]:
        """The inputs that `outer` gives: their rows and columns, places, values and slopes."""
        stencil, trial, found = self.stencil, self.setting.trial, []
        ends, sizes = np.cumsum([0, *stencil.counts]), np.cumsum([0, *self.like.layout.sizes[1:]])
        for number, leaf in stencil.others:
            rows, span = slice(*ends[leaf.formula :][:2]), slice(*stencil.inputs[number:][:2])
            if leaf.slot is None:
                column = len(outer) - len(trial.parameters) + trial.parameters.index(leaf.name)
                found.append(
                    ((rows, slice(column + 1, column + 2)), span, outer[column], np.ones(1))
                )
            else:
                channel = self.setting.system.evaluator.channels[leaf.slot[0]].index(leaf.channel)
                both = self._inferred(outer.tobytes())[leaf.slot][channel][rows]
                place = rows, slice(*1 + sizes[leaf.slot[0] - 1 :][:2])
                found.append((place, span, both[:, 0], both[:, 1:]))
        return found

    @functools.cached_property
    def _inferred(self) -> Callable[[bytes], dict[tuple[int, int], Array]]:
        """By slot, `(channels, rows, 1 + weights, times)`: the jets and their Jacobians."""
        evaluator, layout = self.setting.system.evaluator, self.setting.layout
        points, counts, count = self.points.T, self.counts, len(self.window.rule.nodes)
        rest = np.concatenate(self.like.scalars[1:])

        @functools.lru_cache(maxsize=1)
        def inferred(outer: bytes) -> dict[tuple[int, int], Array]:
            pieces = np.split(points, np.cumsum(counts)[:-1])
            block = Batch(evaluator, dict(enumerate(map(Rows, pieces))), size=0).blocks[0]
            vector = tf.constant(np.r_[np.frombuffer(outer), rest])
            found = evaluator.traced(evaluator.inferred_jets, layout, vector, block, sized=False)
            slots = [slot for slot in evaluator.sites if slot[0]]
            shaped = (np.asarray(own).reshape(*own.shape[:2], -1, count) for own in found)
            return {slot: own.swapaxes(1, 2) for slot, own in zip(slots, shaped, strict=True)}

        return inferred

    def check(self, linear: Linear) -> None:
        """Name a term that is not finite, or that needs a field outside the domain."""
        stencil, domain = self.stencil, self.setting.trial.domain
        solved = np.arange(self.active.shape[1]) >= self.window.rule.checks
        points, terms = self.points.T.reshape(*self.active.shape, -1), self.setting.system.terms
        for row, time in np.argwhere(~np.isfinite(linear.residuals[:, 0]) & solved)[:1]:
            name, where = terms[stencil.formulas[row]].name, domain.describe(points[row, time])
            raise NotFiniteError(f"'{name}' is not finite at {where}")
        for entry, time in np.argwhere(
            self.outside & (linear.slopes != 0) & self.active[stencil.rows]
        )[:1]:
            row, field = stencil.rows[entry], self.setting.fields[stencil.fields[entry]]
            raise ValueError(
                f"Term '{terms[stencil.formulas[row]].name}': at "
                f"{domain.describe(points[row, time])} it reads '{field}' outside the domain. Give "
                "the history there, as in Piecewise((1, t < 1), (u.subs(t, t - 1), True))."
            )

    def divisors(self, linear: Linear, scales: Array) -> Array:
        """Each row's sensitivity to its fields' jets, whatever the mesh.

        That to their values counts by its median: at the live one, a front would be ignored.
        """
        stencil, orders = self.stencil, self.stencil.orders
        squares = (linear.slopes * scales[stencil.fields, None]) ** 2
        if stencil.time is not None:
            ratio = self.setting.axes[stencil.time].half_width / self.window.half
            squares *= ratio ** (2 * orders[:, stencil.time, None])
        plain = ~orders.any(1)[:, None]
        found, values = (stencil.to_rows @ (squares * part) for part in (~plain, plain))
        for index in np.flatnonzero(stencil.counts):
            own = stencil.formulas == index
            found[own] += np.where(found[own] > 0, np.median(values[own]), values[own])
        return np.sqrt(found)


class Factor:
    """A slab's Jacobian, factored. It serves on while the steps that it gives shrink fast."""

    def __init__(
        self, slab: Slab, linear: Linear, scales: Array, weights: Array | None = None
    ) -> None:
        stencil, rule, pattern = slab.stencil, slab.window.rule, slab.stencil.pattern
        self.stencil, self.half, count = stencil, slab.window.half, len(rule.nodes)
        unknown = [
            t @ rule.unknown(k.field_order) for t, k in zip(slab.tables, stencil.kinds, strict=True)
        ]
        slopes = linear.slopes * scales[stencil.fields, None]
        if rule.initial and slab.past:  # at an impulse, only what is read on both sides may jump
            slopes *= stencil.moved[:, None]
        slopes = (stencil.to_blocks @ slopes).reshape(-1, len(unknown), count)
        blocks = np.ascontiguousarray(
            (slopes.transpose(2, 0, 1) @ np.stack(unknown, 1)).transpose(1, 0, 2)
        )
        self.norms = self._row_norms(blocks)
        stable = len(slab.setting.axes) == 1
        if weights is None:
            weights = (
                _inverse(self.norms) if stable else self._weights(slab, linear, scales, blocks)
            )
        self.weights = weights * slab.active
        self.weights[:, : rule.checks] = 0
        blocks *= self.weights[pattern.rows, :, None]
        sizes = _inverse(self._column_norms(blocks))
        blocks *= sizes[pattern.columns, None]
        self.solver: LeastSquares = least_squares(pattern, blocks, stable, bool(rule.checks))
        orders = (
            np.zeros(len(scales), int)
            if stencil.time is None
            else slab.setting.scheme.orders[stencil.time]
        )
        owners = stencil.mesh.owners
        self.polynomials = np.stack([rule.unknown(order).T for order in orders.tolist()])[owners]
        self.polynomials *= (sizes * scales[owners, None])[..., None]

    def _row_norms(self, blocks: Array) -> Array:
        return np.sqrt(np.add.reduceat(np.vecdot(blocks, blocks), self.stencil.pattern.starts[:-1]))

    def _column_norms(self, blocks: Array) -> Array:
        pattern, squares = self.stencil.pattern, np.einsum("nqk,nqk->nk", blocks, blocks)
        places = pattern.columns[:, None] * blocks.shape[2] + np.arange(blocks.shape[2])
        total = np.bincount(places.ravel(), squares.ravel(), len(pattern.places) * blocks.shape[2])
        return np.sqrt(total).reshape(len(pattern.places), -1)

    def _weights(self, slab: Slab, linear: Linear, scales: Array, blocks: Array) -> Array:
        """The equations' rows make an integral; conditions weigh as the rows beside them do."""
        stencil, pattern = self.stencil, self.stencil.pattern
        weights = np.sqrt(stencil.shares)[:, None] * _inverse(slab.divisors(linear, scales))
        heft = weights * self.norms
        weights /= np.maximum(heft / (HEAVIEST * np.median(heft[stencil.bulk]) + 1e-300), 1)
        if not stencil.bulk.all():
            inner = (weights * slab.active * stencil.bulk[:, None])[pattern.rows, :, None]
            columns = self._column_norms(blocks * inner)
            columns = np.where(columns > 0, columns, columns.max() or 1)
            edges = EDGE_WEIGHT * _inverse(self._row_norms(blocks / columns[pattern.columns, None]))
            weights = np.where(stencil.bulk[:, None], weights, edges)
        return weights

    def weighted(self, residuals: Array) -> Array:
        """`(rows * times, columns)`."""
        found = np.where(self.weights[:, None] > 0, residuals, 0) * self.weights[:, None]
        return found.transpose(0, 2, 1).reshape(-1, residuals.shape[1])

    def coefficients(self, unknowns: Array) -> Array:
        shaped = unknowns.reshape(len(self.polynomials), self.polynomials.shape[1], -1)
        return shaped.transpose(0, 2, 1) @ self.polynomials

    def correction(self, residuals: Array) -> Array:
        found = self.solver.solve(self.weighted(residuals))
        if self.stencil.time is not None:
            mesh, own = self.stencil.mesh, found.reshape(len(self.polynomials), -1, found.shape[1])
            sizes = np.maximum.reduceat(np.abs(own).max(1), mesh.starts[:-1])
            found = own * (sizes >= FLUSHED * sizes.max(0))[mesh.owners, None]
        return -self.coefficients(found)

    def reduced(self, residuals: Array) -> tuple[Array, Array]:
        """The correction, and the weighted residuals that it would leave."""
        right = self.weighted(residuals)
        unknowns = self.solver.solve(right)
        return -self.coefficients(unknowns), right - self.solver.matrix @ unknowns

    def defects(self, linear: Linear) -> Array:
        """Each row's residual, as the relative change of the coefficients that would cancel it."""
        return np.abs(linear.residuals[:, 0]) * _inverse(self.norms)


def _inverse(values: Array) -> Array:
    return 1 / np.where(values > 0, values, np.inf)
