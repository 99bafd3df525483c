"""The clock and command line that every runner shares."""

import argparse
import gc
import json
import math
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from .problems import PROBLEMS

type Curve = list[tuple[float, float]]  # (seconds, relative L2 error)


class Trial:
    """One library on one problem with one seed. Make it after the imports: it starts the clock."""

    def __init__(self) -> None:
        parser = argparse.ArgumentParser()
        parser.add_argument("problem", choices=PROBLEMS)
        parser.add_argument("output", type=Path, help="where to write the curve, as JSON")
        parser.add_argument("--seed", type=int, default=0)
        parser.add_argument("--budget", type=float, default=90.0)
        parser.add_argument("--settings", type=json.loads, default={}, help="overrides, as JSON")
        options = parser.parse_args()
        self.name: str = options.problem
        self.seed: int = options.seed
        self.budget: float = options.budget
        self.settings: dict[str, Any] = options.settings
        self.problem = PROBLEMS[self.name]
        self.points = self.problem.solution[0]
        self.curve: Curve = []
        self._output: Path = options.output
        gc.collect()  # the imports' garbage, which would otherwise cost some trials 0.3 s
        self._origin = time.perf_counter()

    @property
    def seconds(self) -> float:
        """Time since the start, less the time spent measuring the error."""
        return time.perf_counter() - self._origin

    @property
    def over(self) -> bool:
        """Whether the budget is spent."""
        return self.seconds >= self.budget

    def measure(self, predict: Callable[[], Any], at: float | None = None) -> None:
        """Record the error of `predict()` off the clock, as of now or of the earlier time `at`."""
        now = self.seconds
        self.curve.append((now if at is None else at, self.problem.error(predict())))
        self._origin += self.seconds - now

    def save(self, surcharge: float = 0.0) -> None:
        """Write what was reached within the budget, with `surcharge` added to every time."""
        curve = [
            (seconds + surcharge, error)
            for seconds, error in self.curve
            if seconds + surcharge <= self.budget and math.isfinite(error)
        ]
        self._output.write_text(json.dumps({"curve": curve, "surcharge": surcharge}))
