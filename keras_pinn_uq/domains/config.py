"""Regions as JSON: each is its class's name and the arguments that build it."""

import dataclasses
from typing import Any

import numpy as np
import sympy as sp

from ..core.axis import Axis
from ..expressions.tree import from_tree, to_tree
from .regions import Region

MAX_NESTING = 60


def to_config(value: object) -> object:
    if isinstance(value, Region):
        if Region.KINDS.get(type(value).__name__) is not type(value):
            raise ValueError(f"a region of your own class {type(value).__name__} cannot be saved.")
        return {"region": type(value).__name__, "arguments": to_config(value.arguments())}
    if isinstance(value, Axis):
        return {"axis": list(dataclasses.astuple(value))}
    if isinstance(value, sp.Basic):
        return {"expression": to_tree(value)}
    if isinstance(value, dict):
        return {"mapping": to_config(list(value.items()))}
    if isinstance(value, np.ndarray):
        return value.tolist()
    return [to_config(item) for item in value] if isinstance(value, list | tuple) else value


def from_config(config: object, depth: int = 0) -> Any:
    if depth > MAX_NESTING:
        raise ValueError(f"the domain is nested past the limit of {MAX_NESTING} levels.")
    match config:
        case {"region": str(kind), "arguments": list(arguments)}:
            if kind not in Region.KINDS:
                raise ValueError(f"unknown region {kind!r}; is the file from a newer release?")
            return Region.KINDS[kind](*from_config(arguments, depth))
        case {"axis": list(arguments)}:
            return Axis(*arguments)
        case {"expression": nodes}:
            return from_tree(nodes)
        case {"mapping": list(pairs)}:
            return dict(from_config(pairs, depth))
        case list(items):
            return [from_config(item, depth + 1) for item in items]
    return config
