"""Which derivatives travel together, and how they combine."""

import functools
import itertools
from collections import Counter
from collections.abc import Iterable

from sympy.utilities.iterables import multiset_partitions

type Channel = tuple[int, ...]


def closure(channels: Iterable[Channel]) -> tuple[Channel, ...]:
    """The channels with every lower derivative that they need, the value first."""
    needed: set[Channel] = {()}
    for channel in channels:
        for size in range(1, len(channel) + 1):
            needed.update(itertools.combinations(channel, size))
    return tuple(sorted(needed, key=lambda channel: (len(channel), channel)))


@functools.cache
def partitions(channel: Channel) -> Counter[tuple[Channel, ...]]:
    """The terms of Faà di Bruno's formula, with their multiplicities.

    d_channel f(z) = sum over partitions B of f^(|B|)(z) * product over b in B of d_b z.
    """
    return Counter(
        tuple(sorted(tuple(channel[position] for position in block) for block in partition))
        for partition in multiset_partitions(len(channel))
    )
