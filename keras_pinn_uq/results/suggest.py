"""Where to measure next."""

import numpy as np
import pandas as pd

from ..core.arrays import Name, Points
from ..posteriors import Laplace
from ..problem.points import index_of

TARGET_POINTS = 256


def suggest(
    laplace: Laplace, quantity: Name, term: str, candidates: Points, count: int, at: Points | None
) -> pd.DataFrame:
    """Greedily, the candidates whose readings would remove the most of a quantity's variance."""
    queries, problem, posterior = laplace.queries, laplace.queries.problem, laplace.approximation
    if term not in problem.terms or problem.terms[term].readings is None:
        raise ValueError(f"'{term}' is not an Observed term of the model.")
    offered = queries.parse(term, candidates)
    if not 1 <= count <= len(offered.points):
        raise ValueError(f"`count` must be from 1 to the {len(offered.points)} candidates.")
    if at is None:
        at = problem.domain.sample(TARGET_POINTS, np.random.default_rng(0))
    blocks = [
        queries.projected([q], posterior)[1] for q in queries.parse_all(quantity, at, True)[0]
    ]
    # Several quantities count alike, whatever their units.
    targets = np.vstack([block / (np.linalg.norm(block) + 1e-300) for block in blocks])
    targets = np.asarray(np.linalg.qr(targets, mode="r"))
    _, design, noise = map(np.array, queries.projected([offered], posterior))
    noise += np.asarray(queries.noise(offered.term, offered.points, posterior))
    chosen: list[int] = []
    for _ in range(count):
        totals = np.sum(design**2, 1) + noise
        gains = np.sum((design @ targets.T) ** 2, 1) / totals
        gains[chosen] = -1
        chosen.append(best := int(np.argmax(gains)))
        # Potter's square-root update of the covariance for that reading.
        row = design[best].copy()
        shrink = row / (totals[best] + np.sqrt(totals[best] * noise[best]))
        design -= np.outer(design @ row, shrink)
        targets = targets - np.outer(targets @ row, shrink)
    index = index_of(candidates)
    labels = chosen if index is None else index[chosen]
    return pd.DataFrame(offered.points[chosen], labels, list(problem.domain.names))
