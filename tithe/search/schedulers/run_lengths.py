"""How long the runs of `search.algorithm: auto` are, in epochs and in the rows of each."""

import math

import numpy as np

from tithe.hyperparameters import TRAINING
from tithe.records.measurements import as_epochs
from tithe.records.trials import Trial
from tithe.search.schedulers.brackets import Rung
from tithe.search.searchers.encoding import Encoding
from tithe.selectors.baselines import Random
from tithe.spec.plan import Plan
from tithe.spec.search import ConfigSearch

FEWEST_STEPS = 100, 200  # by level; a run with fewer says little of a full training
FULL_FROM = 0.6  # a run that would be this share of a training may as well be all of it


class RunLengths:
    """Level 1 is `max_epochs` on the study's subset, and level 0 is `eta` times shorter.

    Without subsets they are as long as they would be on a tenth. On little data they are longer.
    """

    def __init__(self, plan: Plan) -> None:
        assert isinstance(plan.search, ConfigSearch)
        self._plan, self._search = plan, plan.search
        # What such a loop asks of its trial shows only in its first result.
        self._needs_a_result = bool(plan.train or plan.lightning == "datamodule")
        encoding = Encoding(plan.search)
        size = encoding.decode(np.full(len(encoding.axes), 0.5)).get("batch_size")
        self._batch_size = size if isinstance(size, int) and size > 0 else TRAINING["batch_size"].default

    def rung(self, level: int, first: Trial | None) -> Rung:
        """An empty rung of this level, given the study's first result."""
        search, fraction = self._search, self._plan.subset.fraction
        if first and first.is_unshortened:
            return Rung(search.max_epochs, 0)
        unsure = self._needs_a_result and not first
        usual = min(fraction, Random.fraction) if unsure or fraction == 1 else fraction
        share = max(usual / search.eta ** (1 - level), FEWEST_STEPS[level] / self._full_steps(first))
        work, least = search.max_epochs * (share if share < FULL_FROM else 1), search.min_epochs or 0
        if unsure or (fraction == 1 and (self._plan.train or self._plan.lightning)):
            # Such a loop trains whole epochs, and may ask for no subset.
            epochs = max(math.ceil(round(work, 6)), least)
            fraction = work / epochs
        elif fraction == 1:
            epochs = max(round(work, 2), least, 0.01)
        else:
            epochs = max(round(work / fraction), least, 1)
        if epochs > search.max_epochs:
            epochs, fraction = search.max_epochs, max(round(work / search.max_epochs, 4), fraction)
        return Rung(as_epochs(epochs), 0, None if self._plan.subset.selector == "full" else fraction)

    def _full_steps(self, first: Trial | None) -> float:
        """About how many steps a full training takes; infinitely many while that is unknown."""
        rows: float | None = None if self._needs_a_result else self._plan.training_rows
        if not rows and first and (sampled := first.measurements[-1]).rows and sampled.epochs:
            rows = sampled.rows / sampled.epochs / (first.fraction or 1)
        assert isinstance(self._batch_size, int)
        return self._search.max_epochs * math.ceil(rows / self._batch_size) if rows else math.inf
