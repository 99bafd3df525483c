"""How far an estimated noise law is from the true one."""

import numpy as np
from numpy.typing import ArrayLike

from ..core.arrays import Array
from .errors import paired

_NODES = np.linspace(-9, 9, 721)
_WEIGHTS = np.exp(-(_NODES**2) / 2) / np.exp(-(_NODES**2) / 2).sum()
_BLOCK = 1024  # points at a time, to bound the memory


def jensen_shannon(
    truth: ArrayLike, prediction: ArrayLike, means: tuple[ArrayLike, ArrayLike] | None = None
) -> float:
    """The divergence between two normal laws at each point.

    JS = (KL(p, m) + KL(q, m)) / 2, with m = (p + q) / 2 (Lin, 1991).

    Args:
        truth, prediction: standard deviations.
        means: the pair of means; by default the laws share theirs.

    Returns:
        The mean over the points, from 0 to log 2 nats.

    Example:
        >>> round(pq.metrics.jensen_shannon([1.0], [2.0]), 2)
        0.09
    """
    scales = paired(truth, prediction)
    if any((scale <= 0).any() for scale in scales):
        raise ValueError("The Jensen-Shannon divergence needs positive standard deviations.")
    gap = np.zeros_like(scales[0])
    if means is not None:
        gap = paired(scales[0], np.subtract(*paired(*means)))[1]
    narrow, wide = np.minimum(*scales), np.maximum(*scales)
    columns = np.stack([narrow / wide, gap / wide]).reshape(2, -1, 1)
    blocks = np.split(columns, range(_BLOCK, gap.size, _BLOCK), axis=1)
    return float(np.concatenate([_divergence(*block) for block in blocks]).mean())


def _divergence(scale: Array, mean: Array) -> Array:
    """Between p = Normal(mean, scale <= 1) and q = Normal(0, 1).

    With r = q / p, JS = log 2 - E_p[log(1 + r) + r log(1 + 1 / r)] / 2. Nodes under q would step
    over a narrow p, so all are taken under p, where the trapezoid rule converges geometrically.
    """
    log_ratio = np.log(scale) + (_NODES**2 - (mean + scale * _NODES) ** 2) / 2
    with np.errstate(invalid="ignore"):  # a NaN passes through
        shared = np.logaddexp(0, log_ratio) + np.exp(log_ratio) * np.logaddexp(0, -log_ratio)
    return np.maximum(np.log(2) - shared @ _WEIGHTS / 2, 0)
