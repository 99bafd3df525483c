"""Plane waves: a second space for any domain, in any number of dimensions."""

import math
from collections.abc import Sequence

import numpy as np
from scipy import special

from ..analysis.statement import highest_order
from ..core.arrays import Array
from ..core.quasi_random import quasi_random
from ..derivatives.checked import WithWaves
from ..residuals import State, Trial

WAVES = 128, 256  # on one axis, and on more; several fields get fewer each
# Wave vectors are as dense as those of a box this many times as wide, whose waves can follow any
# smooth function on ours (a Fourier extension).
EXTENSION = 2


def choose_waves(trial: Trial) -> list[Array]:
    """For each solved network, from the longest to the shortest, as `WithWaves` takes them."""
    parts = [part for part in trial.parts if not part.inferred]
    fields, found = sum(len(part.fields) for part in parts), []
    for part in parts:
        own, rng = trial.problem.fields[part.fields[0]], np.random.default_rng(0)
        axes, count = len(own), int(WAVES[len(own) > 1] / fields**0.5)
        log_ball = axes / 2 * math.log(math.pi) - math.lgamma(axes / 2 + 1)
        volumes = 2 * np.arange(count) + 1
        lengths = math.pi / EXTENSION * np.exp((np.log(volumes) - log_ball) / axes)
        directions = special.ndtri(quasi_random(count, axes, rng))
        vectors = np.zeros((count, trial.domain.dimension))
        vectors[:, [name in own for name in trial.domain.axes]] = directions
        vectors *= (lengths / np.linalg.norm(directions, axis=1))[:, None]
        vectors[0] = 0
        periodic = [axis.periodic for axis in trial.domain.axes.values()]
        vectors[:, periodic] = np.pi * np.round(vectors[:, periodic] / np.pi)
        # So that none swamps the others' curvature in rounding.
        factors = np.maximum(lengths, 1) ** -highest_order(trial.problem, set(own))
        found.append(np.column_stack([vectors, factors]))
    return found


def with_waves(trial: Trial, state: State, waves: Sequence[Array]) -> State:
    """The same fields. The directions are the state's, with each network's waves after its own."""
    pairs = list(zip(state.layout.parts, state.weights, strict=True))
    columns, before, after = [], 0, 0
    for index, own in enumerate(waves):
        network, weights = pairs[index]
        wider = WithWaves(network, own, len(trial.parts[index].fields))
        pairs[index] = wider, np.pad(weights, (0, wider.size - network.size))
        kept = state.columns[(state.columns >= before) & (state.columns < before + network.size)]
        columns += [kept - before + after, after + np.arange(network.size, wider.size)]
        before, after = before + network.size, after + wider.size
    found = trial.state_of(pairs, state.scalars)
    return State(found.layout, found.vector, np.concatenate(columns))


def wave_ranks(state: State) -> Array:
    """For each solved direction: 0 for a network's weight; for a wave, its rank up to 1."""
    ranks = []
    for part in state.layout.parts[: state.layout.solved_parts]:
        count = len(part.waves) if isinstance(part, WithWaves) else 1
        extra = part.variable_sizes[-1] if isinstance(part, WithWaves) else 0
        ranks += [np.zeros(part.size - extra), (np.arange(extra) % count + 1) / count]
    return np.concatenate([np.zeros(0), *ranks])[state.columns]
