"""DARTS-PT's jobs: repeated searches, then a short training of each architecture that they found."""

from tithe.hyperparameters import Config
from tithe.records.jobs import Job
from tithe.search.schedulers.base import Scheduler
from tithe.search.schedulers.brackets import Bracket, Rung
from tithe.search.trials import Trials
from tithe.spec.plan import Plan
from tithe.spec.search import ChoiceSearch, DartsPtSearch

PLAYOFF_RECIPE = {"lr": 0.1, "nesterov": True, "weight_decay": 5e-4}


class RepeatsAndPlayoff(Scheduler):
    """Holds a playoff if the searches disagree. An architecture enters it as soon as it has a rival."""

    def __init__(self, plan: Plan) -> None:
        super().__init__(plan)
        if isinstance(plan.search, ChoiceSearch):
            self._settings, self._recipe = plan.search.settings(), {}
        else:
            assert isinstance(plan.search, DartsPtSearch)
            self._settings, self._recipe = plan.search.sizes(), PLAYOFF_RECIPE
        self._searches = Rung(int(plan.search.epochs), int(plan.search.repeats))
        self._playoff_epochs = int(plan.search.playoff_epochs)

    def next_job(self, trials: Trials) -> Job | None:
        number, config_id = len(trials), trials.next_config_id
        if len(trials.group("search")) < self._searches.size:
            epochs = self._searches.epochs
            return Job(number, "search", config_id, self._settings, "supernet", epochs, epochs)
        entered = [trial.config["architecture"] for trial in trials.group("playoff")]
        if architecture := next((each for each in _entrants(trials) if each not in entered), None):
            config, epochs = (
                {"architecture": architecture} | self._settings | self._recipe,
                self._playoff_epochs,
            )
            return Job(number, "playoff", config_id, config, "supernet", epochs, epochs)
        return None

    def brackets(self, trials: Trials) -> list[Bracket]:
        searching = sum(trial.ended for trial in trials.group("search")) < self._searches.size
        entrants = self._searches.size if searching else len(_entrants(trials))
        playoff = [Rung(self._playoff_epochs, entrants)] if entrants > 1 else []
        return [Bracket((self._searches, *playoff), promotes=False)]


def _entrants(trials: Trials) -> list[str | Config]:
    found = {
        repr(each.architecture): each.architecture for each in trials.group("search") if each.architecture
    }
    return list(found.values()) if len(found) > 1 else []
