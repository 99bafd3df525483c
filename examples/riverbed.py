"""Estimate a riverbed's thermal diffusivity, and the flow through it, from temperature logs.

Each file has a time in its first column. The river's file has the water's temperature in its last
column, and the bed's has one column for each depth. The river and the deepest sensor give the
boundary conditions, and the other sensors are fitted. The defaults suit the processed files of
the MOLONARI1D project.
"""

import numpy as np
import pandas as pd
import sympy as sp
from common import options, panels, positive, save, solve
from pumping_test import add_format_options, as_numbers, read_cells

import keras_pinn_uq as pq

DEPTHS, TIME_FORMAT = (0.1, 0.2, 0.3, 0.4), "%y/%m/%d %H:%M"


def read(path, time_format=TIME_FORMAT, separator=",", decimal=".", **file_options):
    """The columns after the first, indexed by time."""
    try:
        cells = read_cells(path, separator, **file_options)
        times = pd.to_datetime(cells[0], format=time_format, errors="coerce")
        for row in np.flatnonzero(times.isna())[:1]:
            raise ValueError(
                f"reading {row + 1}: {cells.iat[row, 0]!r} does not fit --time-format."
            )
        for row in np.flatnonzero(times.diff() <= pd.Timedelta(0))[:1]:
            raise ValueError(f"reading {row + 1}: time does not advance; see --time-format.")
        return as_numbers(cells.iloc[:, 1:], decimal).set_index(times)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from error


def problem(river, bed, depths=DEPTHS, days=np.inf):
    """In metres, days and °C. `velocity` is that of the heat which the water carries down."""
    if bed.shape[1] != len(depths) or river.empty or len(depths) < 2:
        raise ValueError(f"expected the river's temperature, and the bed's at depths {depths}.")
    logs = pd.concat([river.iloc[:, -1], bed], axis=1, sort=True, ignore_index=True)
    whole = logs.dropna().index
    if len(whole) < 2:
        raise ValueError("the files need two times at which every sensor has a reading.")
    logs = logs[whole[0] : whole[-1]]
    logs = logs.set_index((logs.index - whole[0]) / pd.Timedelta(days=1))
    z, t, diffusivity, velocity = sp.symbols("z t diffusivity velocity")
    T, top, bottom = sp.Function("T")(z, t), sp.Function("top")(t), sp.Function("bottom")(t)
    span = min(days, logs.index[-1])
    domain, levels = pq.Box({z: (0, depths[-1]), t: (0, span)}), [0, *depths]
    start = np.polynomial.polynomial.polyfit(levels, logs.iloc[0], min(3, len(depths)))
    inner = logs.loc[:span].iloc[:, 1:-1]
    at = dict(zip((z, t), np.meshgrid(depths[:-1], inner.index), strict=True))
    terms = {
        "heat": pq.Equation(T.diff(t), diffusivity * T.diff(z, 2) - velocity * T.diff(z)),
        "river": pq.Equation(T, top, on=domain.at(z, 0)),
        "deepest": pq.Equation(T, bottom, on=domain.at(z, depths[-1])),
        "start": pq.Equation(T, sum(c * z**n for n, c in enumerate(start)), on=domain.at(t, 0)),
        "sensors": pq.Observed(T, inner.to_numpy(), at),
    }
    ends = {top: logs.iloc[:, 0].dropna(), bottom: logs.iloc[:, -1].dropna()}
    given = {name: pq.Table(log.index, log.to_numpy()) for name, log in ends.items()}
    unknowns = {diffusivity: pq.Unknown(0.05, lower=0), velocity: pq.Unknown(0)}
    return pq.Problem(domain, terms, unknowns, given=given)


def main(argv=None):
    parser = options(__doc__, "riverbed.png")
    add = parser.add_argument
    add("river", help="the river's file")
    add("bed", help="the bed's file")
    add("--depths", nargs="+", type=positive, default=DEPTHS, help="in m; default: %(default)s")
    add("--days", type=positive, default=np.inf, help="fit only so many; default: all")
    add("--time-format", default=TIME_FORMAT, help="as for strptime; default: %(default)s")
    add_format_options(parser, ",", ".")
    args = parser.parse_args(argv)
    form = {n: getattr(args, n) for n in ("time_format", "separator", "decimal", "skip_rows")}
    try:
        logs = (read(path, encoding=args.encoding, **form) for path in (args.river, args.bed))
        stated = problem(*logs, args.depths, args.days)
    except ValueError as error:
        raise SystemExit(f"error: {error}") from error
    model = solve(stated, args)
    figure, axes = panels(1, len(args.depths) - 1)
    for depth, ax in zip(args.depths, np.ravel(axes), strict=False):
        pq.plots.band(model, "sensors", {"z": depth}, units={"z": "m", "t": "d"}, ax=ax)
    save(figure, model, "Temperatures in a riverbed", args)


if __name__ == "__main__":
    main()
