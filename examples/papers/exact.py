"""Exact solutions of the PINN-DER paper's two problems."""

import numpy as np
from scipy.special import roots_hermite


def burgers(x, t):
    """The Cole-Hopf integral by Gauss-Hermite quadrature, for a viscosity of 0.01 / pi."""
    nodes, weights = roots_hermite(100)
    origins = x[:, None] - np.sqrt(0.04 / np.pi * t[:, None]) * nodes
    kernel = weights * np.exp(-np.cos(np.pi * origins) / 0.02)
    return -np.average(np.sin(np.pi * origins), weights=kernel, axis=1)


def laplace(x, y):
    """The sum over odd n of 4 sin(n pi x) sinh(n pi y) / (n pi sinh(n pi)).

    Its slow part, with exp(n pi (y - 1)) for the ratio of sinhs, is summed in closed form, so
    there is no Gibbs overshoot. The two top corners take the sides' value, 0.
    """
    x = np.minimum(x, 1 - x)
    k = np.pi * np.arange(1, 14, 2)[:, None]
    rest = np.sinh(k * y) / np.sinh(k) - np.exp(k * (y - 1))
    slow = 2 / np.pi * np.arctan2(np.sin(np.pi * x), np.sinh(np.pi * (1 - y)))
    return slow + np.sum(4 / k * np.sin(k * x) * rest, axis=0)
