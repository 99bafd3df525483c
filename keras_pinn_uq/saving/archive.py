"""A model's configuration, and the arrays that are stored beside it."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import keras
import numpy as np

from ..analysis import Clock, Plan
from ..core.arrays import Array, Config
from ..expressions.tree import from_tree, to_tree
from ..problem import Problem
from ..problem.problem import Term
from .keras_objects import object_from_config, object_to_config
from .limits import check_size
from .problem import (
    INLINE,
    problem_from_config,
    problem_to_config,
    readings_from_arrays,
    readings_to_arrays,
)

FORMAT_VERSION = 2
ARRAYS = "arrays.npz"


class Saved(NamedTuple):
    """What a file fixes, so that a later release's defaults cannot change what weights mean."""

    problem: Problem
    networks: dict[tuple[str, ...], keras.Layer]
    plan: Plan  # its terms are among the problem's
    incomplete: list[str]  # terms whose readings are still to come from the arrays


def to_config(
    problem: Problem, networks: Mapping[tuple[str, ...], keras.Layer], plan: Plan
) -> Config:
    config = {
        "format": FORMAT_VERSION,
        "problem": problem_to_config(problem),
        "networks": [
            [list(fields), object_to_config(network, f"The network for {list(fields)}")]
            for fields, network in networks.items()
        ],
        "exact_parts": [[field, to_tree(part)] for field, part in plan.exact_parts.items()],
        "features": [to_tree(feature) for feature in plan.features],
        "added": [to_tree(function) for function in plan.added],
        "clock": plan.clock and [plan.clock.name, plan.clock.onsets],
    }
    check_size(config)
    return config


def from_config(config: Config) -> Saved:
    version = config.get("format")
    if not isinstance(version, int) or not 1 <= version <= FORMAT_VERSION:
        raise ValueError(
            f"The file has format version {version!r}, but this release reads versions up to "
            f"{FORMAT_VERSION}. Upgrade keras_pinn_uq to open a newer one."
        )
    check_size(config)
    try:
        terms = config["problem"]["terms"]
        problem = problem_from_config(config["problem"])
        for term in problem.terms.values() if version == 1 else ():
            if network := getattr(term.likelihood, "network", None):  # it took scaled inputs
                network.axes = list(problem.domain.axes.values())
        networks = {tuple(f): object_from_config(net, keras.Layer) for f, net in config["networks"]}
        if sorted(field for fields in networks for field in fields) != sorted(problem.fields):
            raise TypeError("each field needs one network")
        if type(config["seed"]) is not int or type(config["scale"]) is not bool:
            raise TypeError("the seed must be an integer, and the scale true or false")
        return Saved(
            problem,
            networks,
            Plan(
                {field: from_tree(tree) for field, tree in config["exact_parts"]},
                [from_tree(tree) for tree in config["features"]],
                [from_tree(tree) for tree in config["added"]],
                None if config["clock"] is None else Clock(problem.domain, *config["clock"]),
            ),
            [term["name"] for term in terms if term.get("count", 0) > INLINE],
        )
    except (KeyError, TypeError, AttributeError, IndexError) as error:
        raise ValueError(f"The model's configuration is damaged: {error!r}") from None


def save_arrays(problem: Problem, laplace: Mapping[str, Array], folder: str) -> None:
    arrays: Config = {f"posterior.{name}": array for name, array in laplace.items()}
    for index, term in enumerate(problem.terms.values()):
        if term.readings is not None and len(term.readings.values) > INLINE:
            columns = readings_to_arrays(term.readings)
            arrays |= {f"{index}.{name}": column for name, column in columns.items()}
    np.savez(Path(folder, ARRAYS), **arrays)


def load_arrays(
    problem: Problem, incomplete: set[str], folder: str
) -> tuple[list[Term], Mapping[str, Array]]:
    """The `incomplete` terms with all their readings, and the posterior's arrays."""
    groups: dict[str, dict[str, Array]] = {}
    with np.load(Path(folder, ARRAYS)) as stored:  # NumPy refuses Python objects by default
        for key, array in stored.items():
            group, _, name = key.partition(".")
            groups.setdefault(group, {})[name] = array
    terms = [
        dataclasses.replace(term, readings=readings_from_arrays(groups[str(index)], term.readings))
        for index, term in enumerate(problem.terms.values())
        if term.name in incomplete
    ]
    return terms, groups.get("posterior", {})
