"""A model's configuration, and the arrays that are stored beside it."""

import contextlib
import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import keras
import numpy as np

from ..analysis import Clock, Plan
from ..estimation.laplace import Posterior
from ..exceptions import NotFiniteError
from ..expressions.tree import from_tree, to_tree
from ..models.engine import Engine
from ..problem import Problem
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
    networks: dict[tuple[str, ...], Any]
    plan: Plan  # its terms are among the problem's
    incomplete: list[str]  # terms whose readings are still to come from the arrays


def to_config(engine: Engine) -> dict[str, Any]:
    config = {
        "format": FORMAT_VERSION,
        "problem": problem_to_config(engine.problem),
        "networks": [
            [list(fields), object_to_config(network, f"The network for {list(fields)}")]
            for fields, network in engine.networks.items()
        ],
        "exact_parts": [[field, to_tree(part)] for field, part in engine.plan.exact_parts.items()],
        "features": [to_tree(feature) for feature in engine.plan.features],
        "added": [to_tree(function) for function in engine.plan.added],
        "clock": engine.plan.clock and [engine.plan.clock.name, engine.plan.clock.onsets],
    }
    check_size(config)
    return config


def from_config(config: Mapping[str, Any]) -> Saved:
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


def save_arrays(engine: Engine, folder: str) -> None:
    arrays: dict[str, Any] = {}
    for index, term in enumerate(engine.problem.terms.values()):
        if term.readings is not None and len(term.readings.values) > INLINE:
            columns = readings_to_arrays(term.readings)
            arrays |= {f"{index}.{name}": column for name, column in columns.items()}
    # A checkpoint in mid-training does without; its posterior is found again when asked for.
    if not engine.loop.running:
        with contextlib.suppress(NotFiniteError):
            posterior = engine.posterior().to_arrays() | {"digest": np.array(engine.digest())}
            arrays |= {f"posterior.{name}": array for name, array in posterior.items()}
    np.savez(Path(folder, ARRAYS), **arrays)


def load_arrays(engine: Engine, folder: str) -> None:
    groups: dict[str, dict[str, Any]] = {}
    with np.load(Path(folder, ARRAYS)) as stored:  # NumPy refuses Python objects by default
        for key, array in stored.items():
            group, _, name = key.partition(".")
            groups.setdefault(group, {})[name] = array
    for index, term in enumerate(list(engine.problem.terms.values())):
        if term.name in engine.incomplete:
            readings = readings_from_arrays(groups[str(index)], term.readings)
            engine.replace_term(dataclasses.replace(term, readings=readings))
    if arrays := groups.get("posterior"):
        engine.stored = str(arrays["digest"]), lambda layout: Posterior.from_arrays(arrays, layout)
