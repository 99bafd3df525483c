"""Estimate a confined aquifer's transmissivity T and storativity S from a pumping test.

    python examples/pumping_test.py near.txt far.txt --distances 30 90 --rate 788

Each file has two columns: minutes since pumping began, and the change of head in metres (negative
as the water falls). Columns are split at spaces or tabs, a # starts a comment, and a header is
passed over. With no files, a test is simulated.
"""

import argparse
import os
from pathlib import Path

# TensorFlow reads these when it is imported. They hide its start-up lines.
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")

import numpy as np
import pandas as pd
import sympy as sp
from matplotlib.backend_bases import FigureCanvasBase
from matplotlib.figure import Figure
from scipy.special import exp1

import keras_pinn_uq as pq

MINUTES_PER_DAY = 1440
SIMULATED_T, SIMULATED_S, SIMULATED_RATE = 250.0, 3e-4, 600.0
COLOURS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9"]  # Okabe and Ito
MARKERS = "os^Dv"
MOST_COLUMNS = 64
FORMAT_HINT = "see --separator, --decimal, --skip-rows and --encoding."


def build_problem(readings, rate, independent):
    """Radial flow to a well, in metres and days, on a domain that follows from the readings."""
    r, t, T, S = sp.symbols("r t T S")
    s = sp.Function("s")(r, t)
    start_T, start_S = straight_line_estimate(readings, rate)
    # The well and the start are too small to be seen in the readings, and the edge too distant.
    well, first, last = readings.r.min() / 100, readings.t.min() / 100, readings.t.max()
    edge = 10 * max(np.sqrt(start_T / start_S * last), readings.r.max())
    domain = pq.Box({r: pq.Axis(well, edge, log=True), t: pq.Axis(first, last, log=True)})
    return pq.Problem(
        domain,
        {
            "flow": pq.Equation(S * s.diff(t), T * (s.diff(r, 2) + s.diff(r) / r)),
            "well": pq.Equation(-2 * sp.pi * r * T * s.diff(r), rate, on=domain.at(r, well)),
            "far": pq.Equation(s, 0, on=domain.at(r, edge)),
            "rest": pq.Equation(s, 0, on=domain.at(t, first)),
            "drawdown": pq.Observed(
                s,
                readings.drawdown,
                at=readings[["r", "t"]],
                series=readings.piezometer,
                along=t,
                likelihood=pq.likelihoods.Gaussian(independent=independent),
            ),
        },
        unknowns={T: pq.Unknown(start_T, lower=0), S: pq.Unknown(start_S, lower=0)},
    )


def straight_line_estimate(readings, rate):
    """Rough T and S from the later readings: s = Q / (4πT) ln(2.25 T t / (r² S)) (Cooper-Jacob)."""
    x = np.log(readings.t / readings.r**2)
    late = x >= x.median()
    slope, intercept = np.polyfit(x[late], readings.drawdown[late], 1)
    # Beyond this ratio the line starts from zero some twenty decades before the readings.
    if slope <= readings.drawdown[late].mean() / 50:
        raise ValueError(
            "The later drawdowns hardly grow with time / distance², as a confined aquifer's do. "
            "Check the order of the distances, and that heads are changes from the level at rest."
        )
    transmissivity = rate / (4 * np.pi * slope)
    return transmissivity, 2.25 * transmissivity * np.exp(-intercept / slope)


def read_cells(path, separator, skip_rows=0, encoding="utf-8-sig"):
    """A logger's file as text cells, less its comments, title, header and empty rows."""
    options = {"sep": separator, "skiprows": skip_rows, "comment": "#", "skipinitialspace": True}
    options |= {"encoding": encoding, "encoding_errors": "replace"}  # numbers are plain ASCII
    try:
        cells = pd.read_csv(path, names=range(MOST_COLUMNS), dtype=str, **options)
    except OSError as error:
        raise ValueError(error.strerror or str(error)) from error
    except (ValueError, LookupError) as error:
        raise ValueError(f"{str(error).strip()}; {FORMAT_HINT}") from error
    cells = cells.apply(lambda column: column.str.strip()).replace("", np.nan).dropna(how="all")
    numeric = cells.apply(lambda column: column.str.match(r"[-+−]?[.,]?\d", na=False)).astype(bool)
    # A first reading whose time is mistyped must not pass for a header.
    mistyped = numeric[1] & (numeric | cells.isna()).iloc[:, 2:].all(axis=1)
    cells = cells[(numeric[0] | mistyped).cummax()]
    if cells.empty:
        raise ValueError(f"no line starts with a number; {FORMAT_HINT}")
    return cells.loc[:, : max(cells.dropna(axis=1, how="all").columns)].reset_index(drop=True)


def as_numbers(cells, decimal):
    """The other mark may be one for thousands, so it is never taken for a decimal mark."""
    swapped = str.maketrans({",": ".", ".": ",", "−": "-"} if decimal == "," else {"−": "-"})
    numbers = cells.apply(lambda column: pd.to_numeric(column.str.translate(swapped), "coerce"))
    for row, column in np.argwhere(numbers.isna() & cells.notna())[:1]:
        raise ValueError(
            f"reading {row + 1}: {cells.iat[row, column]!r} is not a number with the decimal mark "
            f"'{decimal}'; {FORMAT_HINT}"
        )
    return numbers.astype(float)


def read_piezometer(path, separator=r"\s+", decimal=".", skip_rows=0, encoding="utf-8-sig"):
    """One file as columns `t` (days) and `drawdown` (m), less any reading at time zero."""
    try:
        table = as_numbers(read_cells(path, separator, skip_rows, encoding), decimal)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from error
    if table.shape[1] != 2:
        raise ValueError(f"{path}: expected 2 columns, minutes and head; found {table.shape[1]}.")
    minutes, head = table.to_numpy().T
    for wrong, cause in [
        (~np.isfinite(table.to_numpy()).all(axis=1), "a value is missing or not finite"),
        (minutes < 0, "time, the first column, is negative"),
        (np.diff(minutes, prepend=0) < 0, "time runs backwards"),
        ((minutes == 0) & (head != 0), "the change of head must be 0 at time 0"),
    ]:
        if wrong.any():
            row = wrong.argmax()
            raise ValueError(f"{path}: reading {row + 1} ({minutes[row]}, {head[row]}): {cause}.")
    if (minutes > 0).sum() < 4:
        raise ValueError(f"{path}: expected at least 4 readings after time 0.")
    if head.mean() >= 0:
        raise ValueError(f"{path}: expected changes of head, negative as the water falls.")
    return pd.DataFrame({"t": minutes / MINUTES_PER_DAY, "drawdown": -head})[minutes > 0]


def simulate(distances, rate):
    """Theis's solution over ten hours, with 2 cm of noise."""
    rng, t = np.random.default_rng(0), np.geomspace(1, 600, 30) / MINUTES_PER_DAY
    for r in distances:
        exact = rate / (4 * np.pi * SIMULATED_T) * exp1(r**2 * SIMULATED_S / (4 * SIMULATED_T * t))
        yield pd.DataFrame({"t": t, "drawdown": exact + rng.normal(0, 0.02, t.size)})


def draw(model, readings, title):
    """Each piezometer's readings, the fit, and the band that should hold 95% of new readings."""
    figure = Figure(figsize=(7.5, 4.8), layout="constrained")
    axes = figure.subplots()
    for index, series in readings.groupby("piezometer"):
        colour, marker = COLOURS[index % len(COLOURS)], MARKERS[index % len(MARKERS)]
        points = {"r": series.r.iloc[0], "t": np.geomspace(series.t.min(), series.t.max(), 100)}
        minutes, label = points["t"] * MINUTES_PER_DAY, f"Readings at {points['r']:g} m"
        axes.fill_between(minutes, *model.interval("drawdown", points), color=colour, alpha=0.2)
        axes.plot(minutes, model.predict(points)["s"], color=colour)
        axes.plot(series.t * MINUTES_PER_DAY, series.drawdown, marker, c=colour, ms=4, label=label)
    axes.plot([], [], color="grey", label="Fit")
    axes.fill_between([], [], color="grey", alpha=0.3, label="95% band for a new reading")
    axes.set(xscale="log", xlabel="Time since pumping began (min)", ylabel="Drawdown (m)")
    axes.set_title(title, fontsize=10)
    axes.legend()
    return figure


def positive(text):
    if not 0 < float(text) < np.inf:
        raise argparse.ArgumentTypeError(f"expected a positive number, not {text}")
    return float(text)


def add_format_options(parser, separator, decimal):
    add = parser.add_argument
    add("--separator", default=separator, help="between columns; default: %(default)s")
    add("--decimal", default=decimal, choices=".,", metavar="MARK", help="default: %(default)s")
    add("--skip-rows", type=int, default=0, metavar="N", help="of a title that starts with a digit")
    add("--encoding", default="utf-8-sig", help="such as utf-16; default: UTF-8")


def parse_arguments(argv):
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("files", nargs="*", type=Path, help="one per piezometer")
    add("--distances", nargs="+", type=positive, metavar="M", help="from the well, one per file")
    add("--rate", type=positive, help="pumping rate in m³/d; required with files")
    add("--figure", type=Path, default="pumping_test.png", help="default: %(default)s")
    add("--independent", action="store_true", help="take successive errors to be uncorrelated")
    add_format_options(parser, r"\s+", ".")
    args = parser.parse_args(argv)
    if args.files and (args.rate is None or len(args.distances or []) != len(args.files)):
        parser.error("files need --rate, and --distances with one distance per file")
    if args.separator == args.decimal:
        parser.error("--separator and --decimal must differ")
    if not args.figure.parent.is_dir():
        parser.error(f"--figure: there is no folder {args.figure.parent}")
    if args.figure.suffix[1:].lower() not in FigureCanvasBase.get_supported_filetypes():
        parser.error("--figure must end in an image format, such as .png, .pdf or .svg")
    return args


def main(argv=None):
    args = parse_arguments(argv)
    rate, distances = args.rate or SIMULATED_RATE, args.distances or [25.0, 80.0]
    if args.files:
        layout = args.separator, args.decimal, args.skip_rows, args.encoding
        tables = (read_piezometer(path, *layout) for path in args.files)
    else:
        print(
            f"No files given: simulating a test with T = {SIMULATED_T:g} m²/d, S = {SIMULATED_S:g}."
        )
        tables = simulate(distances, rate)
    try:
        readings = pd.concat(
            [table.assign(r=distances[i], piezometer=i) for i, table in enumerate(tables)],
            ignore_index=True,
        )
        problem = build_problem(readings, rate, args.independent)
    except ValueError as error:
        raise SystemExit(f"error: {error}") from error

    for (_, r), t in readings.groupby(["piezometer", "r"]).t:
        minutes = t * MINUTES_PER_DAY
        print(f"{len(t)} readings at {r:g} m, from {minutes.min():g} to {minutes.max():g} min")
    model = pq.PINN(problem, seed=0)
    model.fit()
    report = model.report()
    print(report, end="\n\n")

    lines = [f"{'Pumping' if args.files else 'Simulated pumping'} test at {rate:g} m³/d"]
    if not report.converged:
        lines[0] += " (NOT CONVERGED)"
    for name, style, unit in [("T", ".4g", " m²/d"), ("S", ".3e", "")]:
        low, median, high = (
            float(model.distribution(name).quantile(p)) for p in (0.025, 0.5, 0.975)
        )
        lines.append(
            f"{name} = {median:{style}}{unit}, 95% interval {low:{style}} to {high:{style}}"
        )
    print(*lines, sep="\n")
    draw(model, readings, "\n".join(lines)).savefig(args.figure, dpi=150)
    print(f"Saved {args.figure}")
    if not report.converged:
        raise SystemExit(f"error: the fit did not converge: {report.reason}")


if __name__ == "__main__":
    main()
