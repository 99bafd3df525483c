"""Figures of a posterior: whether its intervals hold, and how its parameters trade off."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike
from tensorflow_probability import distributions as tfd

from ..core.arrays import Array, Name, as_number
from ..metrics import calibration_curve
from .canvas import BLUE, COLOURS, LITERAL, VERMILION, label, legend, panels, text
from .inputs import Axes, Panels, Posterior, Units, Values


def calibration(
    truth: ArrayLike,
    distribution: tfd.Distribution | Mapping[str, tfd.Distribution],
    *,
    ax: Axes | None = None,
) -> Axes:
    """Coverage against the level of the central interval. Below the diagonal is overconfident.

    Args:
        truth: the true values.
        distribution: a TFP distribution, or a mapping from labels to several.
        ax: where to draw; by default a new figure.

    Returns:
        The axes.

    Example:
        >>> truth = np.random.default_rng(0).normal(size=100)
        >>> ax = pq.plots.calibration(truth, tfp.distributions.Normal(np.zeros(100), 1))
    """
    laws = distribution if isinstance(distribution, Mapping) else {"observed": distribution}
    curves = {name: calibration_curve(truth, law) for name, law in laws.items()}
    (ax,) = panels(ax, 1)
    ax.plot([0, 1], [0, 1], "k--", lw=1, label="calibrated")
    for index, (name, curve) in enumerate(curves.items()):
        ax.plot(*curve, color=COLOURS[index % len(COLOURS)], label=name, clip_on=False)
    ax.set(xlabel="level of the interval", ylabel="share of true values inside")
    ax.set(xlim=(0, 1), ylim=(0, 1), aspect="equal")
    legend(ax)
    return ax


def pairs(
    posterior: Posterior,
    parameters: Sequence[Name],
    *,
    truth: Values = None,
    count: int = 2000,
    seed: int = 0,
    units: Units = None,
    ax: Panels = None,
) -> Array:
    """Each parameter's histogram, and below those, draws of each pair.

    Args:
        posterior: a model, an `Ensemble` or an `HMC`.
        parameters: n symbols or names.
        truth: parameter to a value to mark.
        count: the number of draws.
        seed: fixes the draws.
        units: name to unit, for the labels.
        ax: n² axes; by default a new figure.

    Returns:
        An `(n, n)` array of axes.

    Example:
        >>> axes = pq.plots.pairs(model, ["k", "c"], truth={"k": 2})  # doctest: +SKIP
    """
    names = list(map(text, parameters if isinstance(parameters, list | tuple) else [parameters]))
    marks = {text(k): as_number(v, f"`truth[{text(k)!r}]`") for k, v in (truth or {}).items()}
    if not names or count < 2:
        raise ValueError(f"Expected some parameters and count >= 2. Received: {names}, {count}")
    if strangers := sorted(marks.keys() - set(names)):
        raise ValueError(f"`truth` names {strangers}, but the parameters drawn are {names}.")
    # A pair is a stateless seed: the figure repeats, and the global generator is left alone.
    draws = np.asarray(posterior.distribution(names, joint=True).sample(count, seed=(0, seed))).T
    size = len(names)
    if ax is None:
        import matplotlib.pyplot as plt  # here, so that importing the package picks no backend

        ax = plt.subplots(size, size, figsize=(1 + 2.3 * size,) * 2, layout="constrained")[1]
    axes = panels(ax, size**2).reshape(size, size)
    for (row, column), panel in np.ndenumerate(axes):
        across, up = names[column], names[row]
        if column > row:
            panel.set_axis_off()
            continue
        if column == row:
            panel.hist(draws[row], 40, color=BLUE, alpha=0.6)
            panel.set_yticks([])
        else:
            panel.scatter(draws[column], draws[row], 5, BLUE, alpha=0.25, lw=0, rasterized=True)
            panel.sharex(axes[column, column])
            if up in marks:
                panel.axhline(marks[up], color=VERMILION, lw=1)
            if column == 0:
                panel.set_ylabel(label(up, units), **LITERAL)
        if across in marks:
            panel.axvline(marks[across], color=VERMILION, lw=1)
        panel.locator_params("x", nbins=4)
        panel.ticklabel_format(axis="x", scilimits=(-2, 4))
        if row == size - 1:
            panel.set_xlabel(label(across, units), **LITERAL)
    return axes
