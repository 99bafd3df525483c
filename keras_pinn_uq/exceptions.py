"""Warnings and errors that callers may want to catch."""


class ConvergenceWarning(UserWarning):
    """`fit` gave up before it met its tolerance."""


class ExtrapolationWarning(UserWarning):
    """A query has points outside the domain, where no equation was enforced."""


class NotFiniteError(FloatingPointError):
    """A term is NaN or infinite at some point."""
