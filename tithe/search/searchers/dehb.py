"""DEHB's differential evolution, from the dehb package, on brackets that Tithe schedules.

The package's own scheduler promotes failed trials, starves promotions when many jobs are asked for at once,
and cannot stop at a number of configurations.
"""

from collections.abc import Sequence

import numpy as np
from dehb.optimizers.de import AsyncDE

from tithe.records.trials import Trial
from tithe.search.ranking import search_loss
from tithe.search.schedulers.brackets import ladder
from tithe.search.searchers.base import Request, Searcher, Suggestion
from tithe.search.searchers.encoding import Point
from tithe.seeding import stream

FEWEST_LEVELS = 3  # a shorter ladder would leave populations too small to evolve
PARENTS = 3  # of a mutant
MUTATION_FACTOR = CROSSOVER_PROBABILITY = 0.5


class Dehb(Searcher):
    """Keeps a population for each rung's length, whose places that rung's trials contest in turn."""

    def suggest(self, trials: Sequence[Trial], request: Request) -> Suggestion:
        if not any(trial.succeeded and trial.bracket is not None for trial in trials):
            return self.at_random(request.rng)
        lengths, rungs, rng = ladder(self.search), request.bracket.rungs, request.rng
        contests = [
            [each for each in trials if each.epochs == epochs and each.bracket is not None]
            for epochs in lengths
        ]
        populations = [self._population(contests, level) for level in range(max(len(lengths), FEWEST_LEVELS))]
        level = lengths.index(rungs[request.level].epochs)
        members, _ = populations[level]
        target = members[len(contests[level]) % len(members)]
        # In a bracket's later rungs, the best of the rung below breed.
        breeders, losses = populations[level - 1 if request.level else level]
        parents = breeders[np.argsort(losses, kind="stable")[: rungs[request.level].size]]
        if len(parents) < PARENTS:
            everyone = np.concatenate([members for members, _ in populations])
            parents = np.concatenate(
                [parents, rng.choice(everyone, PARENTS + 1 - len(parents), replace=False)]
            )
        evolution = AsyncDE(
            dimensions=len(target),
            mutation_factor=MUTATION_FACTOR,
            crossover_prob=CROSSOVER_PROBABILITY,
            seed=rng,
        )
        child = evolution.crossover(target, evolution.mutation(target, alt_pop=parents))
        return Suggestion(self.encoding.decode(evolution.boundary_check(child)), "evolved")

    def _population(self, contests: list[list[Trial]], level: int) -> tuple[Point, Point]:
        """Its members and their losses. A place holds a random point until a trial wins it."""
        above = max(len(contests), FEWEST_LEVELS) - 1 - level
        size = (level + above + 1) // (above + 1) * self.search.eta**above  # of the largest such rung
        members = stream(self.plan.seed, "population", level).random((size, len(self.encoding.axes)))
        losses = np.full(size, np.inf)
        for turn, trial in enumerate(contests[level] if level < len(contests) else ()):
            if (loss := search_loss(trial, self.plan)) < losses[turn % size]:
                members[turn % size], losses[turn % size] = self.point(trial), loss
        return members, losses
