"""What the short examples share: their options, the fit, and maps of a field."""

import argparse
import os
from pathlib import Path

# TensorFlow reads these when it is imported. They hide its start-up lines.
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")

import numpy as np
from matplotlib.backend_bases import FigureCanvasBase
from matplotlib.figure import Figure

import keras_pinn_uq as pq


def positive(text):
    if not 0 < float(text) < np.inf:
        raise argparse.ArgumentTypeError(f"expected a positive number, not {text}")
    return float(text)


def count(text):
    positive(text)
    return int(text)


def figure_path(text):
    path = Path(text)
    if not path.parent.is_dir():
        raise argparse.ArgumentTypeError(f"there is no folder {path.parent}")
    if path.suffix[1:].lower() not in FigureCanvasBase.get_supported_filetypes():
        raise argparse.ArgumentTypeError("expected an image format, such as .png, .pdf or .svg")
    return path


def options(description, figure):
    """A parser of --tolerance, --epochs and --figure, to which an example may add."""
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--tolerance", type=positive, default=1e-4, help="error to aim for; default: %(default)g")
    add("--epochs", type=count, help="a cap; by default the fit stops by itself")
    add("--figure", type=figure_path, default=figure, help="default: %(default)s")
    return parser


def solve(problem, args):
    model = pq.PINN(problem, seed=0)
    model.fit(tolerance=args.tolerance, epochs=args.epochs)
    print(model.report())
    return model


def panels(rows, columns):
    figure = Figure(figsize=(4.6 * columns, 3.8 * rows), layout="constrained")
    return figure, figure.subplots(rows, columns)


def maps(model, *fields):
    """A row for each field of two coordinates: its mean and its standard deviation."""
    domain = model.problem.domain
    ticks = [axis.from_unit(np.linspace(-1, 1, 150)) for axis in domain.axes.values()]
    points = np.stack(np.meshgrid(*ticks), -1)
    inside = domain.contains(points.reshape(-1, 2)).reshape(points.shape[:2])
    figure, axes = panels(len(fields), 2)
    for field, (left, right) in zip(fields, np.reshape(axes, (-1, 2)), strict=True):
        law = model.distribution(field, points[inside])
        for ax, values, title, style in [
            (left, law.mean(), field, {"cmap": "viridis"}),
            (right, law.stddev(), f"Standard deviation of {field}", {"cmap": "magma", "vmin": 0}),
        ]:
            image = np.full(inside.shape, np.nan)
            image[inside] = values
            figure.colorbar(ax.pcolormesh(*ticks, image, rasterized=True, **style))
            ax.set(title=title, **dict(zip(["xlabel", "ylabel"], domain.axes, strict=True)))
            ax.set_box_aspect(1)
    return figure


def save(figure, model, title, args):
    figure.suptitle(title if model.report().converged else f"{title} (NOT CONVERGED)")
    figure.savefig(args.figure, dpi=150)
    print(f"Saved {args.figure}")
