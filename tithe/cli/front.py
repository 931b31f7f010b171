"""A study's further objectives and constraints, as text."""

from collections.abc import Callable

from tithe.records.studies import Best, Study
from tithe.spec.objectives import OBJECTIVES, written
from tithe.spec.problems import printable


def further_metrics(best: Best, study: Study) -> str:
    """Write the metrics that the objectives and constraints name beside the score, each after a comma."""
    names = study.plan.get("objectives", {}) | study.plan.get("constraints", {})
    shown = (name for name in names if name != study.plan["objective"] and name in best.metrics)
    return "".join(f", {_metric(name, best, study)}" for name in shown)


def front_lines(study: Study, describe: Callable[[Best], tuple[str, list[str]]]) -> list[str]:
    """List the front. `describe` gives a point's training in words, and its configuration's lines."""
    lines: list[str] = []
    is_the_model = study.final and [point.trial for point in study.pareto] == [study.final.trial]
    for point in () if is_the_model else study.pareto:
        effort, configuration = describe(point)
        score = _metric(study.plan["objective"], point, study)
        head = f"{'' if lines else 'Front':8}trial {point.trial}: {score}{further_metrics(point, study)}"
        lines += [f"{head}, after {effort}", *(f"  {line}" for line in configuration)]
    if lines and not study.active:
        lines.append(f"        `tithe train {study.id} TRIAL` trains one in full, to test and export")
    return lines


def _metric(name: str, best: Best, study: Study) -> str:
    is_share = name in OBJECTIVES and OBJECTIVES[name].is_share and "train" not in study.plan
    value = f"{best.metrics[name]:.2%}" if is_share else written(name, best.metrics[name])
    return f"{printable(name.rpartition(':')[2])} {value}"
