"""Successive halving over planned brackets, behind ask and tell.

The same asks and tells in the same order rebuild the same state, so a journal is all that resuming needs.
"""

import math
import pkgutil
from collections import deque
from dataclasses import dataclass, field

from tithe.hyperparameters import Config
from tithe.search.base import Suggestion
from tithe.search.schedulers.brackets import Bracket, plan
from tithe.search.searchers.cell_encoding import cell_config, cell_parameters
from tithe.search.searchers.encoding import config_space, decode
from tithe.search.searchers.proposer import Proposal, Proposer, RandomProposer
from tithe.seeding import derive_seed
from tithe.spec.search import CellSearch, ConfigSearch

# By name, because each library takes seconds to import.
PROPOSERS = {
    "bohb": "tithe.search.searchers.bohb:BohbProposer",
    "dehb": "tithe.search.searchers.dehb:DehbProposer",
    "evolution": "tithe.search.searchers.evolution:EvolutionProposer",
    "hyperband": "tithe.search.searchers.proposer:RandomProposer",
}
PROPOSER_ATTEMPTS = 10
RANDOM_ATTEMPTS = 1000


@dataclass
class _Progress:
    bracket: Bracket
    level: int = 0
    unasked: deque[int | None] = field(default_factory=deque)  # promoted configurations; None is a new one
    running: int = 0
    results: list[tuple[float, int]] = field(default_factory=list)


class Hyperband:
    def __init__(self, search: ConfigSearch | CellSearch, seed: int) -> None:
        self.brackets: list[Bracket] = []
        self._search = search
        self._space = search.space if isinstance(search, ConfigSearch) else cell_parameters(search)
        self._random = RandomProposer(config_space(self._space, derive_seed(seed, "spare")), search, seed)
        encoded = config_space(self._space, derive_seed(seed, "space"))
        build = pkgutil.resolve_name(PROPOSERS[search.algorithm]) if len(encoded) else RandomProposer
        self._proposer: Proposer = build(encoded, search, derive_seed(seed, "proposer"))
        self._open: dict[int, _Progress] = {}
        self._proposals: list[Proposal] = []
        self._stand_ins: set[int] = set()
        self._seen: set[str] = set()
        self.extend(search.trials)

    def extend(self, trials: int) -> None:
        tried = sum(bracket.configurations for bracket in self.brackets)
        for bracket in plan(self._search.model_copy(update={"trials": trials}), tried):
            self._open[len(self.brackets)] = _Progress(bracket, unasked=deque([None] * bracket.rungs[0].size))
            self.brackets.append(bracket)

    def promotable(self) -> set[int]:
        waiting: set[int] = set()
        for progress in self._open.values():
            if progress.bracket.promotes and progress.level + 1 < len(progress.bracket.rungs):
                size = progress.bracket.rungs[progress.level + 1].size
                waiting.update(config_id for _, config_id in sorted(progress.results)[:size])
            if progress.level:
                waiting.update(config_id for config_id in progress.unasked if config_id is not None)
        return waiting

    @property
    def finished(self) -> bool:
        return not self._open

    def ask(self) -> Suggestion | None:
        """The earliest bracket's next trial. None, with no change of state, while all wait for results."""
        number = next((number for number, progress in self._open.items() if progress.unasked), None)
        if number is None:
            return None
        progress = self._open[number]
        bracket, level = progress.bracket, progress.level
        promoted = progress.unasked.popleft()
        config_id = self._propose(bracket, level) if promoted is None else promoted
        progress.running += 1
        return Suggestion(
            phase="search",
            config_id=config_id,
            config=self._config(self._proposals[config_id]),
            origin=self._proposals[config_id].origin,
            bracket=number,
            start_epoch=0 if promoted is None else bracket.rungs[level - 1].epochs,
            epochs=bracket.rungs[level].epochs,
        )

    def tell(self, suggestion: Suggestion, loss: float | None, architecture: str | None = None) -> None:
        """Less is better. A trial without a finite loss has failed, and is never promoted."""
        if loss is None or not math.isfinite(loss):
            loss = math.inf
        if suggestion.config_id not in self._stand_ins:
            self._proposer.observe(self._proposals[suggestion.config_id], suggestion.epochs, loss)
        assert suggestion.bracket is not None
        progress = self._open[suggestion.bracket]
        progress.running -= 1
        if loss < math.inf:
            progress.results.append((loss, suggestion.config_id))
        if not progress.running and not progress.unasked:
            self._close_rung(suggestion.bracket)

    def _config(self, proposal: Proposal) -> Config:
        values = decode(self._space, proposal.point)
        return values if isinstance(self._search, ConfigSearch) else cell_config(self._search, values)

    def _close_rung(self, number: int) -> None:
        progress = self._open[number]
        progress.level += 1
        if progress.level < len(progress.bracket.rungs):
            size = progress.bracket.rungs[progress.level].size
            best = [config_id for _, config_id in sorted(progress.results)[:size]]
            progress.unasked.extend(best if progress.bracket.promotes else [None] * size)
            progress.results = []
        if not progress.unasked:
            del self._open[number]

    def _propose(self, bracket: Bracket, level: int) -> int:
        """A configuration not tried before. If the proposer only repeats itself, a random one stands in."""
        for attempt in range(PROPOSER_ATTEMPTS + RANDOM_ATTEMPTS):
            proposer = self._proposer if attempt < PROPOSER_ATTEMPTS else self._random
            proposal = proposer.propose(bracket, level)
            if (key := repr(self._config(proposal))) not in self._seen:
                break
        self._seen.add(key)
        if proposer is self._random:
            self._stand_ins.add(len(self._proposals))
        self._proposals.append(proposal)
        return len(self._proposals) - 1
