"""From a trained supernet to one architecture."""

from collections.abc import Callable, Iterator
from typing import Any, TypedDict

import numpy as np

from tithe.models.cell_spaces import INPUTS_PER_DARTS_NODE, NONE, Edge
from tithe.models.supernet import MixedNetwork, Option, Slot, Supernet
from tithe.workers.trainables.budget import Budget

Measure = Callable[[], float]  # of the supernet as it stands, on the same batches each time; more is better


class Decision(TypedDict):
    """One choice of the projection, with the scores behind it."""

    subject: str
    without: dict[str, float]  # the supernet's score with each candidate left out
    outcome: str


class Projection:
    """How far a supernet has been decided."""

    def __init__(self, model: MixedNetwork[Any, Any]) -> None:
        self.rounds_done = 0
        self.decisions: list[Decision] = []
        self._model = model

    @property
    def finished(self) -> bool:
        """Whether every decision has been made."""
        return not (self._model.undecided or crowded_nodes(self._model))

    def state_dict(self) -> dict[str, Any]:
        """Return the decisions, and the options that remain in each slot."""
        remaining = list(self._model.remaining.values())
        return {"rounds_done": self.rounds_done, "decisions": self.decisions, "remaining": remaining}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Restore what `state_dict` returned."""
        self.rounds_done, self.decisions = state["rounds_done"], state["decisions"]
        self._model.remaining = dict(zip(self._model.remaining, state["remaining"], strict=True))


def project_round(
    model: MixedNetwork[Any, Any], measure: Measure, rng: np.random.Generator, budget: Budget | None = None
) -> Iterator[Decision]:
    """Decide one of the user's choices; or, for each kind of cell, one edge or one node's inputs.

    Inputs come last, unless there is a budget: that can be shared out only among the edges that stay.
    """
    for kind in dict.fromkeys(map(_kind, model.remaining)):
        slots = [slot for slot in model.undecided if _kind(slot) == kind]
        nodes = [edges for edges in crowded_nodes(model) if _kind(edges[0]) == kind]
        if nodes and (budget or not slots):
            yield from _choose_inputs(model, nodes[rng.integers(len(nodes))], measure)
        else:
            yield _choose_option(model, slots[rng.integers(len(slots))], measure, budget)


def _kind(slot: Edge | str) -> str | None:
    return slot.cell if isinstance(slot, Edge) else None


def _choose_option(
    model: MixedNetwork[Any, Any], slot: Any, measure: Measure, budget: Budget | None
) -> Decision:
    """Keep the option that is missed most, or the one that makes the most of the budget."""

    def scores_of(slot: Any) -> dict[Any, float]:
        return {option: _measure_without(model, measure, slot, option) for option in model.remaining[slot]}

    scores = scores_of(slot)
    kept = min(scores, key=scores.__getitem__)
    if budget:  # what one slot takes, the others lack, so all are scored at the first decision
        budget.scores[slot] = scores
        for other, options in model.remaining.items():
            if len(options) > 1 and other not in budget.scores:
                budget.scores[other] = scores_of(other)
        kept = budget.plan()[slot]
    model.remaining[slot] = (kept,)
    without = {str(option): score for option, score in scores.items()}
    return Decision(subject=str(slot), without=without, outcome=f"keep {kept}")


def _choose_inputs(model: MixedNetwork[Edge, str], edges: list[Edge], measure: Measure) -> Iterator[Decision]:
    """Drop the edge that is missed least, again and again."""
    while len(edges) > INPUTS_PER_DARTS_NODE:
        scores = {edge: _measure_without(model, measure, edge, *model.remaining[edge]) for edge in edges}
        dropped = max(scores, key=scores.__getitem__)
        model.remaining[dropped] = ()
        edges.remove(dropped)
        without = {str(edge): score for edge, score in scores.items()}
        yield Decision(
            subject=f"{dropped.cell} node {dropped.target}", without=without, outcome=f"drop {dropped}"
        )


def _measure_without(model: MixedNetwork[Any, Any], measure: Measure, slot: Any, *options: Any) -> float:
    with model.without(slot, *options):
        return measure()


def crowded_nodes(model: MixedNetwork[Any, Any]) -> list[list[Edge]]:
    """Return the live inputs of each node that has more than a DARTS cell allows."""
    if not (isinstance(model, Supernet) and model.space.family == "darts"):
        return []
    nodes = (
        [edge for edge in edges if model.remaining[edge]] for edges in model.space.inputs_by_node().values()
    )
    return [edges for edges in nodes if len(edges) > INPUTS_PER_DARTS_NODE]


def projected(model: MixedNetwork[Slot, Option]) -> list[tuple[Slot, Option]]:
    """Return the options that the decisions have left."""
    return [(slot, options[0]) for slot, options in model.remaining.items() if options]


def largest_alpha(model: MixedNetwork[Any, Any]) -> list[tuple[Any, Any]]:
    """Choose as plain DARTS does: each slot's strongest option, and a DARTS node's two best edges."""
    strengths, nodes = model.strengths(), crowded_nodes(model)
    darts = isinstance(model, Supernet) and model.space.family == "darts"
    best = {
        slot: max(
            ((slot, each) for each in options if not (darts and each == NONE)), key=strengths.__getitem__
        )
        for slot, options in model.remaining.items()
    }
    for edges in nodes:
        for edge in sorted(edges, key=lambda edge: strengths[best[edge]])[:-INPUTS_PER_DARTS_NODE]:
            del best[edge]
    return list(best.values())
