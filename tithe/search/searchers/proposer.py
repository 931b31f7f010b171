"""The part in which the algorithms differ: where a new configuration comes from."""

from dataclasses import dataclass
from typing import Protocol

from ConfigSpace import ConfigurationSpace

from tithe.search.schedulers.brackets import Bracket
from tithe.search.searchers.encoding import Point
from tithe.spec.search import BracketSearch


@dataclass(frozen=True, eq=False)
class Proposal:
    point: Point
    origin: str  # random, model or evolved


class Proposer(Protocol):
    def propose(self, bracket: Bracket, level: int) -> Proposal:
        """A new point for that rung of the bracket."""

    def observe(self, proposal: Proposal, epochs: int, loss: float) -> None:
        """A result, where less is better. A failed trial's loss is infinite."""


class RandomProposer:
    def __init__(self, space: ConfigurationSpace, search: BracketSearch, seed: int) -> None:
        self._space = space

    def propose(self, bracket: Bracket, level: int) -> Proposal:
        return Proposal(dict(self._space.sample_configuration()) if len(self._space) else {}, "random")

    def observe(self, proposal: Proposal, epochs: int, loss: float) -> None:
        """Random search learns nothing."""
