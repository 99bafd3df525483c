"""Reference solutions, from methods that share nothing with a PINN."""

from collections.abc import Callable

import numpy as np
from scipy.integrate import solve_ivp
from scipy.special import roots_hermite

type Solution = tuple[np.ndarray, np.ndarray]  # points (N, 2) and the values there (N,)


def grid(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Every pair of coordinates, with the second varying fastest."""
    return np.stack(np.meshgrid(first, second, indexing="ij"), axis=-1).reshape(-1, 2)


def burgers(viscosity: float) -> Solution:
    """Solve from u(x, 0) = -sin(pi x): the Cole-Hopf integral by Gauss-Hermite quadrature."""
    points = grid(np.linspace(-1, 1, 256), np.arange(100) / 100)
    nodes, weights = roots_hermite(100)
    origins = points[:, :1] - np.sqrt(4 * viscosity * points[:, 1:]) * nodes
    kernel = weights * np.exp(-np.cos(np.pi * origins) / (2 * np.pi * viscosity))
    return points, -np.average(np.sin(np.pi * origins), weights=kernel, axis=1)


def reaction_diffusion(
    diffusivity: float, rate: float, start: Callable[[np.ndarray], np.ndarray], modes: int
) -> Solution:
    """Solve u_t = diffusivity u_xx + rate (u - u^3), periodic on [-1, 1], by Fourier collocation.

    `modes` is a multiple of 256, the number of places at which the solution is returned.
    """
    x, times = np.linspace(-1, 1, modes, endpoint=False), np.linspace(0, 1, 101)
    decay = diffusivity * (np.pi * np.arange(modes // 2 + 1)) ** 2

    def slope(_: float, u: np.ndarray) -> np.ndarray:
        return rate * (u - u**3) - np.fft.irfft(decay * np.fft.rfft(u))

    accuracy = {"rtol": 1e-11, "atol": 1e-12, "max_step": 4 / decay[-1]}  # stable in every mode
    u = solve_ivp(slope, (0, 1), start(x), "DOP853", t_eval=times, **accuracy).y
    stride = modes // 256
    return grid(x[::stride], times), u[::stride].ravel()


def poisson() -> Solution:
    """A manufactured solution with two scales, zero on the edge of the unit square."""
    points = grid(np.linspace(0, 1, 160), np.linspace(0, 1, 160))
    x, y = np.pi * points.T
    return points, np.sin(x) * np.sin(y) + np.sin(2 * x) * np.sin(4 * y) / 2
