"""Ways to take exactly `budget` distinct rows of `count` candidates, refreshing the gains on the way."""

import math

import numpy as np

from tithe.data.dataset import Indices
from tithe.selectors.lookahead import Lookahead

STOCHASTIC_SAMPLE_FACTOR = math.log(100)  # within 0.01 of plain greedy's guarantee


def tournament(
    lookahead: Lookahead, count: int, budget: int, rounds: int, rng: np.random.Generator
) -> Indices:
    """Split the candidates into `budget` random groups (pairs, by default), and keep the best of each.

    A row only has to beat its group, so the subset stays as varied as the pool.
    """
    seats = np.full(math.ceil(count / budget) * budget, -1)
    seats[:count] = rng.permutation(count)
    taken = []
    for groups in np.array_split(seats.reshape(-1, budget).T, rounds):
        groups = np.where(groups < 0, groups[:, :1], groups)  # an empty seat repeats the group's first row
        gains = lookahead.gains(groups.ravel()).reshape(groups.shape)
        taken.append(groups[np.arange(len(groups)), gains.argmax(axis=1)])
        lookahead.take(taken[-1])
    return np.concatenate(taken)


def top_in_rounds(
    lookahead: Lookahead, count: int, budget: int, rounds: int, rng: np.random.Generator
) -> Indices:
    """Take each round's share of the budget from the top of all that remain."""
    remaining = rng.permutation(count)
    taken = []
    for share in map(len, np.array_split(np.arange(budget), rounds)):
        ranked = remaining[np.argpartition(-lookahead.gains(remaining), share - 1)]
        taken.append(ranked[:share].copy())
        remaining = ranked[share:]
        lookahead.take(taken[-1])
    return np.concatenate(taken)


def stochastic(
    lookahead: Lookahead, count: int, budget: int, rounds: int, rng: np.random.Generator
) -> Indices:
    """Take one row at a time: the best of a small random sample of those that remain."""
    sample_size = math.floor(count / budget * STOCHASTIC_SAMPLE_FACTOR)
    order = np.arange(count)  # taken rows are swapped to the front
    for taken in range(budget):
        sample = taken + rng.choice(count - taken, min(sample_size, count - taken), replace=False)
        best = sample[lookahead.gains(order[sample]).argmax()]
        order[[taken, best]] = order[[best, taken]]
        lookahead.take(order[taken : taken + 1])
    return order[:budget]


GREEDY = {"tournament": tournament, "rounds": top_in_rounds, "stochastic": stochastic}
