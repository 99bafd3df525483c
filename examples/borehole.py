"""Estimate the ground's conductivity and a borehole's resistance from a thermal response test.

The logger's file has semicolons and decimal commas, by default. Its first two columns are
seconds since heating began and the fluid's mean temperature in °C. The defaults describe a test
at Linz (Linz.csv in the pyTRT project): give your own site's values.
"""

import sympy as sp
from common import options, panels, positive, save, solve
from pumping_test import FORMAT_HINT, add_format_options, as_numbers, read_cells

import keras_pinn_uq as pq

RATE, RADIUS, GROUND, CAPACITY = 47.94, 0.0665, 11.7, 2.3e6


def read(path, separator=";", decimal=",", skip_rows=0, encoding="utf-8-sig"):
    log = as_numbers(read_cells(path, separator, skip_rows, encoding).iloc[:, :2], decimal)
    if log.shape[1] < 2:
        raise ValueError(f"expected two columns, seconds and °C; {FORMAT_HINT}")
    for cause, wrong in [
        ("time runs backwards", log[0].diff() < 0),
        ("the second column is no fluid's temperature in °C", (log[1] - 50).abs() > 100),
    ]:
        if wrong.any():
            raise ValueError(f"reading {wrong.argmax() + 1}: {cause}.")
    return log


def problem(log, independent=False, rate=RATE, radius=RADIUS, ground=GROUND, capacity=CAPACITY):
    r, t, lam, R_b = sp.symbols("r t lambda R_b")
    T = sp.Function("T")(r, t)
    seconds, fluid = log.iloc[:, 0], log.iloc[:, 1]
    far = 30 * (seconds.max() / capacity) ** 0.5  # beyond the heat's reach in any rock
    domain = pq.Box({r: pq.Axis(radius, far, log=True), t: pq.Axis(1, seconds.max(), log=True)})
    noise = pq.likelihoods.Gaussian(independent=independent)
    terms = {
        "heat": pq.Equation(capacity * T.diff(t), lam * (T.diff(r, 2) + T.diff(r) / r)),
        "wall": pq.Equation(-2 * sp.pi * r * lam * T.diff(r), rate, on=domain.at(r, radius)),
        "far": pq.Equation(T, ground, on=domain.at(r, far)),
        "rest": pq.Equation(T, ground, on=domain.at(t, 1)),
        "fluid": pq.Observed(T + rate * R_b, fluid, at={r: radius, t: seconds}, likelihood=noise),
    }
    unknowns = {lam: pq.Unknown(1, lower=0), R_b: pq.Unknown(0.2, lower=0)}  # W/mK and mK/W
    return pq.Problem(domain, terms, unknowns=unknowns)


def main(argv=None):
    parser = options(__doc__, "borehole.png")
    add = parser.add_argument
    add("file", help="the logger's file; readings start at 1 s or later")
    add("--independent", action="store_true", help="take successive errors to be uncorrelated")
    add("--rate", type=positive, default=RATE, help="heating in W/m; default: %(default)g")
    add("--radius", type=positive, default=RADIUS, help="in m; default: %(default)g")
    add("--ground", type=float, default=GROUND, help="at rest, in °C; default: %(default)g")
    add("--capacity", type=positive, default=CAPACITY, help="in J/m³K; default: %(default)g")
    add_format_options(parser, ";", ",")
    args = parser.parse_args(argv)
    site = args.rate, args.radius, args.ground, args.capacity
    try:
        log = read(args.file, args.separator, args.decimal, args.skip_rows, args.encoding)
        test = problem(log, args.independent, *site)
    except ValueError as error:
        raise SystemExit(f"error: {args.file}: {error}") from error
    model = solve(test, args)
    figure, (left, right) = panels(1, 2)
    at, units = {"r": args.radius}, {"r": "m", "t": "s", "fluid": "°C"}
    pq.plots.band(model, "fluid", at, units=units, ax=left)
    pq.plots.noise(model, "fluid", at, units=units, ax=right)
    for ax in (left, right):
        ax.set_xscale("linear")  # the log axis would crowd the readings into its last decade
    save(figure, model, "Thermal response test", args)


if __name__ == "__main__":
    main()
