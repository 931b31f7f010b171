"""Sets studies side by side: how they differ, and whether their scores can be compared."""

from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Any, get_args

from tithe.hyperparameters import dotted
from tithe.records.comparisons import Comparison, Differences, RowsVerdict, Verdict
from tithe.records.studies import Study
from tithe.spec.space import identity


def compare(studies: Sequence[Study], packages: Sequence[Mapping[str, str]]) -> Comparison:
    """Compare two or more studies, given the versions of each one's packages."""
    winners = (study.final or study.best for study in studies)
    return Comparison(
        studies=list(studies),
        spec=differences([_flat_spec(study) for study in studies]),
        config=differences([dotted(winner.config) if winner else {} for winner in winners]),
        packages=differences(packages),
        test_rows=_verdict_on_all(studies, "test"),
        validation_rows=_verdict_on_all(studies, "validation"),
    )


def differences(columns: Sequence[Mapping[str, Any]]) -> Differences:
    """The names whose values differ. An empty column is not known yet, and so differs from none."""
    return {
        name: [column.get(name) for column in columns]
        for name in dict.fromkeys(name for column in columns for name in column)
        if len({identity(column.get(name)) for column in columns if column}) > 1
    }


def _flat_spec(study: Study) -> dict[str, Any]:
    """Each parameter of the space stays one value."""
    from tithe.spec import StudySpec  # which the commands that use `differences` do without

    plan = {key: study.plan.get(key) for key in StudySpec.model_fields if key != "name"}
    space, parameters = study.plan["search"]["space"], {}
    if isinstance(space, dict):
        plan["search"] = study.plan["search"] | {"space": None}
        parameters = {f"search.space.{name}": _as_written(each) for name, each in space.items()}
    return {key: value for key, value in dotted(plan).items() if value != {}} | parameters


def _as_written(parameter: dict[str, Any]) -> Any:
    shown = {key: each for key, each in parameter.items() if key not in ("when", "log") or each}
    return shown["value"] if shown.keys() == {"value"} else shown


def _verdict_on_all(studies: Sequence[Study], split: str) -> RowsVerdict:
    pairs = {(one.id, other.id): _verdict(one, other, split) for one, other in combinations(studies, 2)}
    groups: list[list[str]] = []
    for study in studies:
        if group := next((each for each in groups if pairs[each[0], study.id][0] == "same"), None):
            group.append(study.id)
        else:
            groups.append([study.id])
    verdict, reason = max(pairs.values(), key=lambda pair: get_args(Verdict).index(pair[0]))
    return RowsVerdict(verdict=verdict, reason=reason, groups=groups)


def _verdict(one: Study, other: Study, split: str) -> tuple[Verdict, str]:
    if own := next((each for each in (one, other) if each.plan.get("train")), None):
        return "unknown", f"the loop of {own.id} chooses the rows that it reports on"
    if not (one.data and other.data):
        return "unknown", f"{(other if one.data else one).id} has no record of its rows"
    both, rows, others = f"{one.id} and {other.id}", one.data.rows[split], other.data.rows[split]
    same: tuple[Verdict, str] = "same", f"{rows:,} rows, with the same inputs and labels"
    if rows != others:
        return "different", f"{both} have {rows:,} and {others:,} rows"
    first, second = one.data.digests.get(split), other.data.digests.get(split)
    if not (first and second):
        inputs = [(each.plan["seed"], each.plan["data"]) for each in (one, other)]
        if one.data.fingerprint == other.data.fingerprint and inputs[0] == inputs[1]:
            return same
        return "unknown", f"{(other if first else one).id} is from a release that did not record its rows"
    if first.content == second.content:
        return same
    if first.places != second.places:
        return "different", f"{both} have {rows:,} rows each, but not the same ones"
    alike = f"{both} have the same labels in the same places, but other inputs"
    if _source(one, split) == _source(other, split):
        return "likely", f"{alike}, as when one source is read with other columns, sizes or tokens"
    return "unknown", f"{alike} from another source"


def _source(study: Study, split: str) -> Any:
    data = study.plan["data"]
    return data[split] if isinstance(data[split], str) else data["source"]
