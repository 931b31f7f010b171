"""From the bytes that a user wrote to a spec with every default filled in."""

from pathlib import Path
from typing import Any

from pydantic import ValidationError
from ruamel.yaml import YAML
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import YAMLError

from tithe.models.catalog import BUILTIN_MODELS
from tithe.spec.problems import Problem, SpecError, problems_in
from tithe.spec.space import MOST_PARAMETERS
from tithe.spec.space_rules import default_constants, normalised, space_problems
from tithe.spec.study import StudySpec, model_name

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
        document, problems = _with_space(document, folder)
    try:
        spec = StudySpec.model_validate(document, context={"folder": folder})
    except ValidationError as error:
        raise SpecError(problems_in(error) + problems) from None
    if problems:
        raise SpecError(problems)
    space = spec.search.space | default_constants(spec.search.space, spec.model)
    return spec.model_copy(
        update={
            "search": spec.search.model_copy(update={"space": space}),
            "final": spec.final.model_copy(update={"epochs": spec.final_epochs}),
        }
    )


def _with_space(document: dict[Any, Any], folder: Path) -> tuple[dict[Any, Any], list[Problem]]:
    """Fill in what follows from the model, and check the space against it."""
    model = model_name(document["model"]) if isinstance(document.get("model"), str) else ""
    if ":" in model and document.get("code") is None:
        document = document | {"code": str(folder)}
    search = {} if document.get("search") is None else document["search"]
    if not isinstance(search, dict):
        return document, []
    space, problems = search.get("space"), []
    if space is None:
        space = BUILTIN_MODELS[model].space if model in BUILTIN_MODELS else {}
        if ":" in model:
            problems.append(Problem.at(["search", "space"], "is required for your own model"))
    if isinstance(space, dict) and len(space) <= MOST_PARAMETERS:
        space = normalised(space, model)
        problems += space_problems(space, model)
    return document | {"search": search | {"space": space}}, problems
