"""What a spec comes to once the choices in its model are known."""

from collections.abc import Iterator

from tithe.hyperparameters import ARCHITECTURE, Config, is_architecture
from tithe.spec.problems import Problem, SpecError, suggestion
from tithe.spec.search import ConfigSearch
from tithe.spec.space import MAX_PARAMETERS, Choice, Space, values_of
from tithe.spec.study import StudySpec

Choices = dict[str, Choice]  # by name, each as a parameter

PREFIX = f"{ARCHITECTURE}."


def choices_of(spec: StudySpec) -> Choices:
    """The choices in the model, if this is a study's plan."""
    return getattr(spec, "choices", {})


def with_choices(spec: StudySpec, choices: Choices) -> StudySpec:
    """Add the choices to the space, as `architecture.NAME`. Where it has such a key, its values are kept."""
    search = spec.search
    if not choices or not isinstance(search, ConfigSearch):
        return spec
    space = dict(search.space)
    problems = list(_problems(space, choices))
    for name, found in choices.items() if ARCHITECTURE not in space else ():
        given = space.get(PREFIX + name, found)
        space[PREFIX + name] = given.model_copy(update={"path": found.path, "when": found.when | given.when})
    if len(space) > MAX_PARAMETERS:
        advice = "Tie some of them by giving them one name, or use darts-pt"
        message = f"has over {MAX_PARAMETERS} keys with the model's {len(choices)} choices. {advice}"
        problems.append(Problem.at(["search", "space"], message))
    if problems:
        raise SpecError(problems)
    starts = [_with_options(start, choices, space) for start in search.start]
    return spec.model_copy(update={"search": search.model_copy(update={"space": space, "start": starts})})


def _problems(space: Space, choices: Choices) -> Iterator[Problem]:
    for key in filter(is_architecture, space):
        place = ["search", "space", key]
        for value in values_of(space[key]) or ["a range"]:
            given = value if key == ARCHITECTURE else {key.removeprefix(PREFIX): value}
            if not isinstance(given, dict):
                yield Problem.at(place, "holds the options of the model's choices, so rename this key")
                break
            for name, option in given.items():
                if name not in choices:
                    yield Problem.at(place, f"the model has no choice {name}; {suggestion(name, choices)}")
                    return
                if not choices[name].allows(option):
                    yield Problem.at(
                        place, f"{option} is not among {name}'s options, {choices[name].choices}"
                    )
                    return


def _with_options(start: Config, choices: Choices, space: Space) -> Config:
    """A start takes each choice's first option, except where it or a constant of the space gives another."""
    usual = {
        name: getattr(space.get(PREFIX + name), "value", each.choices[0]) for name, each in choices.items()
    }
    architecture = {name: start.get(PREFIX + name, option) for name, option in usual.items()}
    given = start.get(ARCHITECTURE, {})
    if not isinstance(given, dict):
        raise SpecError([Problem.at(["search", "start"], f"{ARCHITECTURE} must give options by choice")])
    settings = {name: value for name, value in start.items() if not is_architecture(name)}
    return settings | {ARCHITECTURE: architecture | given}
