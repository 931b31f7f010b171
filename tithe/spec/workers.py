"""What cannot be trained by several processes together."""

from tithe.spec.problems import Problem, SpecError
from tithe.spec.study import StudySpec


def check_workers(spec: StudySpec) -> None:
    """Refuse `resources.workers` above 1 for the parts of a study that only one process can do."""
    alone = {
        "darts-pt": spec.search.algorithm == "darts-pt",
        "a second-order final.pretrain.optimizer": spec.final.pretrain
        and spec.final.pretrain.optimizer != "same",
    }
    if spec.resources.workers > 1 and (found := [name for name in alone if alone[name]]):
        raise SpecError([Problem.at(["resources", "workers"], f"must be 1 with {' and '.join(found)}")])
