"""How much a configuration may ask to be built. A small file could otherwise take hours."""

import itertools
from typing import Any

MOST_OBJECTS = 4000  # Keras objects; a layer and its initializers are about four
MOST_WEIGHTS = 10**8
MOST_ENTRIES = 1000  # of each list of a problem's or a model's parts
MOST_NESTING = 200
_PARTS = "terms", "fields", "unknowns", "given", "ansatz", "networks", "features", "added"
_WIDTHS = "units", "hidden", "filters", "input_dim", "output_dim"


def check_size(config: Any) -> None:
    objects, widths, pending = 0, [1], [(config, 0)]
    while pending:
        node, depth = pending.pop()
        _refuse(depth > MOST_NESTING, f"{MOST_NESTING} levels of nesting")
        if isinstance(node, dict):
            for key in node.keys() & _PARTS:
                many = isinstance(node[key], list) and len(node[key]) > MOST_ENTRIES
                _refuse(many, f"{MOST_ENTRIES:,} {key}")
            own = [w for key in _WIDTHS for w in _integers(node.get(key))]
            objects += ("class_name" in node) + 4 * len(_integers(node.get("hidden")))
            _refuse(objects > MOST_OBJECTS, f"about {MOST_OBJECTS // 4:,} layers")
            widths += own + 2 * [3 * w for w in _integers(node.get("waves"))]  # found by a search
        children = list(node.values()) if isinstance(node, dict) else node
        pending += [(c, depth + 1) for c in reversed(children) if isinstance(c, dict | list)]
    weights = sum(inputs * outputs for inputs, outputs in itertools.pairwise(widths))
    _refuse(weights > MOST_WEIGHTS, f"{MOST_WEIGHTS:,} weights")


def _integers(value: object) -> list[int]:
    values = value if isinstance(value, list) else [value]
    return [abs(int(each)) for each in values if isinstance(each, int | float)]


def _refuse(passed: bool, limit: str) -> None:
    if passed:
        raise ValueError(f"The model is past a saved file's limit of {limit}.")
