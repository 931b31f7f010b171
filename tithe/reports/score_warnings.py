"""Whether a study's scores mean less than they seem to."""

import math
from collections.abc import Sequence

from tithe.records.studies import Summary
from tithe.records.trials import Trial
from tithe.spec import StudySpec
from tithe.spec.constraints import broken
from tithe.spec.objectives import built_in

STANDARD_ERRORS = 1.64  # by which luck beats a guess once in twenty times
LUCKY_ROWS = 20  # the odds of that luck, which bound what it is worth for a rare class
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
        if not summary.final and (objection := broken(spec.constraints, winner.metrics)):
            found.append(f"no trial has met the constraints (the leader's {objection})")
    searched = [trial for trial in trials if trial.phase != "final" and trial.succeeded]
    if (
        len({each.config_id for each in searched}) > 1
        and len({each.validation_score for each in searched}) == 1
    ):
        found.append("all trials tie")
    return " and ".join(found) or None


def _margin(spec: StudySpec, summary: Summary, split: str, baseline: float) -> float:
    """How far ahead of the baseline a model that has learnt nothing may well come."""
    data, known = summary.data, built_in(spec.objective, spec.direction)
    if not (known and known.is_share and data and spec.data and spec.data.task in ("auto", "classification")):
        return LEAST_GAIN * (1 if known and spec.objective == "r2" else abs(baseline))
    rows: float = data.rows[split]
    shares = [count / sum(data.class_rows) for count in data.class_rows if count]
    variance, head_start = baseline * (1 - baseline) / rows, 0.0
    if spec.objective == "balanced-accuracy" and shares:  # the small classes make the noise
        variance *= sum(1 / share for share in shares) / len(shares) ** 2
    elif spec.objective == "roc-auc":  # as in the Mann-Whitney test
        rarest = min(shares, default=0.5)
        variance = 1 / (12 * rows * rarest * (1 - rarest) * max(len(shares) - 1, 1))
    elif spec.objective in ("average-precision", "f1"):  # luck puts some positive rows near the top
        head_start = (min(1 / max(baseline, 1e-9), LUCKY_ROWS) + math.log(rows) * (1 - baseline)) / rows
        head_start *= 2 if spec.objective == "f1" else 1
    elif spec.objective == "macro-f1" and shares:  # guessing by the classes' shares beats any one class
        head_start, variance = max(1 / len(shares) - baseline, 0), 1 / (rows * len(shares))
    return min(head_start + STANDARD_ERRORS * math.sqrt(variance), (1 - baseline) / 2)
