"""The keys that have no meaning outside the built-in loop."""

from typing import Any

from tithe.spec.problems import Problem, SpecError
from tithe.spec.search import ConfigSearch
from tithe.spec.study import StudySpec


def check_own_loop(spec: StudySpec) -> None:
    """Refuse what only the built-in loop can do, since the user's would silently ignore it."""
    if not isinstance(spec.search, ConfigSearch):
        raise SpecError([Problem.at(["train"], "cannot be used with darts-pt or a cell space")])
    ignored = {
        ("hooks",): any(dict(spec.hooks).values()),
        ("resources", "precision"): spec.resources.precision != "auto",
        ("data", "augment"): spec.data and spec.data.augment,
    }
    problems = loop_problems(spec, "`train`", ignored)
    if spec.model and not spec.data:
        problems.append(
            Problem.at(["model"], "needs `data`, which its builder is told of. Or build it in `train`")
        )
    if problems:
        raise SpecError(problems)


def loop_problems(
    spec: StudySpec, loop: str, ignored: dict[tuple[str, ...], Any] | None = None
) -> list[Problem]:
    """What a loop other than the built-in one cannot do. `ignored` has further keys, with their values."""
    built_in = (ignored or {}) | {
        ("final", "pretrain"): spec.final.pretrain,
        ("subset", "warm_start"): getattr(spec.subset, "warm_start", 0),
    }
    problems = [
        Problem.at(path, f"applies to the built-in loop, and not to {loop}")
        for path in built_in
        if built_in[path]
    ]
    if spec.subset.selector == "entropy":
        problems.append(Problem.at(["subset", "selector"], "entropy needs the built-in loop"))
    for key in ("min_epochs", "max_epochs"):
        if (getattr(spec.search, key) or 0) % 1:
            problems.append(Problem.at(["search", key], f"must be whole for {loop}"))
    return problems
