"""Studies and trials, as text and tables."""

from collections.abc import Iterable
from datetime import UTC, datetime

from rich import box
from rich.table import Table

from tithe.hyperparameters import Config
from tithe.results import Study, Trial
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
    cost, progress, subset = study.cost, study.progress, study.spec["subset"]
    lines = [f"{study.name} ({study.id}): {progress_line(study) if study.active else study.state}"]
    if study.status and not study.active:
        lines[0] += f", {study.status}"
    if study.error:
        lines.append(f"Error   {plain(study.error)}")
    if study.final:
        final = study.final
        lines.append(
            f"Model   test accuracy {percent(final.test_accuracy)}, "
            f"validation {percent(final.validation_accuracy)}, after {final.epochs} epochs on all the data"
        )
        lines.append(f"        {config_line(final.config)}")
    if study.best:
        rows = (
            "all the data"
            if subset["selector"] == "full"
            else f"{subset['selector']} {subset['fraction'] * 100:g}% subsets"
        )
        lines.append(
            f"Search  best validation accuracy {percent(study.best.validation_accuracy)}, "
            f"after {study.best.epochs} epochs on {rows}"
        )
        same = study.final and study.final.config == study.best.config
        lines.append(f"        {'the same configuration' if same else config_line(study.best.config)}")
    if progress.trials_done:
        failed = f", {progress.trials_failed} failed" if progress.trials_failed else ""
        lines.append(
            f"Tried   {progress.configurations} configurations in {progress.trials_done} trials{failed}"
        )
        share = cost.selection_seconds / cost.worker_seconds if cost.worker_seconds else 0
        lines.append(
            f"Cost    {duration(cost.wall_seconds)} in all: search {duration(cost.search_seconds)} "
            f"({share:.0%} of it selection), final training {duration(cost.final_seconds)}"
        )
    return "\n".join(lines)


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
