"""Studies and trials, as text and tables."""

from collections.abc import Iterable
from datetime import UTC, datetime

from rich import box
from rich.table import Table

from tithe.hyperparameters import Config
from tithe.results import Best, Study, Trial
from tithe.spec.problems import printable


def duration(seconds: float) -> str:
    if seconds < 59.95:
        return f"{seconds:.1f} s"
    minutes, whole_seconds = divmod(round(seconds), 60)
    return f"{minutes} min {whole_seconds} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"


def percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.2%}"


def plain(text: str) -> str:
    return "\n".join(printable(line) for line in text.expandtabs().splitlines())


def table(*headers: str) -> Table:
    made = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for header in headers:
        made.add_column(header, overflow="fold")
    return made


def config_line(config: Config) -> str:
    shown = (
        f"{name}={value:.4g}" if isinstance(value, float) else f"{name}={value}"
        for name, value in config.items()
    )
    return printable(" ".join(shown))


def progress_line(study: Study) -> str:
    progress = study.progress
    if study.state == "queued":
        return f"queued: {study.status}" if study.status else "queued"
    if progress.phase == "starting":
        return "starting workers"
    parts = [f"{progress.phase}: {progress.trials_done}/{progress.trials_planned} trials"]
    if progress.trials_failed:
        parts.append(f"{progress.trials_failed} failed")
    if study.best:
        parts.append(f"best so far {percent(study.best.validation_accuracy)}")
    if progress.expected_end:
        seconds = (progress.expected_end - datetime.now(UTC)).total_seconds()
        parts.append(
            f"about {duration(round(seconds))} left".replace(".0 s", " s") if seconds >= 1 else "finishing"
        )
    return ", ".join(parts)


def study_report(study: Study) -> str:
    cost, progress = study.cost, study.progress
    lines = [f"{study.name} ({study.id}): {progress_line(study) if study.active else study.state}"]
    if study.status and not study.active:
        lines[0] += f", {study.status}"
    if study.error:
        lines.append(f"Error   {plain(study.error)}")
    if final := study.final:
        scores = (
            f"test accuracy {percent(final.test_accuracy)}, validation {percent(final.validation_accuracy)}"
        )
        lines += [
            f"Model   {scores}, after {final.epochs} epochs on all the data",
            *_configuration(final, study),
        ]
    if best := study.best:
        subset = study.spec["subset"]
        share = f"{subset['selector']} {subset['fraction'] * 100:g}% subsets"
        everything = subset["selector"] == "full" or best.phase == "playoff"
        effort = f"{best.epochs} epochs on {'all the data' if everything else share}"
        lines.append(f"Search  best validation accuracy {percent(best.validation_accuracy)}, after {effort}")
        same = final and (
            final.config == best.config or (best.architecture and final.architecture == best.architecture)
        )
        lines += ["        the same one"] if same else _configuration(best, study)
    if progress.trials_done:
        tried = "searches" if study.spec["search"]["algorithm"] == "darts-pt" else "configurations"
        failed = f", {progress.trials_failed} failed" if progress.trials_failed else ""
        lines.append(f"Tried   {progress.configurations} {tried} in {progress.trials_done} trials{failed}")
        selecting = cost.selection_seconds / cost.worker_seconds if cost.worker_seconds else 0
        lines.append(
            f"Cost    {duration(cost.wall_seconds)} in all: search {duration(cost.search_seconds)} "
            f"({selecting:.0%} of it selection), final training {duration(cost.final_seconds)}"
        )
    return "\n".join(lines)


def _configuration(best: Best, study: Study) -> list[str]:
    """What was found. The space's constants are in the spec already."""
    space = study.spec["search"]["space"]
    constants = (
        {name: each["value"] for name, each in space.items() if "value" in each}
        if study.spec["model"]
        else {}
    )
    found = {
        name: value
        for name, value in best.config.items()
        if name not in constants or constants[name] != value
    }
    settings = {
        name: value
        for name, value in (found or best.config).items()
        if not (best.architecture and name == "architecture")
    }
    return [f"        {printable(line)}" for line in (best.architecture, config_line(settings)) if line]


def studies_table(studies: Iterable[Study]) -> Table:
    made = table("Id", "Name", "State", "Trials", "Best", "Test", "Time")
    made.columns[0].no_wrap = True
    for study in studies:
        made.add_row(
            study.id,
            study.name,
            study.state,
            f"{study.progress.trials_done}/{study.progress.trials_planned}",
            percent(study.best.validation_accuracy if study.best else None),
            percent(study.final.test_accuracy if study.final else None),
            duration(study.cost.wall_seconds),
        )
    return made


def trials_table(trials: list[Trial]) -> Table:
    """Settings that every trial shares are left out."""
    made = table("Trial", "Phase", "Epochs", "Validation", "Time", "Configuration")
    for trial in trials:
        varied = {
            name: value
            for name, value in trial.config.items()
            if any(other.config.get(name) != value for other in trials)
        }
        varied |= {"architecture": trial.architecture} if trial.architecture else {}
        error = f"\n{printable(trial.error.splitlines()[0])}" if trial.error else ""
        made.add_row(
            str(trial.number),
            trial.phase,
            f"{trial.start_epoch}-{trial.epochs}" if trial.start_epoch else str(trial.epochs),
            percent(trial.validation_accuracy) if trial.state == "succeeded" else trial.state,
            duration(trial.seconds),
            config_line(varied) + error,
        )
    return made
