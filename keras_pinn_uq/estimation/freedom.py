"""The ways in which a solution can change while it still satisfies its equations."""

import functools
from dataclasses import dataclass

import numpy as np
from scipy import linalg
from scipy.spatial import distance

from ..core.arrays import Array, rms
from ..core.curvature import Factor, Linearization
from ..problem import Unknown
from .probes import Probes
from .regression import Prior

FREE = 1e-4  # a change of unit size is free if it costs less scaled residual than this
SOFT = 3e-2  # once one is free, those that cost less than this are offered to the readings too
MOST_MODES = 160
SOFTEST = 8  # modes by which a field's gain is measured: its change for a unit of residual
# Prior standard deviations of an unconstrained parameter about its present value.
VAGUE_LOG, VAGUE_LINEAR = 5.0, 1e3


@dataclass
class Modes:
    """Directions, as columns, and the prior of their coefficients."""

    directions: Array
    prior: Prior
    stiffness: Array | None = None  # the precision with which the equations resist each


def loose_factor(
    linear: Linearization, jacobian: Array, waves: Array, among: Array | bool = True
) -> Factor:
    """The equations' curvature with next to no damping, `among` some of the directions.

    Each weight is measured by its effect, so that freedom shows even where the network has
    collapsed to a constant and its hidden layers hardly matter.
    """
    effects = np.sqrt(np.einsum("ij,ij->j", jacobian, jacobian))
    scales = np.maximum(
        effects, np.where(waves, 1, 1e-3) * np.sqrt(linear.gram_diagonal()[: len(effects)])
    )
    # The effect of a saturated unit is rounding error, which obeys no equation.
    scales = np.maximum(scales, 1e-9 * effects.max() + 1e-100)
    return linear.factor(1e-12, np.where(among, scales, 1e50))


def free_modes(
    factor: Factor,
    linear: Linearization,
    probes: Probes,
    count: int,
    rng: np.random.Generator,
    free: float,
) -> Modes:
    """Changes of the solved weights that the equations hardly feel, each of unit size."""
    jacobian = probes.stacked(count)
    candidates = factor.modes(jacobian, MOST_MODES, rng)
    shapes, gains, rotation = linalg.svd(jacobian @ candidates, full_matrices=False)
    kept = gains > 1 / max(SOFT, free)
    directions = candidates @ (rotation[kept].T / gains[kept])
    costs = np.sqrt(np.abs(np.sum(directions * linear.gram_times(directions), axis=0)))
    stiffness = (costs / (5 * free)) ** 6
    return Modes(directions, _smooth_prior(shapes[:, kept], probes), stiffness)


def field_modes(span: slice, probes: Probes) -> Modes:
    """Changes along a span of the directions, orthonormal as functions."""
    jacobian = probes.stacked()
    shapes, gains, rotation = linalg.svd(jacobian[:, span], full_matrices=False)
    kept = gains > 1e-5 * gains[0] + 1e-12
    directions = np.zeros((jacobian.shape[1], kept.sum()))
    directions[span] = rotation[kept].T / gains[kept]
    return Modes(directions, _smooth_prior(shapes[:, kept], probes))


def parameter_mode(unknown: Unknown, free: float, direction: Array) -> Modes:
    centre, width = quadratic_prior(unknown, free)
    return Modes(direction[:, None], Prior(np.array([centre]), lambda _: np.array([[width]])))


def vague_width(unknown: Unknown, free: float) -> float:
    return VAGUE_LOG if unknown.bounded else VAGUE_LINEAR * max(1, abs(free))


def quadratic_prior(unknown: Unknown, free: float) -> tuple[float, float]:
    """The centre, relative to `free`, and width of a normal law that matches the prior there."""
    centre, width = 0.0, vague_width(unknown, free)
    if unknown.prior is not None:
        step = 1e-3
        below, here, above = unknown.log_prior(free + step * np.array([-1.0, 0.0, 1.0])).numpy()
        slope, curvature = (above - below) / (2 * step), (2 * here - above - below) / step**2
        # In a heavy tail the curvature is no guide, and the slope limits the step instead.
        precision = curvature if curvature > width**-2 else max(slope**2, width**-2)
        width, centre = precision**-0.5, slope / precision
    return centre, width


def _smooth_prior(shapes: Array, probes: Probes) -> Prior:
    """A Gaussian process about each field's offset, projected on orthonormal `shapes`."""
    count = probes.values.shape[1]
    present = shapes.T @ probes.values.ravel() / np.sqrt(count)
    by_field = shapes.reshape(len(probes.fields), count, -1)
    squared = distance.squareform(distance.pdist(probes.unit_points, "sqeuclidean"))

    @functools.cache
    def root(length: float) -> Array:
        kernel = 1 + rational_quadratic(squared, length)
        variances, vectors = linalg.eigh(sum(part.T @ kernel @ part for part in by_field) / count)
        kept = variances > 1e-14 * variances[-1]
        return vectors[:, kept] * np.sqrt(variances[kept])

    return Prior(-present, root, typical=max(1.0, float(rms(probes.values))))


def rational_quadratic(squared_distance: Array, length: float) -> Array:
    """Smooth, yet with more weight on fine detail than a Gaussian kernel has."""
    inverse = 1 / (1 + squared_distance / (4 * length**2))
    return inverse * inverse
