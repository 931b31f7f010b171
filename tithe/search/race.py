"""The finalists' race: all start, and at each check the worse half stops."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

CHECKS = (1 / 8, 1 / 4)  # shares of the epochs


@dataclass(frozen=True)
class Leg:
    config_id: int
    start_epoch: int
    epochs: int


def stops(epochs: int, race: bool) -> list[int]:
    return sorted({epochs, *(math.ceil(share * epochs) for share in CHECKS if race)})


def open_legs(
    entrants: Sequence[int],
    exempt: Collection[int],
    ends: Sequence[int],
    losses: Mapping[tuple[int, int], float],
) -> list[Leg]:
    """The legs that are due, given the losses so far by configuration and epoch. A failure's is infinite.

    The exempt always run to the end.
    """
    legs = [Leg(each, 0, ends[-1]) for each in exempt]
    failed = {each for (each, _), loss in losses.items() if math.isinf(loss)}  # the next best moves up
    alive, start = [each for each in entrants if each not in exempt and each not in failed], 0
    for end in ends:
        end = end if len(alive) > 1 else ends[-1]
        if end == ends[-1] or any((each, end) not in losses for each in alive):
            legs = [Leg(each, start, end) for each in alive] + legs
            break
        ranked = sorted(alive, key=lambda each: losses[each, end])
        alive, start = ranked[: math.ceil(len(alive) / 2)], end
    return [leg for leg in legs if (leg.config_id, leg.epochs) not in losses]


def planned_legs(racing: int, exempt: int, ends: Sequence[int]) -> list[Leg]:
    """Every leg of a race in which nothing fails."""
    legs: list[Leg] = []
    told: dict[tuple[int, int], float] = {}
    while due := open_legs(range(racing), range(racing, racing + exempt), ends, told):
        legs += due
        told |= {(leg.config_id, leg.epochs): 0 for leg in due}
    return legs
