"""A problem as JSON. Names are values in lists, never keys, so that any name stays text."""

import copy
import dataclasses
from collections.abc import Mapping
from typing import Any

import keras
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ..core.arrays import Array, Config, naming, rms
from ..distributions.config import law_from_config, law_to_config
from ..domains import config as regions
from ..expressions.lowering import Lowered
from ..expressions.tree import from_tree, to_tree
from ..likelihoods import Likelihood, likelihood_of
from ..problem import Equation, Observed, Problem, Residual, Table, Unknown
from ..problem.formulas import SymbolicFormula, TapeFormula
from ..problem.problem import Term
from ..problem.readings import Readings
from .keras_objects import (
    function_from_name,
    function_to_name,
    object_from_config,
    object_to_config,
)

INLINE = 200  # readings of a term in the JSON; the whole of a longer record is stored as arrays
_COLUMNS = {"points": float, "values": float, "scale": float, "follows": bool, "rows": int}


def problem_to_config(problem: Problem) -> Config:
    unknowns = []
    for name, unknown in problem.unknowns.items():
        with naming(f"The prior of '{name}'"):
            prior = unknown.prior and law_to_config(unknown.prior)
        unknowns.append([name, unknown.start, unknown.lower, unknown.upper, prior])
    return {
        "domain": regions.to_config(problem.domain),
        "fields": [to_tree(problem.field(name)) for name in problem.fields],
        "unknowns": unknowns,
        "given": [[name, _given_to_config(name, f)] for name, f in problem.given.items()],
        "ansatz": [[name, to_tree(form)] for name, form in problem.ansatz.items()],
        "terms": [_term_to_config(problem, term) for term in problem.terms.values()],
    }


def problem_from_config(config: Config) -> Problem:
    unknowns = {
        name: Unknown(start, lower, upper, prior and law_from_config(prior))
        for name, start, lower, upper, prior in config["unknowns"]
    }
    terms = {term["name"]: _term_from_config(term) for term in config["terms"]}
    fields = [from_tree(tree) for tree in config["fields"]]
    given = {
        name: Table(*saved) if isinstance(saved, list) else object_from_config(saved, keras.Layer)
        for name, saved in config["given"]
    }
    ansatz = {name: Lowered(from_tree(tree)) for name, tree in config["ansatz"]}
    return Problem(regions.from_config(config["domain"]), terms, unknowns, fields, given, ansatz)


def _given_to_config(name: str, function: Table | keras.Layer) -> list[object] | Config:
    if isinstance(function, Table):
        return [function.points.tolist(), function.values.tolist(), function.interpolation]
    return object_to_config(function, f"The layer given as '{name}'")


def readings_to_arrays(readings: Readings) -> dict[str, Array]:
    arrays = {name: getattr(readings, name) for name in _COLUMNS}
    return {name: array for name, array in arrays.items() if array is not None}


def readings_from_arrays(arrays: Mapping[str, ArrayLike], like: Readings | None = None) -> Readings:
    columns: dict[str, Any] = {
        name: np.asarray(arrays[name], kind) if name in arrays else None
        for name, kind in _COLUMNS.items()
    }
    if len({len(column) for column in columns.values() if column is not None}) != 1:
        raise ValueError("the stored readings differ in length.")
    return dataclasses.replace(like, **columns) if like else Readings(**columns, missing=0)


def _term_to_config(problem: Problem, term: Term) -> Config:
    config: Config = {"name": term.name}
    with naming(f"Term '{term.name}'"):
        if isinstance(term.formula, TapeFormula):
            config["function"] = function_to_name(term.formula.function)
        elif isinstance(term.formula, SymbolicFormula):
            config["expression"] = to_tree(term.formula.expression)
        if term.likelihood is not None:
            likelihood = copy.copy(likelihood_of(term.likelihood))
            if np.asarray(likelihood.known_scale).ndim:  # the readings hold each one's own
                scales = term.readings.scale if term.readings else likelihood.known_scale
                likelihood.known_scale = float(rms(np.asarray(scales)))
            likelihood.get_config()  # its own errors name the remedy
            config["likelihood"] = object_to_config(likelihood, "its likelihood")
    if term.readings is None:
        whole = term.region == problem.domain
        return config | {"on": None if whole else regions.to_config(term.region)}
    arrays = readings_to_arrays(term.readings)
    stride = -(-len(term.readings.values) // INLINE)
    return config | {
        "readings": {name: array[::stride].tolist() for name, array in arrays.items()},
        "count": len(term.readings.values),
        "missing": term.readings.missing,
        "indexed": term.readings.index is not None,
        "along": term.along,
        "shape": list(term.readings.shape or ()),
    }


def _term_from_config(config: Config) -> Equation | Residual | Observed:
    with naming(f"Term '{config['name']}'"):
        saved = config.get("likelihood")
        if saved:  # Keras takes objects for one if they had one address, as our passing copies may
            saved.pop("shared_object_id", None)
        likelihood = saved and object_from_config(saved, Likelihood)
        region = regions.from_config(config.get("on"))
        if "function" in config:
            return Residual(function_from_name(config["function"]), region, likelihood)
        expression = Lowered(from_tree(config["expression"]))
        if "readings" not in config:
            return Equation(expression, 0, region, likelihood)
        readings = dataclasses.replace(
            readings_from_arrays(config["readings"]),
            missing=int(config["missing"]),
            index=pd.Index([]) if config["indexed"] else None,
            shape=tuple(config.get("shape", ())) or None,
        )
        return Observed(expression, readings, None, likelihood, along=config["along"])
