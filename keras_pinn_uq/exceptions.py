"""Warnings and errors that callers may want to catch."""


class ConvergenceWarning(UserWarning):
    """`fit` gave up before it met its tolerance.

    Example:
        >>> import warnings
        >>> with warnings.catch_warnings(action="error", category=pq.ConvergenceWarning):
        ...     model.fit()  # doctest: +SKIP
    """


class ExtrapolationWarning(UserWarning):
    """A query has points outside the domain, where no equation was enforced.

    Example:
        >>> import warnings
        >>> with warnings.catch_warnings(action="error", category=pq.ExtrapolationWarning):
        ...     model.predict([2.0])  # doctest: +SKIP
    """


class NotFiniteError(FloatingPointError):
    """A term is NaN or infinite at some point."""
