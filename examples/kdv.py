"""The Korteweg-de Vries equation on a periodic line: a cosine steepens and breaks into solitons."""

import sympy as sp
from common import maps, options, save, solve

import keras_pinn_uq as pq


def problem(dispersion=0.0025):
    x, t = sp.symbols("x t")
    u = sp.Function("u")(x, t)
    domain = pq.Box({x: pq.Axis(-1, 1, periodic=True), t: (0, 1)})
    return pq.Problem(
        domain,
        {
            "kdv": pq.Equation(u.diff(t) + u * u.diff(x) + dispersion * u.diff(x, 3), 0),
            "start": pq.Equation(u, sp.cos(sp.pi * x), on=domain.at(t, 0)),
        },
    )


def main(argv=None):
    args = options(__doc__, "kdv.png").parse_args(argv)
    model = solve(problem(), args)
    save(maps(model, "u"), model, "Korteweg-de Vries equation", args)


if __name__ == "__main__":
    main()
