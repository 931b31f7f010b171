"""From the bytes that a user wrote to a spec with every default filled in."""

import math
from pathlib import Path
from typing import Any, Literal

from pydantic import ValidationError
from ruamel.yaml import YAML
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import YAMLError
from ruamel.yaml.nodes import MappingNode, Node, SequenceNode

from tithe.data.sources import BUILTIN_SOURCES, is_function
from tithe.data.task_names import Task
from tithe.models.cell_spaces import CELL_SPACES
from tithe.spec.cell_defaults import FINAL_RECIPES, default_augmentation
from tithe.spec.credentials import refuse_credentials
from tithe.spec.fields import lower_case
from tithe.spec.final import FinalSpec
from tithe.spec.nesting import flattened
from tithe.spec.objectives import usual_direction, usual_task
from tithe.spec.own_loop import check_own_loop
from tithe.spec.problems import Problem, SpecError, problems_in
from tithe.spec.search import ChoiceSearch, ConfigSearch, SupernetSearch, search_form
from tithe.spec.several_objectives import with_one_score
from tithe.spec.space import MAX_PARAMETERS, Constant
from tithe.spec.space_rules import (
    OWN_LOOP,
    ValueProblem,
    check_something_is_allowed,
    completed_start,
    config_problems,
    default_constants,
    default_space,
    normalised,
    space_problems,
)
from tithe.spec.study import StudySpec, is_logged, model_name, unknown_objective
from tithe.spec.subset import GlisterSubset
from tithe.spec.workers import check_workers

MAX_SPEC_BYTES = 64 * 1024
MAX_NESTING = 20
MAX_VALUES = 20_000  # once aliases are expanded
DEFAULT_EPOCH_SHARE, PRETRAINED_EPOCH_SHARE = 0.9, 0.25


class _Constructor(SafeConstructor):
    """Keeps `name: 2026-01-31` as text, as YAML 1.2 does."""

    def construct_scalar(self, node: Any) -> Any:
        """Join the surrogate pairs in which JSON escapes an emoji."""
        text = super().construct_scalar(node)
        return text.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")


_Constructor.add_constructor("tag:yaml.org,2002:timestamp", SafeConstructor.construct_yaml_str)


def read_document(content: bytes) -> Any:
    """Parse YAML 1.2, of which JSON is a part."""
    if len(content) > MAX_SPEC_BYTES:
        raise SpecError([Problem.at([], f"is larger than {MAX_SPEC_BYTES // 1024} KiB")])
    yaml = YAML(typ="safe", pure=True)
    yaml.Constructor = _Constructor
    yaml.max_depth = MAX_NESTING
    try:
        root = yaml.compose(content)
        _check_expansion(root)
        return root and yaml.constructor.construct_document(root)
    except (YAMLError, ValueError, TypeError, LookupError, AssertionError) as error:
        mark = getattr(error, "problem_mark", None)
        place = f" at line {mark.line + 1}, column {mark.column + 1}" if mark else ""
        cause = getattr(error, "problem", None) or " ".join(str(error).split())
        raise SpecError([Problem.at([], f"is not valid YAML or JSON{place}: {cause[:200]}")]) from None


def _check_expansion(root: Node | None) -> None:
    pending, count = [(root, 0)], 0
    while pending:
        node, depth = pending.pop()
        count += 1
        if count > MAX_VALUES or depth > MAX_NESTING:
            limits = f"{MAX_VALUES} values or {MAX_NESTING} levels"
            raise SpecError([Problem.at([], f"has more than {limits}, with its aliases expanded")])
        if isinstance(node, MappingNode):
            pending += [(each, depth + 1) for pair in node.value for each in pair]
        elif isinstance(node, SequenceNode):
            pending += [(each, depth + 1) for each in node.value]


def load_spec(path: Path, remote: bool = False) -> StudySpec:
    """Read and validate a spec's file."""
    try:
        with path.open("rb") as file:
            content = file.read(MAX_SPEC_BYTES + 1)
    except OSError as error:
        raise SpecError([Problem.at([], f"{path} cannot be read: {error.strerror}")]) from None
    return parse_spec(read_document(content), path.absolute().parent, remote)


def parse_spec(document: Any, folder: Path, remote: bool = False) -> StudySpec:
    """Validate a parsed document. Relative paths and modules are found from `folder`.

    If it is for a `remote` controller, absolute paths need not exist here.
    """
    refuse_credentials(document)
    problems: list[Problem] = []
    if isinstance(document, dict):
        document, problems = _prepared(with_one_score(document))
        problems = [problem for problem in problems if not _left_to_a_hook(problem, document)]
    try:
        spec = StudySpec.model_validate(document, context={"folder": folder, "remote": remote})
    except ValidationError as error:
        raise SpecError(problems_in(error) + problems) from None
    if problems:
        raise SpecError(problems)
    if spec.names_own_code and not spec.code:
        spec = spec.model_copy(update={"code": str(folder)})
    check_workers(spec)
    if spec.train:
        check_own_loop(spec)
    if isinstance(spec.search, ChoiceSearch) and spec.objective_is_logged:
        raise SpecError([Problem.at(["objective"], unknown_objective(spec.objective))])
    if spec.objective_is_logged and not spec.may_be_lightning:
        message = (
            "is a name for a LightningModule to log, and with `hooks` the built-in loop trains the model"
        )
        raise SpecError([Problem.at(["objective"], message)])
    if spec.data is None:
        return _with_defaults(spec)
    bundled = spec.data.source in BUILTIN_SOURCES  # their classes are even
    known: Task | Literal["auto"] = "classification" if bundled else "auto"
    if not is_function(spec.data.source):  # whose targets may be tensors
        known = usual_task(spec.objective, spec.direction) or known
    task = known if spec.data.task == "auto" else spec.data.task
    return _with_defaults(spec.for_task(task, rare_class=False if bundled else None))


def _prepared(document: dict[Any, Any]) -> tuple[dict[Any, Any], list[Problem]]:
    """DARTS-PT searches the choices in a model of the user's, and otherwise a cell space."""
    search: Any = document.get("search")
    if (form := search_form(search)) == "<settings>":
        return _with_space(document)
    if is_function(str(document.get("model"))) and not isinstance(search.get("space"), str):
        return _with_space(document | {"search": search | {"space": search.get("space") or {}}})
    document, problems = _with_cell_space(document)
    if form == "<choices>":
        problems.append(
            Problem.at(["search", "space"], "unknown cell space; settings need a model of your own")
        )
    return document, problems


def _left_to_a_hook(problem: Problem, document: dict[Any, Any]) -> bool:
    """A hook may know optimisers and schedules that the loop does not."""
    key, hooks = problem.path.rpartition(".")[2], document.get("hooks")
    hooked = key in ("optimizer", "schedule") and isinstance(hooks, dict) and bool(hooks.get(key))
    return hooked and isinstance(problem, ValueProblem)


def _with_space(document: dict[Any, Any]) -> tuple[dict[Any, Any], list[Problem]]:
    """Fill in what follows from the model, and check the space against it."""
    model = model_name(document["model"]) if isinstance(document.get("model"), str) else ""
    objective, own_model = document.get("objective"), ":" in model
    logged = own_model and document.get("train") is None and is_logged(objective)
    if logged or document.get("train") is not None:
        model = OWN_LOOP
    document, problems = _with_final_config(document, model)
    if logged and not (document.get("direction") or usual_direction(str(objective))):
        advice = "If a LightningModule logs it, set `direction` to max or min"
        problems.append(Problem.at(["objective"], f"{unknown_objective(objective)}. {advice}"))
    if document.get("model") is None and model != OWN_LOOP:
        problems.append(
            Problem.at(["model"], "is required, unless `train` names a loop or search.space is a cell space")
        )
    search = {} if document.get("search") is None else document["search"]
    if not isinstance(search, dict):
        return document, problems
    space = search.get("space")
    if space is None:
        space = default_space(model, document)
        if ":" in model or model == OWN_LOOP:
            own = "model. It may be {}, if the model has choices to search" if own_model else "loop"
            problems.append(Problem.at(["search", "space"], f"is required for your own {own}"))
    if isinstance(space, dict) and len(space) <= MAX_PARAMETERS:
        space, nesting_problems = flattened(space)
        space = normalised(space, model)
        if isinstance(forbidden := search.get("forbidden"), list):
            search = search | {
                "forbidden": [
                    normalised(each, model) if isinstance(each, dict) else each for each in forbidden
                ]
            }
        problems += [*nesting_problems, *space_problems(space, search.get("forbidden"), model)]
    starts = [search["start"]] if isinstance(search.get("start"), dict) else search.get("start")
    if isinstance(starts, list) and all(isinstance(start, dict) for start in starts):
        search = search | {"start": [normalised(start, model) for start in starts]}
        for number, start in enumerate(search["start"]):
            problems += config_problems(start, model, "search", "start", number)
    return document | {"search": search | {"space": space}}, problems


def _with_cell_space(document: dict[Any, Any]) -> tuple[dict[Any, Any], list[Problem]]:
    name = lower_case(document["search"].get("space") or "nas-bench-201")
    family = CELL_SPACES[name].family if name in list(CELL_SPACES) else ""
    document, problems = _with_final_config(document, family)
    if document.get("model") is not None:
        problems.append(Problem.at(["model"], "must be left out: a cell space gives the model"))
    return document, problems


def _with_final_config(document: dict[Any, Any], model: str) -> tuple[dict[Any, Any], list[Problem]]:
    final = document.get("final")
    if not (isinstance(final, dict) and isinstance(final.get("config"), dict)):
        return document, []
    config = normalised(final["config"], model)
    return document | {"final": final | {"config": config}}, list(
        config_problems(config, model, "final", "config")
    )


def with_constants(spec: StudySpec, model: str) -> StudySpec:
    """Add the defaults of the loop and of this model to the space and to the starting configurations."""
    search = spec.search
    assert isinstance(search, ConfigSearch)
    space = search.space | default_constants(search.space, model)
    starts = [completed_start(start, space, model, number) for number, start in enumerate(search.start)]
    return spec.model_copy(update={"search": search.model_copy(update={"space": space, "start": starts})})


def _with_defaults(spec: StudySpec) -> StudySpec:
    """Those that depend on another section."""
    if isinstance(spec.search, ConfigSearch):
        check_something_is_allowed(spec.search.space, spec.search.forbidden)
        completed = with_constants(spec, OWN_LOOP if spec.train or spec.objective_is_logged else spec.network)
        spec = spec if spec.may_be_lightning else completed  # the plan will know whose defaults apply
    search, final, augment = spec.search, dict(spec.final), spec.data and spec.data.augment
    if isinstance(search, ConfigSearch):
        final["epochs"] = spec.final.epochs or (
            search.max_epochs if spec.train else _final_epochs(search, spec.final)
        )
    elif isinstance(search, ChoiceSearch):
        final |= {"epochs": spec.final.epochs or ConfigSearch().max_epochs, "top": spec.final.places}
    else:
        final["config"] = FINAL_RECIPES[CELL_SPACES[search.space].family] | spec.final.config
        final["top"] = spec.final.places  # the finished network is far larger than those of the search
        augment = default_augmentation(spec.sources[0]) if augment is None else augment
    if final["top"] == "auto" and "race" not in spec.final.model_fields_set:
        final["race"] = False  # they train side by side, so stopping one would save no time
    data = spec.data and spec.data.model_copy(update={"augment": augment or []})
    subset = spec.subset
    if isinstance(search, SupernetSearch) and subset.selector == "auto":
        subset = GlisterSubset(fraction=subset.fraction)
    glister = isinstance(subset, GlisterSubset) and "check" not in subset.model_fields_set
    if isinstance(search, SupernetSearch) and glister:
        subset = subset.model_copy(update={"check": False})  # Adaptive-DPT selects at every refresh
    return spec.model_copy(
        update={"search": search, "final": FinalSpec(**final), "data": data, "subset": subset}
    )


def _final_epochs(search: ConfigSearch, final: FinalSpec) -> int:
    if final.pretrain:
        return math.ceil(search.max_epochs * PRETRAINED_EPOCH_SHARE)
    searched = not all(isinstance(parameter, Constant) for parameter in search.space.values())
    return math.ceil(
        search.max_epochs * (DEFAULT_EPOCH_SHARE if searched and search.algorithm != "auto" else 1)
    )
