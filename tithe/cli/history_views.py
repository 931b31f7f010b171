"""Comparisons and provenance, as text and tables."""

import json
from collections.abc import Callable
from typing import Any

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from rich.console import Group

from tithe.cli.views import duration, score, table
from tithe.records.comparisons import Comparison, RowsVerdict
from tithe.records.provenance import Provenance, Software
from tithe.records.studies import Study
from tithe.reports.comparison import differences
from tithe.spec.problems import printable

MAIN_PACKAGES = ("python", "tithe", "torch", "numpy", "ray", "lightning", "transformers")
MAX_PACKAGES = 15
VERDICTS = {
    "same": "the same",
    "likely": "probably the same",
    "unknown": "not known",
    "different": "DIFFERENT",
}


def comparison_view(comparison: Comparison) -> Group:
    """A column for each study, and then whether their scores can be compared."""
    studies = comparison.studies
    made = table("", *(study.id for study in studies))
    for title, cell in _rows(studies).items():
        if any(cells := [cell(study) for study in studies]):
            made.add_row(title, *(printable(each or "-") for each in cells))
    packages = sorted(comparison.packages.items(), key=lambda each: each[0] not in MAIN_PACKAGES)
    sections = {
        "Spec": comparison.spec,
        "Winner": comparison.config,
        "Packages": dict(packages[:MAX_PACKAGES]),
    }
    for title, section in sections.items():
        if section:
            made.add_section()
            made.add_row(title, style="bold")
        for name, values in section.items():
            made.add_row(f"  {printable(name)}", *map(_value, values))
    if more := len(packages[MAX_PACKAGES:]):
        made.add_row(f"  and {more} more, with --json")
    return Group(
        made, "", _verdict("Test", comparison.test_rows), _verdict("Validation", comparison.validation_rows)
    )


def provenance_report(study: Study, provenance: Provenance) -> str:
    """Say who owns a study, and what it was made from."""
    lines = [f"Owner   {study.owner}"]
    if provenance.commit:
        lines.append(f"Code    commit {_commit(provenance)}")
    if provenance.fingerprint:
        lines.append(f"Source  fingerprint {provenance.fingerprint}")
    if packages := provenance.packages:
        own = (canonicalize_name(Requirement(each).name) for each in study.spec["packages"])
        shown = [
            f"{name} {packages[name]}" for name in dict.fromkeys([*MAIN_PACKAGES, *own]) if name in packages
        ]
        lines.append(f"Ran on  {', '.join(shown)}; --json lists all {len(packages)}")
    for earlier in provenance.earlier:
        changes = differences([_versions(earlier), _versions(provenance)])
        had = (f"{name} {value}" if value else f"no {name}" for name, (value, _) in changes.items())
        lines.append(f"Before  launch {earlier.attempt} had {', '.join(had) or 'the same'}")
    return "\n".join(map(printable, lines))


def _rows(studies: list[Study]) -> dict[str, Callable[[Study], str | None]]:
    def scored(value: float | None, study: Study) -> str | None:
        return None if value is None else score(value, study)

    def tested(metric: str) -> Callable[[Study], str | None]:
        return lambda study: _value(study.final.test_metrics.get(metric)) if study.final else None

    objectives = {_value(study.plan["objective"]) for study in studies}
    metrics = dict.fromkeys(name for study in studies if study.final for name in study.final.test_metrics)
    return {
        "Name": lambda study: study.name,
        "Owner": lambda study: study.owner,
        "State": lambda study: study.state,
        "Commit": _commit,
        "Fingerprint": lambda study: study.data and study.data.fingerprint,
        "Objective": lambda study: _value(study.plan["objective"]),
        "Test": lambda study: scored(study.final and study.final.test_score, study),
        **{f"  {printable(name)}": tested(name) for name in metrics if {name} != objectives},
        "Validation": lambda study: scored(study.final and study.final.validation_score, study),
        "Search's best": lambda study: scored(study.best and study.best.validation_score, study),
        "Trials": lambda study: str(study.progress.trials_done),
        "Time": lambda study: duration(study.cost.wall_seconds),
        "Workers' time": lambda study: duration(study.cost.worker_seconds + study.cost.final_worker_seconds),
        "Trainings": lambda study: f"{study.cost.trainings:.1f}" if study.cost.trainings else None,
    }


def _verdict(split: str, rows: RowsVerdict) -> str:
    alike = [" = ".join(group) for group in rows.groups if len(group) > 1 and rows.verdict != "same"]
    return f"{split} rows are {VERDICTS[rows.verdict]}: {'; '.join([rows.reason, *alike])}"


def _commit(code: Study | Software) -> str | None:
    return code.commit and code.commit[:12] + (", dirty" if code.dirty else "")


def _versions(software: Software) -> dict[str, Any]:
    return {"commit": _commit(software)} | software.packages


def _value(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.6g}"
    if value is None or isinstance(value, str):
        return "-" if value is None else printable(value)
    return printable(json.dumps(value, ensure_ascii=False))
