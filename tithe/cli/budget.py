"""What `tithe check` says of a valid spec."""

from dataclasses import asdict
from typing import Any

from rich.console import Group, RenderableType
from rich.table import Table

from tithe.cli.views import config_line, table
from tithe.records.measurements import as_epochs
from tithe.search.schedulers.brackets import Bracket, needs_no_search
from tithe.search.schedulers.study import StudyScheduler
from tithe.search.trials import Trials
from tithe.spec import StudySpec
from tithe.spec.cell_defaults import sized_for
from tithe.spec.final import MAX_AUTO_FINALISTS
from tithe.spec.plan import Plan, make_plan
from tithe.spec.problems import printable
from tithe.spec.search import SupernetSearch
from tithe.spec.space import Choice, Constant, Parameter, Space

MAX_BRACKETS_SHOWN = 12


def _plan(spec: StudySpec) -> Plan:
    """Sizes that are left to the hardware are taken for a CPU, unless the spec asks for a GPU."""
    return make_plan(spec, None, gpu=spec.resources.gpus not in ("auto", 0))


def _brackets(spec: StudySpec) -> list[Bracket]:
    return StudyScheduler(_plan(spec)).brackets(Trials())


def budget_document(spec: StudySpec) -> dict[str, Any]:
    """Count the trials and epochs that a spec's budget buys."""
    brackets = _brackets(spec)
    darts_pt = isinstance(spec.search, SupernetSearch)
    configurations = brackets[0].rungs[0].size if darts_pt else sum(each.configurations for each in brackets)
    return {
        "spec": spec,
        "brackets": [asdict(bracket) for bracket in brackets],
        "configurations": configurations,
        "trials": sum(bracket.trials for bracket in brackets),
        "epochs": as_epochs(sum(bracket.epochs for bracket in brackets)),
        "finalists": min(_plan(spec).final.places, configurations or 1),
    }


def budget_view(spec: StudySpec) -> Group:
    """Show a spec's space and what its budget buys."""
    totals, search = budget_document(spec), spec.search
    heading = (
        f"{spec.name} is valid: {search.algorithm} over {spec.train or spec.model or search.space}"
        f"{f' on {spec.data.source}' if spec.data else ''}, "
        f"selector {spec.subset.selector}"
    )
    parts: list[RenderableType] = [heading, ""]
    parts += [_sizes_table(spec) if isinstance(search.space, str) else _space_table(search.space), ""]
    if isinstance(search, SupernetSearch):
        parts.append("Search: each repeat finds an architecture. If they differ, a playoff ranks them.")
    elif needs_no_search(spec):
        unless = ", unless the model has choices" if ":" in spec.network else ""
        parts.append(f"Search: none, since the space has one configuration{unless}.")
    elif search.algorithm == "auto":
        rungs = [bracket.rungs[0] for bracket in _brackets(spec)]
        runs = [f"{each.size} of {each.length / search.max_epochs:.0%}" for each in rungs]
        rows = sum(each.size * each.length for each in rungs)
        parts.append(
            f"Search: {totals['trials']} short runs ({', '.join(runs)} of a training), which train on "
            f"as many rows as {rows:.3g} full-data epochs. On little data they are longer."
        )
    else:
        parts += [_brackets_table(_brackets(spec)), ""]
        parts.append(
            f"Search: {totals['configurations']} configurations in {totals['trials']} trials and "
            f"{totals['epochs']} epochs, which train on as many rows as "
            f"{totals['epochs'] * spec.subset.fraction:.4g} full-data epochs."
        )
    length = f" for {spec.final.epochs} epochs each" if spec.final.epochs else ""
    final = (
        f"the top {totals['finalists']}{length} on all the data"
        if totals["finalists"]
        else "none, so no model is kept"
    )
    if totals["finalists"] and spec.final.pretrain:
        final += f", after {spec.final.pretraining_epochs or 'ten times as many'} epochs on a subset"
    if totals["finalists"] > 1 and spec.final.race:
        final += "; they race, and the losers stop early"
    if _plan(spec).final.top == "auto" and totals["configurations"] > 1:
        final += f"; up to {MAX_AUTO_FINALISTS}, if workers would otherwise be idle"
    return Group(*parts, f"Final: {final}.")


def _space_table(space: Space) -> Table:
    made = table("Parameter", "Values")
    constants = {}
    for name, parameter in space.items():
        if isinstance(parameter, Constant) and not parameter.when:
            constants[name] = parameter.value
        else:
            made.add_row(printable(name), printable(_describe(parameter)))
    made.add_row("(constant)", config_line(constants))
    return made


def _sizes_table(spec: StudySpec) -> Table:
    def sizes(gpu: bool) -> dict[str, Any]:
        sized = sized_for(spec, gpu)
        shown = {"channels", "cells", "repeats", "epochs", "tune_epochs", "playoff_epochs"}
        final = {f"final.config.{name}": sized.final.config[name] for name in ("channels", "cells")}
        return sized.search.model_dump(include=shown) | final | {"final.epochs": sized.final.epochs}

    made, on_gpu = table("Size", "On CPUs", "On a GPU"), sizes(gpu=True)
    for name, value in sizes(gpu=False).items():
        made.add_row(name, str(value), str(on_gpu[name]))
    return made


def _brackets_table(brackets: list[Bracket]) -> Table:
    made = table("Bracket", "Configurations @ epochs", "Epochs trained")
    for number, bracket in enumerate(brackets[:MAX_BRACKETS_SHOWN]):
        rungs = [f"{rung.size} @ {rung.epochs}" for rung in bracket.rungs]
        made.add_row(str(number), (" -> " if bracket.promotes else " + ").join(rungs), str(bracket.epochs))
    if hidden := brackets[MAX_BRACKETS_SHOWN:]:
        made.add_row(
            "...", f"{len(hidden)} more brackets", str(as_epochs(sum(each.epochs for each in hidden)))
        )
    return made


def _describe(parameter: Parameter) -> str:
    if isinstance(parameter, Constant):
        text = repr(parameter.value)
    elif isinstance(parameter, Choice):
        text = f"one of {parameter.choices}"
    else:
        scale = ", log scale" if parameter.log else ""
        text = f"{parameter.type} from {parameter.low:g} to {parameter.high:g}{scale}"
        text += f", in steps of {parameter.step:g}" if parameter.step else ""
        text += f", around {parameter.mean:g} with deviation {parameter.std:g}" if parameter.std else ""
    return text + "".join(f", when {parent} in {values}" for parent, values in parameter.when.items())
