"""Keeps a supernet's architecture within a study's bounds on `parameters` and `latency`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tithe.hyperparameters import Config
from tithe.models.supernet import MixedNetwork
from tithe.workers.errors import RefusedError

ATTEMPTS = 5  # at an architecture that is within the bounds when it is measured

Options = dict[Any, Any]  # one for each slot
Regrets = Mapping[Any, Mapping[Any, float]]  # for each slot, a loss for each of its options
Metrics = dict[str, float]
Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Limits:
    """A study's bounds, and how it measures a finished network.

    Attributes:
        bounds: The least and the most of each metric; either may be infinite.
        measure: Takes the configuration of a search's result, and measures the network of its finalist.
        objection: Says which bounds some metrics break, if any.
    """

    bounds: Mapping[str, tuple[float, float]]
    measure: Callable[[Config], Metrics]
    objection: Callable[[Metrics], str | None]


class Budget:
    """Solves a knapsack problem over the slots, from each option's measured cost, and checks the answer."""

    def __init__(self, model: MixedNetwork[Any, Any], limits: Limits, settings: Config) -> None:
        self._model, self._limits, self._settings = model, limits, settings
        self._least, self._most = np.array(list(limits.bounds.values())).T
        self._measured: dict[str, Metrics] = {}
        self.scores: dict[Any, dict[Any, float]] = {}  # each slot's latest, with each option left out
        self._planned: Options = {}

    def plan(self) -> Options:
        """Return the best way, by `scores`, to decide what is left. The last plan stands if none is found."""
        regrets = {
            slot: {option: self.scores.get(slot, {}).get(option, 0) for option in options}
            for slot, options in self._model.remaining.items()
            if options
        }
        self._planned = self.best(regrets, self._planned)
        return self._planned

    def best(self, regrets: Regrets, otherwise: Options | None = None) -> Options:
        """Return the options with the least regret in all that are within the bounds.

        If none are found, return `otherwise`, or raise RefusedError without it.
        """
        columns = [(slot, option) for slot, options in regrets.items() for option in options]
        firsts = {slot: self._model.options[slot][0] for slot in regrets}
        costs = np.array([self._cost(firsts, *column) for column in columns]).T
        losses = np.array([regrets[slot][option] - min(regrets[slot].values()) for slot, option in columns])
        base = self._vector(firsts)
        least, most = self._least - base, self._most - base
        for _ in range(ATTEMPTS):
            if (taken := self._solve(columns, losses / (losses.max() or 1), (costs, least, most))) is None:
                break
            if not self._objection(options := self._options(regrets, columns, taken)):
                return options
            error = self._vector(options) - costs @ taken  # costs need not add up exactly
            least, most = np.maximum(least, self._least - error), np.minimum(most, self._most - error)
        if otherwise:
            return otherwise
        towards = np.where(np.isfinite(self._most), 1, -1) / np.maximum(base, 1e-9)
        nearest = self._options(regrets, columns, self._solve(columns, towards @ costs))
        if objection := self._objection(nearest):
            raise RefusedError(f"no architecture meets the constraints. In the nearest, {objection}")
        return nearest

    def metrics(self, options: Options) -> Metrics:
        """Measure the finished network that has these options."""
        architecture = self._model.architecture(options)
        if (key := repr(architecture)) not in self._measured:
            self._measured[key] = self._limits.measure(self._settings | {"architecture": architecture})
        return self._measured[key]

    def state_dict(self) -> dict[str, Any]:
        """Return the scores and the plan, with slots by their numbers."""
        numbers = {slot: number for number, slot in enumerate(self._model.options)}
        state = {"scores": self.scores, "planned": self._planned}
        return {name: {numbers[slot]: each for slot, each in own.items()} for name, own in state.items()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Restore what `state_dict` returned."""
        slots = list(self._model.options)
        self.scores, self._planned = (
            {slots[number]: each for number, each in state[name].items()} for name in ("scores", "planned")
        )

    def _objection(self, options: Options) -> str | None:
        return self._limits.objection(self.metrics(options))

    def _vector(self, options: Options) -> Floats:
        return np.array([self.metrics(options)[name] for name in self._limits.bounds])

    def _cost(self, firsts: Options, slot: Any, option: Any) -> Floats:
        """What an option adds to a network that has its slot, and first options elsewhere."""
        around = firsts | self._model.places(slot)[0]
        return self._vector(around | {slot: option}) - self._vector(around)

    def _solve(self, columns: list[tuple[Any, Any]], losses: Floats, *limits: Any) -> Floats | None:
        """A slot takes one option if an option that holds it is taken, and otherwise none."""
        from scipy.optimize import milp  # only a bounded search needs it

        rules = list(limits)
        for slot in dict.fromkeys(slot for slot, _ in columns):
            own = np.array([each == slot for each, _ in columns], float)
            if not all(places := self._model.places(slot)):
                rules.append((own, 1, 1))
                continue
            holders = np.array(
                [[each == [*place.items()][-1] for each in columns] for place in places], float
            )
            rules += [(own, 0, 1), (own - holders, 0, np.inf), (own - holders.max(axis=0), -np.inf, 0)]
        solved = milp(losses, integrality=1, bounds=(0, 1), constraints=rules)
        return np.asarray(solved.x.round()) if solved.success else None

    @staticmethod
    def _options(regrets: Regrets, columns: list[tuple[Any, Any]], taken: Any) -> Options:
        usual = {slot: next(iter(options)) for slot, options in regrets.items()}
        return usual | dict(columns[index] for index in np.flatnonzero(taken))
