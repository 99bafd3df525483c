"""Error against time: the table, the ratio and the figure."""

import math
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import numpy as np

from .trial import Curve

MARKS = (1, 2, 5, 10, 20, 45)  # seconds
# Okabe and Ito's colours, each with its own dashes so that the figure also reads in grey.
STYLES = {
    "ours": {"label": "keras_pinn_uq", "color": "#0072B2", "linestyle": "-"},
    "jinns": {"label": "jinns", "color": "#D55E00", "linestyle": "--"},
    "deepxde": {"label": "DeepXDE", "color": "#009E73", "linestyle": ":"},
}


@dataclass(frozen=True)
class Result:
    """One trial. Our times include `surcharge`, the cost of the posterior."""

    problem: str
    side: str
    seed: int
    curve: Curve
    surcharge: float

    def best(self, by: float = math.inf) -> float:
        """The lowest error reached by a time; infinite if none was measured."""
        return min((error for seconds, error in self.curve if seconds <= by), default=math.inf)

    def first(self, target: float) -> float:
        """When the error first fell to `target`; infinite if it never did."""
        return next((seconds for seconds, error in self.curve if error <= target), math.inf)


def _cell(value: float, form: str, missing: str = "-") -> str:
    return format(value, form) if math.isfinite(value) else missing


def error_table(sides: dict[str, list[Result]], budget: float) -> str:
    """Each side's lowest error by each of several times, as the median over seeds."""
    marks = [*(mark for mark in MARKS if mark < budget), budget]
    lines = [f"{'error by':10}" + "".join(f"{mark:>7g} s" for mark in marks)]
    for side, results in sides.items():
        errors = (median(result.best(mark) for result in results) for mark in marks)
        lines.append(f"{side:10}" + "".join(f"{_cell(error, '.1e'):>9}" for error in errors))
    return "\n".join(lines)


def ratio_table(ours: list[Result], peers: list[Result]) -> str:
    """How much sooner we first reach a peer's best error, seed by seed. Never reaching it is 0."""
    name, lines, ratios = peers[0].side, [], []
    for us, peer in zip(ours, peers, strict=False):
        if not peer.curve:
            lines.append(f"  seed {peer.seed}: {name} measured nothing within the budget")
            continue
        target = peer.best()
        ratios.append(peer.first(target) / us.first(target))
        lines.append(
            f"  seed {peer.seed}: {target:.1e} at {peer.first(target):.1f} s; "
            f"ours {_cell(us.first(target), '.2f', 'never')} "
            f"(posterior {us.surcharge:.2f}); ratio {ratios[-1]:.1f}"
        )
    overall = f"{median(ratios):.1f}" if ratios else "unknown"
    return "\n".join([f"{name}'s time to its best error over ours, median: {overall}", *lines])


def plot(problems: dict[str, dict[str, list[Result]]], path: Path) -> None:
    """One panel for each problem, one line for each trial."""
    from matplotlib.figure import Figure  # needed only here

    figure = Figure(figsize=(1 + 3.4 * len(problems), 3.6), layout="constrained")
    panels = figure.subplots(1, len(problems), squeeze=False)[0]
    for panel, (problem, sides) in zip(panels, problems.items(), strict=True):
        for side, results in sides.items():
            for index, result in enumerate(results):
                seconds, errors = np.reshape(result.curve, (-1, 2)).T
                style = STYLES[side] | ({"label": None, "alpha": 0.4} if index else {})
                panel.loglog(seconds, np.minimum.accumulate(errors), **style)
        panel.set(title=problem, xlabel="Seconds, compiling included")
        panel.xaxis.set_major_formatter("{x:g}")
        panel.xaxis.set_minor_formatter(lambda x, _: f"{x:g}" if f"{x:e}"[0] in "25" else "")
        panel.grid(alpha=0.3)
    panels[0].set_ylabel("Lowest relative L2 error so far")
    panels[0].legend(frameon=False)
    figure.savefig(path, dpi=150)
