"""Spectral solutions of four examples, to tell our error from that of their published references.

Each takes `(N, 2)` points and a `size` that sets its accuracy, and returns the fields there.
"""

import numpy as np
from numpy.polynomial import Legendre
from scipy import fft, special
from scipy.integrate import solve_ivp


def four_holes(points, size=24):
    """Multipoles at the holes and at their mirror images, fitted to the edges' values."""
    centres = np.array([a + 1j * b for a in (-0.3, 0.3) for b in (-0.3, 0.3)])
    lines = (-0.7, -0.3, 0.3, 0.7)
    poles = np.array([a + 1j * b for a in lines for b in lines])

    def basis(z):
        ratios = 0.1 / (z[:, None] - poles)
        powers = np.hstack([ratios**k for k in range(1, size)])
        powers = np.hstack([powers, np.vander(z / 0.7, 2 * size)])
        return np.hstack([np.log(np.abs(ratios)), powers.real, powers.imag])

    side = np.linspace(-0.5, 0.5, 10 * size) + 0.5j
    rim = np.concatenate([side * 1j**turn for turn in range(4)])
    holes = (centres[:, None] + 0.1 * np.exp(2j * np.pi * side.real)).ravel()
    values = np.r_[np.ones(len(rim)), np.zeros(len(holes))]
    return {"u": basis(points @ [1, 1j]) @ np.linalg.lstsq(basis(np.r_[rim, holes]), values)[0]}


def cavity(points, size=52, viscosity=0.01, lid_speed=1):
    """Collocation of the stream function, in polynomials that vanish twice on the walls."""
    x = Legendre.identity(domain=(0, 1))
    clamped = [(x * (1 - x)) ** 2 * Legendre.basis(degree, (0, 1)) for degree in range(size)]
    lifted = [*clamped, x**2 * (x - 1)]  # the last has a slope of 1 at the lid

    def table(functions, at, order):
        return np.transpose([function.deriv(order)(at) for function in functions])

    nodes = special.roots_sh_jacobi(size, 5, 3)[0]
    tables = [[table(fs, nodes, order) for order in range(5)] for fs in (clamped, lifted)]

    def d(*orders):
        return sum(np.kron(tables[0][i], tables[1][j]) for i, j in orders)

    by_x, by_y = d((1, 0)), d((0, 1))
    curl_x, curl_y = d((3, 0), (1, 2)), d((2, 1), (0, 3))
    viscous = viscosity * d((4, 0), (2, 2), (2, 2), (0, 4))
    lid = np.linalg.solve(tables[0][0], 4 * nodes * (1 - nodes))
    weights, is_lid = np.zeros(size * (size + 1)), np.tile(np.arange(size + 1) == size, size)
    for speed in np.minimum(np.arange(1, 6 + 2 * lid_speed) / 2, lid_speed):  # Newton's method
        weights[is_lid] = speed * lid
        u, minus_v, a, b = (matrix @ weights for matrix in (by_y, by_x, curl_x, curl_y))
        slope = u[:, None] * curl_x + a[:, None] * by_y - viscous
        slope -= minus_v[:, None] * curl_y + b[:, None] * by_x
        residual = u * a - minus_v * b - viscous @ weights
        weights[~is_lid] -= np.linalg.solve(slope[:, ~is_lid], residual)

    def derivative(i, j):
        across = table(clamped, points[:, 0], i) @ weights.reshape(size, -1)
        return np.sum(across * table(lifted, points[:, 1], j), 1)

    # No such polynomial has the lid's slope at the corners, so on the lid itself it ripples.
    on_lid = 4 * lid_speed * points[:, 0] * (1 - points[:, 0])
    return {"u": np.where(points[:, 1] == 1, on_lid, derivative(0, 1)), "v": -derivative(1, 0)}


def allen_cahn(points, size=4096):
    def rates(u, k):
        return fft.rfft(5 * (u - u**3)) - 1e-4 * k**2 * fft.rfft(u)

    return _periodic(points, size, lambda x: x**2 * np.cos(np.pi * x), rates, 0)


def kdv(points, size=256):
    def rates(u, k):
        return -0.5j * k * fft.rfft(u**2)

    return _periodic(points, size, lambda x: np.cos(np.pi * x), rates, 0.0025)


def _periodic(points, size, start, rates, dispersion):
    """Fourier collocation on [-1, 1], with the dispersion in an integrating factor."""
    k = np.pi * np.arange(size // 2 + 1)
    turning = 1j * dispersion * k**3

    def slope(t, modes):
        turn = np.exp(turning * t)
        return rates(fft.irfft(turn * modes), k) / turn

    (x, column), (t, row) = (np.unique(c, return_inverse=True) for c in points.T)
    first = fft.rfft(start(np.linspace(-1, 1, size, endpoint=False)))
    found = solve_ivp(slope, (0, t[-1]), first, "DOP853", t, rtol=1e-9, atol=1e-9, max_step=1e-3).y
    found *= np.exp(np.outer(turning, t)) / size
    found[1:-1] *= 2
    return {"u": (np.exp(1j * np.outer(x + 1, k)) @ found).real[column, row]}
