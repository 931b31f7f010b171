"""How a cluster's CPUs and GPUs are shared out between studies."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from tithe.service.cluster import Node
from tithe.spec.study import ResourcesSpec

ROUNDING = 1e-9


@dataclass(frozen=True)
class Demand:
    cpus: int  # per trial
    gpus: float
    wanted: float  # trials at once; infinite for as many as fit
    held: int

    @classmethod
    def of(cls, resources: ResourcesSpec, nodes: Sequence[Node], held: int) -> "Demand":
        gpus = float(any(node.gpus for node in nodes)) if resources.gpus == "auto" else resources.gpus
        return cls(
            resources.cpus, gpus, math.inf if resources.parallel == "auto" else resources.parallel, held
        )

    def fits(self, node: Node) -> int:
        by_cpu = math.floor(node.cpus / self.cpus + ROUNDING)
        if not self.gpus:
            return by_cpu
        whole_cards, part = divmod(node.gpus + ROUNDING, 1)  # a trial cannot straddle two cards
        return min(
            by_cpu, int(whole_cards) * math.floor(1 / self.gpus + ROUNDING) + math.floor(part / self.gpus)
        )


def allocate(nodes: Sequence[Node], demands: Sequence[Demand]) -> list[int]:
    """Slots for each demand. None loses what it holds, and the rest goes first come, first served.

    A study that cannot start holds back those behind it, or small studies could starve a large one for ever.
    """
    free = list(nodes)

    def take(demand: Demand, slots: float) -> int:
        taken = 0
        for index, node in enumerate(free):
            here = int(min(slots - taken, demand.fits(node)))
            free[index] = Node(node.cpus - here * demand.cpus, max(0, node.gpus - here * demand.gpus))
            taken += here
        return taken

    for demand in sorted(demands, key=lambda demand: (demand.gpus, demand.cpus), reverse=True):
        take(demand, demand.held)
    slots = [demand.held for demand in demands]
    for index, demand in enumerate(demands):
        slots[index] += take(demand, demand.wanted - demand.held)
        if not slots[index]:
            break
    return slots
