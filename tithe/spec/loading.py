"""From the bytes that a user wrote to a spec with every default filled in."""

from pathlib import Path
from typing import Any

from pydantic import ValidationError
from ruamel.yaml import YAML
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import YAMLError

from tithe.models.catalog import BUILTIN_MODELS
from tithe.models.cell_spaces import CELL_SPACES
from tithe.spec.cell_defaults import FINAL_RECIPES, default_augmentation
from tithe.spec.fields import lower_case
from tithe.spec.problems import Problem, SpecError, problems_in
from tithe.spec.search import ConfigSearch, search_form
from tithe.spec.space import MOST_PARAMETERS
from tithe.spec.space_rules import config_problems, default_constants, normalised, space_problems
from tithe.spec.study import FinalSpec, StudySpec, model_name

MOST_SPEC_BYTES = 64 * 1024
MOST_NESTING = 20


class _Constructor(SafeConstructor):
    """Keeps `name: 2026-01-31` as text, as YAML 1.2 does."""


_Constructor.add_constructor("tag:yaml.org,2002:timestamp", SafeConstructor.construct_yaml_str)


def read_document(content: bytes) -> Any:
    """Parse YAML 1.2, of which JSON is a part."""
    if len(content) > MOST_SPEC_BYTES:
        raise SpecError([Problem.at([], f"is larger than {MOST_SPEC_BYTES // 1024} KiB")])
    yaml = YAML(typ="safe", pure=True)
    yaml.Constructor = _Constructor
    yaml.max_depth = MOST_NESTING
    try:
        return yaml.load(content)
    except (YAMLError, ValueError, TypeError, LookupError, AssertionError) as error:
        mark = getattr(error, "problem_mark", None)
        place = f" at line {mark.line + 1}, column {mark.column + 1}" if mark else ""
        cause = getattr(error, "problem", None) or " ".join(str(error).split())
        raise SpecError([Problem.at([], f"is not valid YAML or JSON{place}: {cause[:200]}")]) from None


def load_spec(path: Path) -> StudySpec:
    try:
        with path.open("rb") as file:
            content = file.read(MOST_SPEC_BYTES + 1)
    except OSError as error:
        raise SpecError([Problem.at([], f"{path} cannot be read: {error.strerror}")]) from None
    return parse_spec(read_document(content), path.absolute().parent)


def parse_spec(document: Any, folder: Path) -> StudySpec:
    """Validate a parsed document. Relative paths and modules are found from `folder`."""
    problems: list[Problem] = []
    if isinstance(document, dict):
        prepare = _with_space if search_form(document.get("search")) == "<settings>" else _with_cell_space
        document, problems = prepare(document, folder)
    try:
        spec = StudySpec.model_validate(document, context={"folder": folder})
    except ValidationError as error:
        raise SpecError(problems_in(error) + problems) from None
    if problems:
        raise SpecError(problems)
    return _with_defaults(spec)


def _with_space(document: dict[Any, Any], folder: Path) -> tuple[dict[Any, Any], list[Problem]]:
    """Fill in what follows from the model, and check the space against it."""
    model = model_name(document["model"]) if isinstance(document.get("model"), str) else ""
    document, problems = _with_final_config(document, model)
    if document.get("model") is None:
        problems.append(Problem.at(["model"], "is required, unless search.space is a cell space"))
    if ":" in model and document.get("code") is None:
        document = document | {"code": str(folder)}
    search = {} if document.get("search") is None else document["search"]
    if not isinstance(search, dict):
        return document, problems
    space = search.get("space")
    if space is None:
        space = BUILTIN_MODELS[model].space if model in BUILTIN_MODELS else {}
        if ":" in model:
            problems.append(Problem.at(["search", "space"], "is required for your own model"))
    if isinstance(space, dict) and len(space) <= MOST_PARAMETERS:
        space = normalised(space, model)
        problems += space_problems(space, model)
    return document | {"search": search | {"space": space}}, problems


def _with_cell_space(document: dict[Any, Any], _folder: Path) -> tuple[dict[Any, Any], list[Problem]]:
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
    return document | {"final": final | {"config": config}}, list(config_problems(config, model))


def _with_defaults(spec: StudySpec) -> StudySpec:
    """Those that depend on another section."""
    search, final, augment = spec.search, dict(spec.final), spec.data.augment
    if isinstance(search, ConfigSearch):
        search = search.model_copy(
            update={"space": search.space | default_constants(search.space, spec.network)}
        )
        final["epochs"] = spec.final.epochs or search.max_epochs
    else:
        final["config"] = FINAL_RECIPES[CELL_SPACES[search.space].family] | spec.final.config
        final["top"] = spec.final.top if "top" in spec.final.model_fields_set else 1
        augment = default_augmentation(spec.data.source) if augment is None else augment
    data = spec.data.model_copy(update={"augment": augment or []})
    return spec.model_copy(update={"search": search, "final": FinalSpec(**final), "data": data})
