"""Orders the rows of a table of losses, which has a column for each objective."""

import numpy as np
from numpy.typing import NDArray

Table = NDArray[np.float64]

SPREAD = 10  # of the front's points are put in order of what they add; the rest follow by the first column
REFERENCE = 1.2  # for hypervolumes, where the front spans 0 to 1


def pareto_ranks(losses: Table) -> NDArray[np.int64]:
    """Each row's front, from 0. Rows that are not finite come after all the others."""
    from moocore import pareto_rank  # a study with one objective does without it

    ranks, finite = np.full(len(losses), len(losses)), np.isfinite(losses).all(axis=1)
    if finite.any():
        ranks[finite] = pareto_rank(losses[finite])
    return ranks


def pareto_order(losses: Table) -> list[int]:
    """The rows by their fronts. Row 0 comes first, and then those that add most to the hypervolume."""
    from moocore import hypervolume

    ranks = pareto_ranks(losses)
    order, front = [0], np.flatnonzero(ranks == 0)
    if ranks[0] < len(losses):
        scaled = (losses - losses[front].min(axis=0)) / np.maximum(np.ptp(losses[front], axis=0), 1e-12)
        while len(order) < SPREAD and (left := [int(row) for row in front if row not in order]):
            order.append(max(left, key=lambda row: hypervolume(scaled[[*order, row]], ref=REFERENCE)))
    return list(dict.fromkeys([*order, *np.argsort(ranks, kind="stable").tolist()]))
