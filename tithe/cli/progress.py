import time
from collections.abc import Callable

from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn

from tithe.cli.output import say, stderr
from tithe.cli.views import progress_line
from tithe.client import Client
from tithe.records.studies import Study

LINE_SECONDS = 5.0


def follow(client: Client, study_id: str, watch: Callable[[Study], None] = lambda _: None) -> Study:
    """Show progress on stderr until the study ends: a live bar on a terminal, occasional lines elsewhere.

    `watch` is given each state of the study until then.
    """
    columns = (SpinnerColumn(), BarColumn(bar_width=16), TextColumn("{task.description}", markup=False))
    live = stderr.is_terminal
    with Progress(*columns, console=stderr, transient=True, refresh_per_second=4, disable=not live) as bar:
        task = bar.add_task("", total=None)
        said, said_at, linked = None, -LINE_SECONDS, False
        for study in client.follow(study_id):
            if not study.active:
                break
            watch(study)
            if study.dashboard and not linked:
                say(f"Ray dashboard: {study.dashboard}")
                linked = True
            progress, line = study.progress, progress_line(study)
            bar.update(
                task, description=line, completed=progress.trials_done, total=progress.trials_planned or None
            )
            news = (study.state, study.status, progress.phase, progress.trials_done)
            if not live and news != said and time.monotonic() - said_at >= LINE_SECONDS:
                say(line)
                said, said_at = news, time.monotonic()
    return study
