"""Steady Navier-Stokes flow in a square cavity, driven by its lid.

Nothing fixes the level of the pressure, so the report names it as known only up to a constant.
"""

import sympy as sp
from common import maps, options, save, solve

import keras_pinn_uq as pq


def problem(viscosity=0.01, lid_speed=1):
    x, y = sp.symbols("x y")
    u, v, p = (sp.Function(name)(x, y) for name in "uvp")
    domain = pq.Box({x: (0, 1), y: (0, 1)})
    lid, walls = domain.at(y, 1), domain.at(x, 0) | domain.at(x, 1) | domain.at(y, 0)

    def transport(f):
        return u * f.diff(x) + v * f.diff(y) - viscosity * (f.diff(x, 2) + f.diff(y, 2))

    return pq.Problem(
        domain,
        {
            "momentum_x": pq.Equation(transport(u), -p.diff(x)),
            "momentum_y": pq.Equation(transport(v), -p.diff(y)),
            "mass": pq.Equation(u.diff(x) + v.diff(y), 0),
            "lid": pq.Equation(u, lid_speed * 4 * x * (1 - x), on=lid),
            "walls_u": pq.Equation(u, 0, on=walls),
            "walls_v": pq.Equation(v, 0, on=walls | lid),
        },
    )


def main(argv=None):
    args = options(__doc__, "cavity.png").parse_args(argv)
    model = solve(problem(), args)
    save(maps(model, "u", "v"), model, "Velocity in a lid-driven cavity", args)


if __name__ == "__main__":
    main()
