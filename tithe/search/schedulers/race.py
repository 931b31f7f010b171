"""The finalists' race: all start, and at each check the worse half stops."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

CHECKS = (1 / 8, 1 / 4)  # shares of the epochs


@dataclass(frozen=True)
class Stage:
    """One finalist's training between two checks."""

    config_id: int
    start_epoch: int
    epochs: int


def stops(epochs: int, race: bool) -> list[int]:
    """The epochs at which a stage may end."""
    return sorted({epochs, *(math.ceil(share * epochs) for share in CHECKS if race)})


def open_stages(
    entrants: Sequence[int],
    exempt: Collection[int],
    ends: Sequence[int],
    losses: Mapping[tuple[int, int], float],
) -> list[Stage]:
    """The stages that are due, given the losses so far by configuration and epoch. A failure's is infinite.

    The exempt always run to the end.
    """
    stages = [Stage(each, 0, ends[-1]) for each in exempt]
    failed = {each for (each, _), loss in losses.items() if math.isinf(loss)}  # the next best moves up
    alive, start = [each for each in entrants if each not in exempt and each not in failed], 0
    for end in ends:
        end = end if len(alive) > 1 else ends[-1]
        if end == ends[-1] or any((each, end) not in losses for each in alive):
            stages = [Stage(each, start, end) for each in alive] + stages
            break
        ranked = sorted(alive, key=lambda each: losses[each, end])
        alive, start = ranked[: math.ceil(len(alive) / 2)], end
    return [stage for stage in stages if (stage.config_id, stage.epochs) not in losses]


def planned_stages(racing: int, exempt: int, ends: Sequence[int]) -> list[Stage]:
    """Every stage of a race in which nothing fails."""
    stages: list[Stage] = []
    told: dict[tuple[int, int], float] = {}
    while due := open_stages(range(racing), range(racing, racing + exempt), ends, told):
        stages += due
        told |= {(stage.config_id, stage.epochs): 0 for stage in due}
    return stages
