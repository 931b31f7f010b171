"""The keys that have no meaning beside `train`."""

from tithe.spec.problems import Problem, SpecError
from tithe.spec.search import ConfigSearch
from tithe.spec.study import StudySpec


def check_own_loop(spec: StudySpec) -> None:
    """Refuse what only the built-in loop can do, since the user's would silently ignore it."""
    search = spec.search
    if not isinstance(search, ConfigSearch):
        raise SpecError([Problem.at(["train"], "cannot be used with darts-pt or a cell space")])
    built_in = {
        ("hooks",): any(dict(spec.hooks).values()),
        ("final", "pretrain"): spec.final.pretrain,
        ("subset", "warm_start"): getattr(spec.subset, "warm_start", 0),
        ("resources", "precision"): spec.resources.precision != "auto",
        ("data", "augment"): spec.data and spec.data.augment,
    }
    problems = [
        Problem.at(path, "applies to the built-in loop, and not to `train`")
        for path in built_in
        if built_in[path]
    ]
    if spec.subset.selector == "entropy":
        problems.append(Problem.at(["subset", "selector"], "entropy needs the built-in loop"))
    for key in ("min_epochs", "max_epochs"):
        if getattr(search, key) % 1:
            problems.append(Problem.at(["search", key], "must be whole for a loop of your own"))
    if spec.model and not spec.data:
        problems.append(
            Problem.at(["model"], "needs `data`, which its builder is told of. Or build it in `train`")
        )
    if problems:
        raise SpecError(problems)
