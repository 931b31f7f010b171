"""How a cluster's CPUs and GPUs are shared out between owners and their studies."""

import heapq
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from tithe.executors.cluster import Node
from tithe.records.users import ADMIN
from tithe.spec.study import ResourcesSpec

ROUNDING = 1e-9


@dataclass(frozen=True)
class Demand:
    """What one study asks of the cluster."""

    cpus: int  # of each worker
    gpus: float
    wanted: float  # trials at once; infinite for as many as fit
    running: bool = False
    owner: str = ADMIN
    workers: int = 1  # of each trial

    @classmethod
    def of(
        cls, resources: ResourcesSpec, auto_gpus: float, running: bool = False, owner: str = ADMIN
    ) -> "Demand":
        gpus = auto_gpus if resources.gpus == "auto" else resources.gpus
        wanted = math.inf if resources.parallel == "auto" else resources.parallel
        return cls(resources.cpus, gpus, wanted, running, owner, resources.workers)

    def fits(self, node: Node) -> bool:
        whole_cards, part = divmod(node.gpus + ROUNDING, 1)  # a trial cannot straddle two cards
        return node.cpus + ROUNDING >= self.cpus and (whole_cards > 0 or part >= self.gpus)

    def placed_on(self, node: Node) -> Node:
        whole_cards, part = divmod(node.gpus + ROUNDING, 1)
        gpus = node.gpus - self.gpus if part >= self.gpus or self.gpus == 1 else whole_cards - self.gpus
        return replace(node, cpus=node.cpus - self.cpus, gpus=max(gpus, 0))

    def placed_among(self, nodes: Sequence[Node]) -> list[Node] | None:
        """What is left of the nodes beside one more trial, if all its workers fit."""
        left = list(nodes)
        for _ in range(self.workers):
            place = next((place for place, node in enumerate(left) if self.fits(node)), None)
            if place is None:
                return None
            left[place] = self.placed_on(left[place])
        return left


def allocate(nodes: Sequence[Node], demands: Sequence[Demand]) -> list[int]:
    """Slots for each demand: one each to the running, and each further one to the owner who has least.

    That is by the larger of their shares of the CPUs and of the GPUs, and then by their order in `demands`.
    An owner's slots start their queued studies, and then go to their studies in turns.

    A study that cannot start holds back those behind it, or small studies could starve a large one for ever.
    """
    free, slots = sorted(nodes, key=lambda node: node.gpus), [0] * len(demands)  # GPU nodes fill last
    totals = {kind: sum(getattr(node, kind) for node in nodes) or 1 for kind in ("cpus", "gpus")}
    held: Counter[tuple[str, str]] = Counter()

    def share(owner: str) -> float:
        return max(held[owner, kind] / total for kind, total in totals.items())

    def grant(index: int) -> bool:
        demand = demands[index]
        if slots[index] >= demand.wanted or not (left := demand.placed_among(free)):
            return False
        free[:] = left
        slots[index] += 1
        held.update({(demand.owner, kind): demand.workers * getattr(demand, kind) for kind in totals})
        return True

    running = [index for index, demand in enumerate(demands) if demand.running]
    for index in sorted(running, key=lambda index: (demands[index].gpus, demands[index].cpus), reverse=True):
        grant(index)
    turns: dict[str, list[tuple[int, int]]] = {demand.owner: [] for demand in demands}
    for index, demand in enumerate(demands):
        if slots[index] or not demand.running:
            heapq.heappush(turns[demand.owner], (slots[index], index))
    blocked = False
    while owners := [owner for owner, turn in turns.items() if turn]:
        turn = turns[min(owners, key=share)]
        granted, index = heapq.heappop(turn)
        if (granted or not blocked) and grant(index):
            heapq.heappush(turn, (granted + 1, index))
        elif not granted:
            blocked = True
    return slots
