"""The commands that start processes on this machine, and stop them all again."""

import secrets
import signal
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from types import FrameType
from typing import TYPE_CHECKING

from tithe.cli.output import say
from tithe.cli.progress import follow
from tithe.client import Client, is_closing
from tithe.errors import TitheError
from tithe.executors.cluster import ClusterError
from tithe.executors.local_ray import LocalRay
from tithe.files import replacing
from tithe.logs import configure_logging
from tithe.records.studies import Study
from tithe.settings import Settings, stored_token

if TYPE_CHECKING:
    from tithe.service.controller import Controller

RETRY_SECONDS = 3
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def _interrupt_once() -> None:
    """The first stop signal unwinds as Ctrl-C does. Later ones cannot break off the clean-up."""

    def interrupt(_number: int, _frame: FrameType | None) -> None:
        for number in STOP_SIGNALS:
            signal.signal(number, signal.SIG_IGN)
        raise KeyboardInterrupt

    for number in STOP_SIGNALS:
        if (number, signal.getsignal(number)) != (signal.SIGHUP, signal.SIG_IGN):  # nohup stays in force
            signal.signal(number, interrupt)


@contextmanager
def private_client(settings: Settings, launching: bool) -> Iterator[tuple[Client, "Controller"]]:
    """A controller of this command's own and, if it is `launching`, a Ray too."""
    token, name = secrets.token_hex(32), f"run-{secrets.token_hex(6)}"
    settings.paths.create()
    with closing(LocalRay(settings.paths)) as ray:
        if launching and not settings.database_url:  # else Ray waits for the variable with the password
            ray.start()
        from tithe.service.controller import running_controller  # only now, so that Ray starts meanwhile

        with running_controller(settings, token, name, launching=launching, local_ray=ray) as controller:
            yield Client(controller.url, token), controller


def run_privately(
    begin: Callable[[Client], Study],
    settings: Settings,
    conclude: Callable[[Client, Study], None],
    inline: bool,
) -> None:
    """Run one study to its end, on a private Ray or `inline`. If interrupted, it is cancelled."""

    def prepare_report(study: Study) -> None:
        """Import what the report needs during the test and the export, when a CPU is idle."""
        from tithe.reports.insights import FEWEST_FOR_IMPORTANCE, import_forest

        if is_closing(study) and study.progress.trials_done >= FEWEST_FOR_IMPORTANCE:
            background.submit(import_forest)

    _interrupt_once()
    say("Running in this process" if inline else "Starting a local Ray")
    with (
        ThreadPoolExecutor(1) as background,
        private_client(settings, launching=not inline) as (client, controller),
    ):
        study = begin(client)
        try:
            if inline:
                from tithe.executors.inline import run_inline  # torch, which a controller does without

                run_inline(controller.store, settings, study.id)
                study = client.study(study.id)
            else:
                study = follow(client, study.id, prepare_report)
        except KeyboardInterrupt:
            with suppress(TitheError):  # it ended in the same moment
                client.cancel(study.id)
            study = client.study(study.id)
        conclude(client, study)


def serve_until_stopped(
    settings: Settings, host: str, port: int, ray_address: str | None, wait: float
) -> None:
    """Run a controller until a stop signal, waiting up to `wait` seconds for Ray and the store."""
    from tithe.service.controller import running_controller
    from tithe.store.schema import StoreError

    _interrupt_once()
    configure_logging(as_json=False)
    home, patient_until = settings.paths, time.monotonic() + wait
    home.create()
    token = settings.token.get_secret_value() if settings.token else stored_token(home.token_file)
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        while True:
            try:
                controller = stack.enter_context(
                    running_controller(settings, token, host=host, port=port, ray_address=ray_address)
                )
                break
            except (ClusterError, StoreError) as error:
                if time.monotonic() >= patient_until:
                    raise
                say(f"Waiting: {error}")
                time.sleep(RETRY_SECONDS)
        stack.callback(home.url_file.unlink, missing_ok=True)
        with replacing(home.url_file) as scratch:
            scratch.write_text(controller.url)
        say(f"Tithe is listening on {controller.url}; open it in a browser to see your studies")
        say(f"Token: {'from TITHE_TOKEN' if settings.token else f'in {home.token_file}'}")
        say(
            "Ray dashboard: "
            f"{controller.ray_url}{'' if ray_address else f' (its token is in {home.root}/ray/token)'}"
        )
        threading.Event().wait()
