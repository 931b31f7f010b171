"""How a cluster's CPUs and GPUs are shared out between studies."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from tithe.executors.cluster import Node
from tithe.spec.study import ResourcesSpec

ROUNDING = 1e-9


@dataclass(frozen=True)
class Demand:
    """What one study asks of the cluster."""

    cpus: int  # per trial
    gpus: float
    wanted: float  # trials at once; infinite for as many as fit
    running: bool = False

    @classmethod
    def of(cls, resources: ResourcesSpec, auto_gpus: float, running: bool = False) -> "Demand":
        gpus = auto_gpus if resources.gpus == "auto" else resources.gpus
        return cls(
            resources.cpus, gpus, math.inf if resources.parallel == "auto" else resources.parallel, running
        )

    def fits(self, node: Node) -> bool:
        whole_cards, part = divmod(node.gpus + ROUNDING, 1)  # a trial cannot straddle two cards
        return node.cpus + ROUNDING >= self.cpus and (whole_cards > 0 or part >= self.gpus)

    def placed_on(self, node: Node) -> Node:
        whole_cards, part = divmod(node.gpus + ROUNDING, 1)
        gpus = node.gpus - self.gpus if part >= self.gpus or self.gpus == 1 else whole_cards - self.gpus
        return replace(node, cpus=node.cpus - self.cpus, gpus=max(gpus, 0))


def allocate(nodes: Sequence[Node], demands: Sequence[Demand]) -> list[int]:
    """Slots for each demand: one each to the running, then to the queued, and the rest in turns.

    A study that cannot start holds back those behind it, or small studies could starve a large one for ever.
    """
    free, slots = sorted(nodes, key=lambda node: node.gpus), [0] * len(demands)  # GPU nodes fill last

    def grant(index: int) -> bool:
        demand = demands[index]
        place = next((place for place, node in enumerate(free) if demand.fits(node)), None)
        if place is None or slots[index] >= demand.wanted:
            return False
        free[place] = demand.placed_on(free[place])
        slots[index] += 1
        return True

    running = [index for index, demand in enumerate(demands) if demand.running]
    for index in sorted(running, key=lambda index: (demands[index].gpus, demands[index].cpus), reverse=True):
        grant(index)
    for index, demand in enumerate(demands):
        if not demand.running and not grant(index):
            break
    growing = [index for index, granted in enumerate(slots) if granted]
    while growing := [index for index in growing if grant(index)]:
        pass
    return slots
