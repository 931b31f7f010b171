"""Studies and trials, as text and tables."""

from collections.abc import Iterable
from datetime import UTC, datetime

from rich import box
from rich.table import Table

from tithe.cli.front import front_lines, further_metrics
from tithe.hyperparameters import Config, dotted, is_architecture
from tithe.records.insights import Insights
from tithe.records.studies import Best, Study
from tithe.records.trials import Trial
from tithe.spec.objectives import built_in
from tithe.spec.problems import printable
from tithe.spec.space import identity

MAX_NOTES = 10


def duration(seconds: float) -> str:
    """Write seconds as people read them."""
    if seconds < 59.95:
        return f"{seconds:.1f} s"
    minutes, whole_seconds = divmod(round(seconds), 60)
    return f"{minutes} min {whole_seconds} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"


def score(value: float | None, study: Study) -> str:
    """Write a value of the study's objective."""
    if value is None:
        return "-"
    if (known := built_in(study.plan["objective"], study.plan["direction"])) and known.is_share:
        return f"{value:.2%}"
    return f"{value:.4g}" if abs(value) < 1e4 else f"{value:,.0f}"


def plain(text: str) -> str:
    """Make text of several lines safe for a terminal."""
    return "\n".join(printable(line) for line in text.expandtabs().splitlines())


def table(*headers: str) -> Table:
    """Make an empty table with these headers."""
    made = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for header in headers:
        made.add_column(header, overflow="fold")
    return made


def config_line(config: Config) -> str:
    """Write a configuration on one line."""
    shown = (
        f"{name}={value:.4g}" if isinstance(value, float) else f"{name}={value}"
        for name, value in dotted(config).items()
    )
    return printable(" ".join(shown))


def progress_line(study: Study) -> str:
    """Say on one line how far a study has come."""
    progress = study.progress
    if study.state == "queued":
        return f"queued: {study.status}" if study.status else "queued"
    if study.status:
        return study.status
    if progress.phase == "starting":
        return "starting workers" if study.data else "preparing the code and data"
    parts = [f"{progress.phase}: {progress.trials_done}/{progress.trials_planned} trials"]
    if progress.trials_failed:
        parts.append(f"{progress.trials_failed} failed")
    if study.best:
        parts.append(f"best so far {score(study.best.validation_score, study)}")
    if progress.expected_end:
        seconds = (progress.expected_end - datetime.now(UTC)).total_seconds()
        parts.append(
            f"about {duration(round(seconds))} left".replace(".0 s", " s") if seconds >= 1 else "finishing"
        )
    return ", ".join(parts)


def study_report(study: Study, insights: Insights | None = None) -> str:
    """Describe a study and its result."""
    cost, progress = study.cost, study.progress
    lines = [f"{study.name} ({study.id}): {progress_line(study) if study.active else study.state}"]
    if study.status and not study.active:
        lines[0] += f", {study.status}"
    if study.warning and not study.active:
        lines[0] += f", but {study.warning}"
    if study.error:
        lines.append(f"Error   {plain(study.error)}")
    if (extension := study.extension) and not study.active:
        trials = f" of {extension.trials} trials" if extension.trials else ""
        lines.append(f"Kept    the result below; `tithe resume {study.id}` finishes the extension{trials}")
    objective = printable(study.plan["objective"].rpartition(":")[2].replace("-", " "))
    split = "" if "train" in study.plan else "validation "
    if final := study.final:
        validated = score(final.validation_score, study)
        if final.test_score is not None:
            scores = f"test {objective} {score(final.test_score, study)}, validation {validated}"
        elif final.test_accuracy is not None:
            scores = f"test accuracy {final.test_accuracy:.2%}, validation {validated}"
        else:
            scores = f"{objective} {validated}"
        scores += further_metrics(final, study)
        lines += [f"Model   {scores}, after {_effort(final, study)}", *_configuration(final, study)]
    for start in study.starts:
        lines.append(
            f"Yours   validation {score(start.validation_score, study)}, after {_effort(start, study)}"
        )
        lines += _configuration(start, study)
    if (
        (best := study.best)
        and best.phase != "final"
        and not (final and final.trial == best.trial and study.plan.get("train"))
    ):
        lines.append(
            f"Search  best {split}{objective} {score(best.validation_score, study)}"
            f"{further_metrics(best, study)}, after {_effort(best, study)}"
        )
        same = final and (
            identity(final.config) == identity(best.config)
            or (best.architecture and final.architecture == best.architecture)
        )
        lines += ["        the same one"] if same else _configuration(best, study)
    lines += front_lines(study, lambda point: (_effort(point, study), _configuration(point, study)))
    if study.baseline is not None:
        tested = (
            f"test {score(final.test_baseline, study)}, " if final and final.test_baseline is not None else ""
        )
        lines.append(
            f"Guess   the baseline of a constant guess is {tested}validation {score(study.baseline, study)}"
        )
    if study.selector:
        lines.append(f"Subsets {study.selector.name}: {study.selector.reason}")
    if study.wrong_labels:
        lines.append(
            f"Labels  about {study.wrong_labels:.0%} may be wrong; the export's suspects.csv lists them"
        )
    notes = study.data.notes if study.data else []
    lines += [f"Data    {printable(note)}" for note in notes[:MAX_NOTES]]
    lines += [f"        and {len(notes) - MAX_NOTES} more, in `tithe logs`"] if notes[MAX_NOTES:] else []
    if progress.trials_done:
        tried = "searches" if study.plan["search"]["algorithm"] == "darts-pt" else "configurations"
        failed = f", {progress.trials_failed} failed" if progress.trials_failed else ""
        failed += (
            f", and refused {progress.trials_refused} for the constraints" if progress.trials_refused else ""
        )
        lines.append(f"Tried   {progress.configurations} {tried} in {progress.trials_done} trials{failed}")
        selecting = cost.selection_seconds / cost.worker_seconds if cost.worker_seconds else 0
        lines.append(
            f"Cost    {duration(cost.wall_seconds)} in all: search {duration(cost.search_seconds)} "
            f"({selecting:.0%} of it selection), final training {duration(cost.final_seconds)}"
            + (f"; the work of {cost.trainings:.1f} trainings" if cost.trainings else "")
        )
    lines += _insight_lines(insights) if insights else []
    if study.active and study.dashboard:
        lines.append(f"Ray     {study.dashboard}")
    return "\n".join(lines)


def _insight_lines(insights: Insights) -> list[str]:
    lines = []
    if insights.time:
        parts = insights.time.model_dump(exclude={"workers"})
        shares = (f"{name} {seconds / sum(parts.values()):.0%}" for name, seconds in parts.items())
        lines.append(f"Workers {', '.join(shares)}")
    if saving := insights.saving:
        lines.append(
            f"Saving  an estimated {saving.search:.1f}x in the search and {saving.study:.1f}x "
            "in all, against full data"
        )
    if len(insights.finalists) > 1:
        places = ", ".join(str(each.final_rank) for each in insights.finalists)
        lines.append(
            f"Ranking the search's best {len(insights.finalists)} finalists came {places} on all the data"
        )
    if insights.classes:
        ends = [*insights.classes[:-1][:3], insights.classes[-1]]
        shown = [f"{printable(each.name)} {each.of_subsets / each.of_data:.2f}x" for each in ends]
        lines.append(f"Classes the subsets favour {', '.join(shown[:-1])}; and least {shown[-1]}")
    return lines


def _effort(best: Best, study: Study) -> str:
    subset = study.plan["subset"]
    if not best.epochs:  # the user's loop counted none
        return "one call" if best.phase != "search" or subset["selector"] == "full" else "one call on subsets"
    if best.phase == "search" and subset["selector"] != "full" and best.fraction != 1:
        share = 100 * (best.fraction or subset["fraction"])
        return f"{best.epochs} epochs on {subset['selector']} {share:.3g}% subsets"
    ratio = f" (Q {best.q:.3g})" if best.q and best.phase == "final" else ""
    ratio += ", corrected for wrong labels" if best.corrected_for else ""
    if not (before := best.pretraining):
        return f"{best.epochs} epochs on all the data{ratio}"
    return (
        f"{min(before.epochs, best.epochs)} epochs on {before.fraction * 100:.3g}% (Q {before.q:.3g}) "
        f"and {max(best.epochs - before.epochs, 0)} on all the data{ratio}"
    )


def _configuration(best: Best, study: Study) -> list[str]:
    """What was found. The space's constants are in the spec already."""
    space = study.plan["search"]["space"]
    constants = (
        {name: each["value"] for name, each in space.items() if "value" in each}
        if isinstance(space, dict)
        else {}
    )
    found = {
        name: value
        for name, value in dotted(best.config).items()
        if name not in constants or constants[name] != value
    }
    settings = {
        name: value
        for name, value in (found or best.config).items()
        if not (best.architecture and is_architecture(name))
    }
    chosen = config_line(best.architecture) if isinstance(best.architecture, dict) else best.architecture
    return [f"        {printable(line)}" for line in (chosen, config_line(settings)) if line]


def studies_table(studies: Iterable[Study]) -> Table:
    """List studies, one to a row."""
    made = table("Id", "Name", "Owner", "State", "Trials", "Best", "Test", "Time")
    made.columns[0].no_wrap = True
    for study in studies:
        made.add_row(
            study.id,
            study.name,
            study.owner,
            f"{study.state}, not extended" if study.extension and not study.active else study.state,
            f"{study.progress.trials_done}/{study.progress.trials_planned}",
            score(study.best.validation_score if study.best else None, study),
            score(study.final.test_score if study.final else None, study),
            duration(study.cost.wall_seconds),
        )
    return made


def trials_table(study: Study, trials: list[Trial]) -> Table:
    """Settings that every trial shares are left out."""
    made = table("Trial", "Phase", "Epochs", "Validation", "Time", "Configuration")
    configs = [dotted(trial.config) for trial in trials]
    names = {name for config in configs for name in config}
    shared = {name for name in names if len({identity(config.get(name)) for config in configs}) == 1}
    for trial, config in zip(trials, configs, strict=True):
        varied = {name: value for name, value in config.items() if name not in shared}
        varied |= dotted({"architecture": trial.architecture}) if trial.architecture else {}
        error = f"\n{printable(trial.error.splitlines()[0])}" if trial.error else ""
        made.add_row(
            str(trial.number),
            trial.phase,
            (f"{trial.start_epoch}-{trial.epochs}" if trial.start_epoch else str(trial.epochs))
            + (f" on {trial.fraction:.0%}" if trial.fraction else ""),
            score(trial.validation_score, study) if trial.succeeded else trial.state,
            duration(trial.seconds),
            config_line(varied) + error,
        )
    return made
