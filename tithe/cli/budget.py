"""What `tithe check` says of a valid spec."""

from dataclasses import asdict
from typing import Any

from rich.console import Group

from tithe.cli.views import config_line, table
from tithe.search.brackets import Bracket, plan
from tithe.spec import StudySpec
from tithe.spec.problems import printable
from tithe.spec.space import Choice, Constant, Parameter

MOST_BRACKETS_SHOWN = 12


def budget_document(spec: StudySpec) -> dict[str, Any]:
    brackets = plan(spec.search)
    configurations = sum(bracket.configurations for bracket in brackets)
    return {
        "spec": spec,
        "brackets": [asdict(bracket) for bracket in brackets],
        "configurations": configurations,
        "trials": sum(bracket.trials for bracket in brackets),
        "epochs": sum(bracket.epochs for bracket in brackets),
        "finalists": min(spec.final.top, configurations),
    }


def budget_view(spec: StudySpec) -> Group:
    totals, brackets = budget_document(spec), plan(spec.search)
    space = table("Parameter", "Values")
    constants = {}
    for name, parameter in spec.search.space.items():
        if isinstance(parameter, Constant) and not parameter.when:
            constants[name] = parameter.value
        else:
            space.add_row(printable(name), printable(_describe(parameter)))
    space.add_row("(constant)", config_line(constants))
    rungs = table("Bracket", "Configurations @ epochs", "Epochs trained")
    for number, bracket in enumerate(brackets[:MOST_BRACKETS_SHOWN]):
        rungs.add_row(str(number), _rungs(bracket), str(bracket.epochs))
    if hidden := brackets[MOST_BRACKETS_SHOWN:]:
        rungs.add_row("...", f"{len(hidden)} more brackets", str(sum(bracket.epochs for bracket in hidden)))
    lines = [
        f"Search: {totals['configurations']} configurations in {totals['trials']} trials and "
        f"{totals['epochs']} epochs, which train on as many rows as "
        f"{totals['epochs'] * spec.subset.fraction:.4g} full-data epochs.",
        f"Final: the top {totals['finalists']} for {spec.final_epochs} epochs each on all the data."
        if totals["finalists"]
        else "Final: none, so no model is kept.",
    ]
    heading = (
        f"{spec.name} is valid: {spec.search.algorithm} over {spec.model} on {spec.data.source}, "
        f"selector {spec.subset.selector}"
    )
    return Group(heading, "", space, "", rungs, "", *lines)


def _rungs(bracket: Bracket) -> str:
    return (" -> " if bracket.promotes else " + ").join(
        f"{rung.size} @ {rung.epochs}" for rung in bracket.rungs
    )


def _describe(parameter: Parameter) -> str:
    if isinstance(parameter, Constant):
        text = repr(parameter.value)
    elif isinstance(parameter, Choice):
        text = f"one of {parameter.choices}"
    else:
        scale = ", log scale" if parameter.log else ""
        text = f"{parameter.type} from {parameter.low:g} to {parameter.high:g}{scale}"
    return text + "".join(f", when {parent} in {values}" for parent, values in parameter.when.items())
