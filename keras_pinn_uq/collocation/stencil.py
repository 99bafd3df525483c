"""The rows of a mesh, and the sparse maps from its coefficients to their formulas' inputs."""

import functools
import itertools
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import sympy as sp
from scipy import sparse

from ..analysis.scheme import Face
from ..analysis.statement import value_at
from ..core.arrays import Array
from ..core.least_squares import Pattern
from ..core.spline import local
from ..residuals.pointwise import Leaf
from .mesh import Mesh


class Kind(NamedTuple):
    """How an input depends on time."""

    site: sp.Expr | None  # the time at which it is read, if that is not the row's own
    order: int
    field_order: int


class Stencil:
    """A row is a formula at one point of space; a window repeats it at each of its times.

    An *entry* is one input of one row that a spline gives. `matrix` maps coefficients to entries,
    but for their dependence on time. Entries are sorted by their `kinds`.
    """

    def __init__(
        self, mesh: Mesh, faces: Sequence[Face], readings: Mapping[int, Array] | None = None
    ) -> None:
        self.mesh, self.setting = mesh, mesh.setting
        setting, self.pointwise = self.setting, mesh.setting.system.evaluator.pointwise
        others = [axis for axis in range(len(setting.axes)) if axis not in mesh.axes]
        self.time = others[0] if others else None
        groups: list[tuple[int, Face | None, Array, Array, Array]]
        groups = [(setting.index[face.term.name], face, *self._grid(face)) for face in faces]
        for index, at in (readings or {}).items():
            groups.append((index, None, at, np.ones(len(at)), np.full(at.shape, -1)))
        groups.sort(key=lambda group: group[0])
        indices, own, *arrays = zip(*groups, strict=True)
        lengths = [len(points) for points in arrays[0]]
        self.points, self.shares, self.cells = map(np.concatenate, arrays)
        self.formulas = np.repeat(indices, lengths)
        self.counts = np.bincount(self.formulas, minlength=len(setting.system.evaluator.formulas))
        spans = itertools.starmap(slice, itertools.pairwise(np.cumsum([0, *lengths])))
        self.faces = [(face, span) for face, span in zip(own, spans, strict=True) if face]
        self.bulk = (self.cells >= 0).all(1)  # rows that are not on an edge in space
        self._map_entries()

    def _grid(self, face: Face) -> tuple[Array, Array, Array]:
        """The points, their shares of the face, and their cells; -1 along a fixed axis."""
        setting, mesh, lines = self.setting, self.mesh, []
        for place, axis in enumerate(mesh.axes):
            if axis in face.fixed:
                lines.append((np.array([face.fixed[axis]]), np.ones(1), np.array([-1])))
            else:
                points, shares, cells = mesh.points(place)
                lines.append((setting.physical(axis, points), shares, cells))
        grid = np.indices([len(line[0]) for line in lines])
        count = grid[0].size if lines else 1
        points, shares = np.ones((count, len(setting.axes))), np.ones(count)
        cells = np.zeros((count, len(lines)), int)
        for place, (line, taken) in enumerate(zip(lines, grid, strict=True)):
            points[:, mesh.axes[place]], own, cells[:, place] = (a[taken.ravel()] for a in line)
            shares *= own
        return points, shares, cells

    def _local(self, leaf: Leaf, points: Array) -> tuple[Array, Array, Array]:
        """The coefficients that each row's input reads, their factors, and if it lies outside."""
        setting, mesh = self.setting, self.mesh
        assert leaf.slot is not None
        field, site = setting.fields.index(leaf.name), self._site(leaf)
        places, outside = [], np.zeros(len(points), bool)
        for axis, basis in zip(mesh.axes, mesh.bases[field], strict=True):
            at = points[:, axis]
            if site[axis] is not None:
                at = value_at(setting.trial.problem, site[axis], points)
                outside |= (np.abs(setting.axes[axis].to_unit(at)) > 1 + 1e-6) > basis.periodic
            places.append(setting.chart(axis, at))
        orders = [leaf.channel.count(axis) for axis in mesh.axes]
        indices, values = local(mesh.bases[field], places, orders)
        values = values * np.prod(setting.trial.domain.scale[list(mesh.axes)] ** orders)
        shape = len(points), indices.shape[1]
        return (
            np.broadcast_to(indices + mesh.starts[field], shape),
            np.broadcast_to(values, shape),
            outside,
        )

    def _site(self, leaf: Leaf) -> list[sp.Expr | None]:
        evaluator = self.setting.system.evaluator
        assert leaf.slot is not None
        pairs = zip(evaluator.sites[leaf.slot][leaf.formula], evaluator.coordinates, strict=True)
        return [None if site == coordinate else site for site, coordinate in pairs]

    def _kind(self, leaf: Leaf) -> Kind:
        if self.time is None:
            return Kind(None, 0, 0)
        order = self.setting.scheme.orders[self.time, self.setting.fields.index(leaf.name)]
        return Kind(self._site(leaf)[self.time], leaf.channel.count(self.time), int(order))

    def _map_entries(self) -> None:
        leaves, ends = self.pointwise.leaves, np.cumsum([0, *self.counts])
        self.inputs = np.cumsum([0, *self.counts[self.pointwise.owners]])  # where each leaf's start
        used = [(n, leaf) for n, leaf in enumerate(leaves) if self.counts[leaf.formula]]
        self.others = [(n, leaf) for n, leaf in used if leaf.name not in self.setting.fields]
        own = [(n, leaf) for n, leaf in used if leaf.name in self.setting.fields]
        self.kinds = list(dict.fromkeys(self._kind(leaf) for _, leaf in own))
        entries, columns, widths, blocks = {}, [], [], 0
        for index in np.flatnonzero(self.counts):
            rows = np.arange(ends[index], ends[index + 1])
            found = {
                n: self._local(leaf, self.points[rows]) for n, leaf in own if leaf.formula == index
            }
            reads = {(leaves[n].slot, leaves[n].name): each[0] for n, each in found.items()}
            whole = np.hstack([*reads.values()] or [np.zeros((len(rows), 1), int)])
            places, width = (
                np.arange(whole.size).reshape(whole.shape),
                np.full(len(rows), whole.shape[1]),
            )
            if len({name for _, name in reads}) < len(reads):  # two sites may share a coefficient
                size = self.mesh.starts[-1]
                keys, places = np.unique(
                    (rows - rows[0])[:, None] * size + whole, return_inverse=True
                )
                whole, width = keys % size, np.bincount(keys // size)
            cuts = np.cumsum([each.shape[1] for each in reads.values()], dtype=int)[:-1]
            within = dict(zip(reads, np.hsplit(places + blocks, cuts), strict=False))
            for n, each in found.items():
                entries[n] = rows, within[leaves[n].slot, leaves[n].name], *each
            columns.append(whole.ravel())
            widths.append(width)
            blocks += whole.size
        starts = np.cumsum(np.r_[0, *widths])
        self.pattern = Pattern(starts, np.concatenate(columns), self.mesh.places)
        self._join(
            sorted(entries.items(), key=lambda e: self.kinds.index(self._kind(leaves[e[0]])))
        )

    def _join(self, entries: Sequence[tuple[int, tuple[Array, ...]]]) -> None:
        leaves = [self.pointwise.leaves[n] for n, _ in entries]
        rows, blocks, indices, values, outside = zip(
            *(arrays for _, arrays in entries), strict=True
        )
        lengths, kinds = (
            list(map(len, rows)),
            [self.kinds.index(self._kind(leaf)) for leaf in leaves],
        )
        self.rows, self.outside = np.concatenate(rows), np.concatenate(outside)
        self.places = np.concatenate([np.arange(*self.inputs[n : n + 2]) for n, _ in entries])
        self.fields = np.repeat([self.setting.fields.index(leaf.name) for leaf in leaves], lengths)
        axes = range(len(self.setting.axes))
        self.orders = np.repeat(
            [[leaf.channel.count(a) for a in axes] for leaf in leaves], lengths, 0
        )
        self.moved = np.repeat(
            [any(s is not None for s in self._site(leaf)) for leaf in leaves], lengths
        )
        edges = np.searchsorted(np.repeat(kinds, lengths), np.arange(len(self.kinds) + 1))
        self.spans = list(itertools.starmap(slice, itertools.pairwise(edges)))
        starts = np.cumsum(np.r_[0, np.repeat([own.shape[1] for own in values], lengths)])
        data, count = np.concatenate([own.ravel() for own in values]), len(self.rows)

        def joined(pieces: Sequence[Array], size: int) -> sparse.csr_array:
            flat = np.concatenate([piece.ravel() for piece in pieces])
            return sparse.csr_array((data, flat, starts), (count, size))

        self.matrix = joined(indices, self.mesh.starts[-1])
        # From the entries' slopes to the Jacobian's blocks, for each kind.
        targets = [own * len(self.kinds) + kind for own, kind in zip(blocks, kinds, strict=True)]
        self.to_blocks = joined(targets, len(self.pattern.columns) * len(self.kinds)).T
        shape = len(self.points), count
        self.to_rows = sparse.csr_array((np.ones(count), (self.rows, np.arange(count))), shape)

    @functools.cached_property
    def filtered(self) -> list[tuple[Face, slice]]:
        return [(face, span) for face, span in self.faces if face.patch.filters]

    @functools.cached_property
    def by_kind(self) -> list[sparse.csr_array]:
        return [self.matrix[span] for span in self.spans]
