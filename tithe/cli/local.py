"""The commands that start processes on this machine, and stop them all again."""

import logging
import secrets
import signal
import threading
from contextlib import suppress
from types import FrameType

from tithe.cli.output import say
from tithe.cli.progress import follow
from tithe.client import Client
from tithe.errors import TitheError
from tithe.files import replacing
from tithe.results import Study
from tithe.service.controller import running_controller
from tithe.settings import Settings, stored_token
from tithe.spec import StudySpec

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


def run_privately(spec: StudySpec, settings: Settings) -> Study:
    """Run one study to its end. If interrupted, it comes back cancelled."""
    _interrupt_once()
    settings.paths.create()
    token = secrets.token_hex(32)
    say("Starting a local Ray")
    with running_controller(settings.paths, token, owner=f"run-{secrets.token_hex(6)}") as controller:
        client = Client(controller.url, token)
        study = client.submit(spec)
        try:
            return follow(client, study.id)
        except KeyboardInterrupt:
            with suppress(TitheError):  # it ended in the same moment
                client.cancel(study.id)
            return client.study(study.id)


def serve_until_stopped(settings: Settings, host: str, port: int, ray_address: str | None) -> None:
    _interrupt_once()
    logging.basicConfig(format="%(asctime)s %(message)s")
    home = settings.paths
    home.create()
    token = settings.token.get_secret_value() if settings.token else stored_token(home.token_file)
    with (
        suppress(KeyboardInterrupt),
        running_controller(home, token, host=host, port=port, ray_address=ray_address) as controller,
    ):
        try:
            with replacing(home.url_file) as scratch:
                scratch.write_text(controller.url)
            say(f"Tithe is listening on {controller.url} (API reference at {controller.url}/docs)")
            say(f"Token: {'from TITHE_TOKEN' if settings.token else f'in {home.token_file}'}")
            say(f"Ray dashboard: {controller.ray_url}")
            threading.Event().wait()
        finally:
            home.url_file.unlink(missing_ok=True)
