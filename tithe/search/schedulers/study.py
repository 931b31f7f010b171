"""A whole study's scheduler: the search's trials, then the finalists'. It is rebuilt from their history."""

import math
from collections.abc import Sequence
from typing import Any

from tithe.errors import TitheError
from tithe.records.studies import Event, Trial
from tithe.search.base import Suggestion
from tithe.search.ranking import as_best, contenders, objective_loss
from tithe.search.registry import start_search
from tithe.search.schedulers.brackets import Bracket, needs_no_search
from tithe.search.schedulers.race import Stage, open_stages, stops
from tithe.spec import StudySpec
from tithe.spec.search import budget_key

MAX_STAND_INS = 2  # for finalists that fail, as a rate that suits a subset may on all the data

Entrant = dict[str, Any]  # a finalist's config_id, origin and config


class StudyScheduler:
    def __init__(
        self, spec: StudySpec, events: Sequence[Event], extensions: Sequence[dict[str, int]], attempt: int
    ) -> None:
        self.trials: list[Trial] = []
        self._spec = spec
        self._attempt = attempt
        self._suggestions: dict[int, Suggestion] = {}
        key = budget_key(spec.search)
        at_first = getattr(spec.search, key) - sum(extension["trials"] for extension in extensions)
        self._search = start_search(spec.search.model_copy(update={key: at_first}), spec.seed)
        self._unsearched = needs_no_search(spec) and all(trial.phase == "final" for _, trial in events)
        for position in range(len(events) + 1):
            for extension in extensions:
                if extension["at"] == position:
                    self._search.extend(extension["trials"])
            if position < len(events):
                self._replay(*events[position])

    @property
    def brackets(self) -> list[Bracket]:
        return [] if self._unsearched else self._search.brackets

    @property
    def searched(self) -> bool:
        return self._unsearched or self._search.finished

    @property
    def complete(self) -> bool:
        return self.searched and not self.due_stages()

    def ask(self) -> Trial | None:
        fields: dict[str, Any]
        if not self._unsearched and (suggestion := self._search.ask()):
            self._suggestions[len(self.trials)] = suggestion
            fields = vars(suggestion)
        elif self.searched:
            begun = {(trial.config_id, trial.epochs) for trial in self.trials if trial.phase == "final"}
            stage = next(
                (stage for stage in self.due_stages() if (stage.config_id, stage.epochs) not in begun), None
            )
            if stage is None:
                return None
            fields = self._entrants()[stage.config_id] | vars(stage) | {"phase": "final"}
        else:
            return None
        self.trials.append(
            Trial.model_validate(fields | {"number": len(self.trials), "attempt": self._attempt})
        )
        return self.trials[-1]

    def tell(self, trial: Trial) -> None:
        self.trials[trial.number] = trial
        if trial.phase != "final":
            loss = objective_loss(trial, self._spec)
            self._search.tell(self._suggestions.pop(trial.number), loss, trial.architecture)

    def settle(self, spec: StudySpec) -> None:
        """Take the same spec, now that its number of finalists is known."""
        self._spec = spec

    def promotable(self) -> set[int]:
        return self._search.promotable()

    def due_stages(self) -> list[Stage]:
        """The finalists' trainings that are running or could start."""
        if not self.searched or not self._spec.final.top:
            return []
        ended = (trial for trial in self.trials if trial.phase == "final" and trial.state != "running")
        losses = {
            (trial.config_id, trial.epochs): math.inf
            if (loss := objective_loss(trial, self._spec)) is None
            else loss
            for trial in ended
        }
        entrants = self._entrants()
        starts = [config_id for config_id, entrant in entrants.items() if entrant["origin"] == "start"]
        return open_stages(
            list(entrants), starts, stops(self._spec.final.total_epochs, self._spec.final.race), losses
        )

    def _entrants(self) -> dict[int, Entrant]:
        """The best few that the search found, and the user's starting configurations."""
        if self._unsearched:
            only = start_search(self._spec.search, self._spec.seed)
            found = [(each.config_id, each.origin, each.config) for each in iter(only.ask, None)]
        else:
            ranked = contenders(self.trials, self._spec)
            failures = sum(trial.phase == "final" and trial.state == "failed" for trial in self.trials)
            places = self._spec.final.places + min(failures, MAX_STAND_INS)
            best = [trial for trial in ranked if trial.origin != "start"][:places]
            chosen = best + [trial for trial in ranked if trial.origin == "start"]
            found = [(trial.config_id, trial.origin, as_best(trial).config) for trial in chosen]
        return {
            config_id: {"origin": origin, "config": config | self._spec.final.config}
            for config_id, origin, config in found
        }

    def _replay(self, kind: str, trial: Trial) -> None:
        if kind == "tell":
            self.tell(trial)
            return
        self.trials.append(trial)
        if trial.phase != "final":
            suggestion = self._search.ask()
            if suggestion is None or (suggestion.config, suggestion.epochs) != (trial.config, trial.epochs):
                raise TitheError(
                    f"the study cannot be resumed: the search no longer proposes trial {trial.number}. "
                    "Resume it with the library versions that it began with"
                )
            self._suggestions[trial.number] = suggestion
