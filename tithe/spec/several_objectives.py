"""Reads `objective: [accuracy, latency]` and `constraints` from the raw document.

A validated spec's `objective` is always one name: the score that trainings report and are tested by.
The whole list is its `objectives`.
"""

from collections.abc import Iterator
from typing import Any

from tithe.spec.fields import as_text, lower_case
from tithe.spec.objectives import FOOTPRINT, OBJECTIVES, spelled, usual_direction
from tithe.spec.problems import Problem, SpecError, suggestion
from tithe.spec.search import search_form

MAX_OBJECTIVES = 4
FRONT_TRIALS, FRONT_FINALISTS = 40, 4


def with_one_score(document: dict[Any, Any]) -> dict[Any, Any]:
    """Split a list of objectives into the score and `objectives`, and spell all metrics' names alike."""
    names, given = _Names(document), document.get("constraints") or {}
    if not isinstance(given, dict):
        raise SpecError([Problem.at(["constraints"], "must be a mapping, such as {parameters: {max: 1e6}}")])
    constraints = names.keyed("constraints", list(given.items()))
    bounded = {name: _bounded_direction(each) for name, each in constraints.items() if name not in FOOTPRINT}
    listed = names.keyed("objective", _listed(document, names, bool(bounded)))
    changes: dict[str, Any] = {"constraints": constraints}
    if objectives := {name: names.direction(name, direction) for name, direction in listed.items()}:
        changes |= _score(names, objectives, bounded)
        changes |= _front_defaults(document) if changes["objectives"] else {}
    score = names.spelling(changes.get("objective", document.get("objective")))
    problems = [
        *names.problems("objective", objectives, score),
        *names.problems("constraints", constraints, score),
    ]
    if problems := problems + list(_share_problems(constraints, names)):
        raise SpecError(problems)
    return document | changes


class _Names:
    """What a document's metrics may be called, which depends on whose code measures them."""

    def __init__(self, document: dict[Any, Any]) -> None:
        self.own_loop = document.get("train") is not None
        self.any_name = self.own_loop or ":" in str(document.get("model"))

    def spelling(self, name: Any) -> Any:
        known = not self.own_loop and isinstance(name, str) and spelled(name) in (*OBJECTIVES, *FOOTPRINT)
        return spelled(name) if known else as_text(name)

    def keyed(self, key: str, pairs: list[tuple[Any, Any]]) -> dict[Any, Any]:
        if len(found := {self.spelling(name): each for name, each in pairs}) < len(pairs):
            raise SpecError([Problem.at([key], "names a metric twice")])
        return found

    def is_built_in(self, name: str) -> bool:
        return not self.own_loop and name in OBJECTIVES

    def direction(self, name: str, given: Any) -> str:
        known = OBJECTIVES[name].direction if self.is_built_in(name) else None
        if known and given and lower_case(given) != known:
            raise SpecError([Problem.at(["direction"], f"must be {known} for {name}")])
        if name == "auto":
            raise SpecError([Problem.at(["objective"], "a list must name its score, and cannot have auto")])
        direction = lower_case(given) or known or ("min" if name in FOOTPRINT else usual_direction(name))
        if direction not in ("max", "min"):
            if not self.any_name and ":" not in name:
                raise SpecError(list(self.problems("objective", [name], None)))
            message = f"must list max or min for each objective, to say which way {name} is better"
            raise SpecError([Problem.at(["direction"], message)])
        return str(direction)

    def problems(self, key: str, names: Any, score: Any) -> Iterator[Problem]:
        for name in names:
            if name == score or name in FOOTPRINT or self.is_built_in(name) or not isinstance(name, str):
                continue
            if ":" in name and not self.own_loop:
                yield Problem.at([key], f"{name} is a function, and only one objective may be that")
            elif not self.any_name:
                advice = suggestion(spelled(name), [*OBJECTIVES, *FOOTPRINT])
                yield Problem.at([key], f"{name} is no metric of this study; {advice}")


def _listed(document: dict[Any, Any], names: _Names, has_trained_bound: bool) -> list[tuple[Any, Any]]:
    """The objectives and the directions given for them; none if the spec has one score, as most do."""
    listed, directions = document.get("objectives") or document.get("objective"), document.get("direction")
    if isinstance(listed, dict) and "objectives" in document:
        directions, listed = list(listed.values()), list(listed)
    elif not isinstance(listed, list):
        # Alone, it may be a name that the user's loop reports, or that their LightningModule logs.
        if names.spelling(listed) not in FOOTPRINT or (names.any_name and not has_trained_bound):
            return []
        listed = [listed]
    if not 1 <= len(listed) <= MAX_OBJECTIVES or not all(isinstance(as_text(each), str) for each in listed):
        raise SpecError([Problem.at(["objective"], f"must be a name, or a list of 1 to {MAX_OBJECTIVES}")])
    if not isinstance(directions, list):
        directions = [directions] if directions else [None] * len(listed)
    if len(directions) != len(listed):
        raise SpecError([Problem.at(["direction"], "must be a list, with max or min for each objective")])
    return list(zip(listed, directions, strict=True))


def _score(names: _Names, objectives: dict[str, str], bounded: dict[Any, str]) -> dict[str, Any]:
    """The keys that name the score: a function if there is one, and else the first trained metric."""
    trained = {name: each for name, each in objectives.items() if name not in FOOTPRINT} or bounded
    if not trained and not names.own_loop:
        message = "would choose the smallest model however bad it is. Add a score to the list, or bound one"
        raise SpecError([Problem.at(["objective"], message)])
    trained = trained or objectives
    score = min(trained, key=lambda name: ":" not in str(name))
    return {
        "objective": score,
        "direction": None if names.is_built_in(score) else trained[score],
        "objectives": {} if list(objectives) == [score] else objectives,
    }


def _bounded_direction(bounds: Any) -> str:
    return "max" if isinstance(bounds, dict) and "min" in bounds else "min"


def _front_defaults(document: dict[Any, Any]) -> dict[str, Any]:
    """A front takes more runs than one best point does, and several finalists that a race would stop."""
    search, final = document.get("search") or {}, document.get("final") or {}
    if not (isinstance(search, dict) and isinstance(final, dict)):
        return {}
    if search_form(search) != "<settings>":  # a cell space's finalists are large
        return {"final": {"race": False} | final}
    return {
        "search": {"trials": FRONT_TRIALS} | search,
        "final": {"top": FRONT_FINALISTS, "race": False} | final,
    }


def _share_problems(constraints: dict[Any, Any], names: _Names) -> Iterator[Problem]:
    for name, bounds in constraints.items():
        if names.is_built_in(name) and OBJECTIVES[name].is_share and isinstance(bounds, dict):
            for key, bound in bounds.items():
                if isinstance(bound, int | float) and not 0 <= bound <= 1:
                    yield Problem.at(["constraints", name, key], "must be a share from 0 to 1")
