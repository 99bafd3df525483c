"""From what the user wrote to a likelihood."""

from .base import Likelihood, tfd
from .custom import Custom
from .gaussian import Gaussian


def likelihood_of(given: object) -> Likelihood:
    """What a term's `likelihood` stands for.

    Args:
        given: a `Likelihood`, a TFP distribution of the noise, or None.

    Returns:
        `given` itself, `Custom(given)` or `Gaussian()`, in that order.

    Example:
        >>> type(pq.likelihoods.likelihood_of(None)).__name__
        'Gaussian'
    """
    if isinstance(given, tfd.Distribution):
        return Custom(given)
    if given is not None and not isinstance(given, Likelihood):
        raise TypeError(
            "expected a likelihood such as likelihoods.Gaussian(), or a TFP distribution of the "
            f"noise. Received: {given!r}"
        )
    return given or Gaussian()
