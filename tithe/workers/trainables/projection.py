"""From a trained supernet to one architecture."""

from collections.abc import Callable, Iterator
from typing import Any, TypedDict

import numpy as np

from tithe.models.cell_spaces import INPUTS_PER_DARTS_NODE, NONE, Architecture, CellSpace, Edge
from tithe.models.choice_supernet import ChoiceSupernet
from tithe.models.supernet import MixedNetwork, Option, Slot, Supernet

Measure = Callable[[], float]  # of the supernet as it stands, on the same batches each time; more is better


class Decision(TypedDict):
    """One choice of the projection, with the scores behind it."""

    subject: str
    without: dict[str, float]  # the supernet's score with each candidate left out
    outcome: str


class Projection:
    """How far a supernet has been decided."""

    def __init__(self, model: Supernet | ChoiceSupernet) -> None:
        self.rounds_done = 0
        self.decisions: list[Decision] = []
        self._model: MixedNetwork[Any, Any] = model

    @property
    def finished(self) -> bool:
        """Whether every decision has been made."""
        model = self._model
        return (
            self.rounds_done == rounds_of(model.space) if isinstance(model, Supernet) else not model.undecided
        )

    def state_dict(self) -> dict[str, Any]:
        """Return the decisions, and the options that remain in each slot."""
        remaining = list(self._model.remaining.values())
        return {"rounds_done": self.rounds_done, "decisions": self.decisions, "remaining": remaining}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Restore what `state_dict` returned."""
        self.rounds_done, self.decisions = state["rounds_done"], state["decisions"]
        self._model.remaining = dict(zip(self._model.remaining, state["remaining"], strict=True))


def rounds_of(space: CellSpace) -> int:
    """Count the rounds: each decides one edge of each kind of cell or, after those, one node's inputs."""
    edges = sum(edge.cell == "normal" for edge in space.operations)
    return edges + len(_crowded_nodes(space, dict(space.operations), "normal"))


def project_round(
    model: Supernet | ChoiceSupernet, measure: Measure, rng: np.random.Generator
) -> Iterator[Decision]:
    """Make one round of decisions: one of the user's choices, or one for each kind of cell."""
    if isinstance(model, ChoiceSupernet):
        yield _choose_option(model, model.undecided[rng.integers(len(model.undecided))], measure)
        return
    for cell in dict.fromkeys(edge.cell for edge in model.remaining):
        if edges := [edge for edge in model.undecided if edge.cell == cell]:
            yield _choose_option(model, edges[rng.integers(len(edges))], measure)
        else:
            nodes = _crowded_nodes(model.space, model.remaining, cell)
            yield from _choose_inputs(model, nodes[rng.integers(len(nodes))], measure)


def _choose_option(model: MixedNetwork[Slot, Option], slot: Slot, measure: Measure) -> Decision:
    """Keep the option that is missed most."""
    scores = {option: _measure_without(model, slot, option, measure) for option in model.remaining[slot]}
    kept = min(scores, key=scores.__getitem__)
    model.remaining[slot] = (kept,)
    without = {str(option): score for option, score in scores.items()}
    return Decision(subject=str(slot), without=without, outcome=f"keep {kept}")


def _choose_inputs(model: Supernet, edges: list[Edge], measure: Measure) -> Iterator[Decision]:
    """Drop the edge that is missed least, again and again."""
    while len(edges) > INPUTS_PER_DARTS_NODE:
        scores = {edge: _measure_without(model, edge, model.remaining[edge][0], measure) for edge in edges}
        dropped = max(scores, key=scores.__getitem__)
        model.remaining[dropped] = ()
        edges.remove(dropped)
        without = {str(edge): score for edge, score in scores.items()}
        yield Decision(
            subject=f"{dropped.cell} node {dropped.target}", without=without, outcome=f"drop {dropped}"
        )


def _measure_without(
    model: MixedNetwork[Slot, Option], slot: Slot, option: Option, measure: Measure
) -> float:
    with model.without(slot, option):
        return measure()


def _crowded_nodes(space: CellSpace, remaining: dict[Edge, tuple[str, ...]], cell: str) -> list[list[Edge]]:
    """The live inputs of each node that has more than a DARTS cell allows."""
    nodes = ([edge for edge in edges if remaining[edge]] for edges in space.inputs_by_node().values())
    crowded = [edges for edges in nodes if len(edges) > INPUTS_PER_DARTS_NODE and edges[0].cell == cell]
    return crowded if space.family == "darts" else []


def projected(model: Supernet) -> Architecture:
    """Return the architecture that the decisions have left."""
    return [(edge, names[0]) for edge, names in model.remaining.items() if names]


def largest_alpha(model: Supernet) -> Architecture:
    """Choose as plain DARTS does: each edge's strongest operation, and a DARTS node's two best edges."""
    strengths, darts = model.strengths(), model.space.family == "darts"
    architecture = []
    for edges in model.space.inputs_by_node().values():
        options = (
            [(edge, name) for name in model.remaining[edge] if not (darts and name == NONE)] for edge in edges
        )
        best = [max(branches, key=strengths.__getitem__) for branches in options]
        architecture += sorted(best, key=strengths.__getitem__)[-INPUTS_PER_DARTS_NODE:] if darts else best
    return architecture
