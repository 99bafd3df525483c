"""Laplace's equation on a square plate with four round holes: 1 on the rim, 0 on the holes."""

import sympy as sp
from common import maps, options, save, solve

import keras_pinn_uq as pq


def problem(radius=0.1):
    x, y = sp.symbols("x y")
    u = sp.Function("u")(x, y)
    plate = pq.Box({x: (-0.5, 0.5), y: (-0.5, 0.5)})
    a, b, c, d = (pq.Disc({x: i, y: j}, radius) for i in (-0.3, 0.3) for j in (-0.3, 0.3))
    domain = plate - a - b - c - d
    holes = domain.edge(a) | domain.edge(b) | domain.edge(c) | domain.edge(d)
    return pq.Problem(
        domain,
        {
            "laplace": pq.Equation(u.diff(x, 2) + u.diff(y, 2), 0),
            "rim": pq.Equation(u, 1, on=domain.edge(plate)),
            "holes": pq.Equation(u, 0, on=holes),
        },
    )


def main(argv=None):
    args = options(__doc__, "four_holes.png").parse_args(argv)
    model = solve(problem(), args)
    save(maps(model, "u"), model, "Laplace's equation with four holes", args)


if __name__ == "__main__":
    main()
