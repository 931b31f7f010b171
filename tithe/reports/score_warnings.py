"""Whether a study's scores mean less than they seem to."""

import math
from collections.abc import Sequence

from tithe.records.studies import Summary
from tithe.records.trials import Trial
from tithe.spec import StudySpec

STANDARD_ERRORS = 1.64  # by which luck beats a guess once in twenty times
LEAST_GAIN = 0.001  # of the baseline, for objectives whose noise is unknown


def warning(summary: Summary, trials: Sequence[Trial], spec: StudySpec) -> str | None:
    """What the result's first line must say, if anything."""
    found = []
    if winner := summary.final or summary.best:
        scores: dict[str, tuple[float | None, float | None]] = {
            "validation": (winner.validation_score, summary.baseline)
        }
        if summary.final:
            scores["test"] = summary.final.test_score, summary.final.test_baseline
        margins = {split: _margin(spec, summary, split, base or 0) for split, (_, base) in scores.items()}
        if summary.final:  # the test rows judge how far it is ahead
            margins["validation"] = 0
        sign = 1 if spec.maximises else -1
        if any(
            score is not None and baseline is not None and sign * (score - baseline) <= margins[split]
            for split, (score, baseline) in scores.items()
        ):
            found.append("the winner does not beat a constant guess")
    searched = [trial for trial in trials if trial.phase != "final" and trial.succeeded]
    if (
        len({each.config_id for each in searched}) > 1
        and len({each.validation_score for each in searched}) == 1
    ):
        found.append("all trials tie")
    return " and ".join(found) or None


def _margin(spec: StudySpec, summary: Summary, split: str, baseline: float) -> float:
    """How far ahead of the baseline a model that has learnt nothing may well come."""
    data = summary.data
    if spec.direction or "accuracy" not in spec.objective or not data:
        return LEAST_GAIN * abs(baseline)
    rows: float = data.rows[split]
    if spec.objective == "balanced-accuracy" and data.class_rows:  # the small classes make the noise
        shares = [count / sum(data.class_rows) for count in data.class_rows if count]
        rows *= len(shares) ** 2 / sum(1 / share for share in shares)
    return min(STANDARD_ERRORS * math.sqrt(baseline * (1 - baseline) / rows), (1 - baseline) / 2)
