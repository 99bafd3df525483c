"""The Allen-Cahn equation on a periodic line: two phases separate, with thin fronts between."""

import sympy as sp
from common import maps, options, save, solve

import keras_pinn_uq as pq


def problem(diffusivity=1e-4):
    x, t = sp.symbols("x t")
    u = sp.Function("u")(x, t)
    domain = pq.Box({x: pq.Axis(-1, 1, periodic=True), t: (0, 1)})
    return pq.Problem(
        domain,
        {
            "allen_cahn": pq.Equation(u.diff(t), diffusivity * u.diff(x, 2) + 5 * u - 5 * u**3),
            "start": pq.Equation(u, x**2 * sp.cos(sp.pi * x), on=domain.at(t, 0)),
        },
    )


def main(argv=None):
    args = options(__doc__, "allen_cahn.png").parse_args(argv)
    model = solve(problem(), args)
    save(maps(model, "u"), model, "Allen-Cahn equation", args)


if __name__ == "__main__":
    main()
