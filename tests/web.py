"""A browser, a controller with no launcher, a TLS proxy and studies, for the page's tests and benchmark."""

import math
import random
import shutil
import socket
import subprocess
import threading
from contextlib import contextmanager
from datetime import timedelta

import uvicorn
from playwright.sync_api import sync_playwright

from tests.bench import Bench
from tests.processes import eventually
from tests.specs import ROOT, spec_of
from tithe.client import Client
from tithe.records.measurements import Measurement
from tithe.service.api import create_app
from tithe.store.schema import trials
from tithe.store.studies import Store, trial_columns

TOKEN = "the-admins-token"
BROWSER = shutil.which("chromium")


@contextmanager
def headless_browser():
    with sync_playwright() as playwright:
        only_loopback = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        yield playwright.chromium.launch(executable_path=BROWSER, args=[only_loopback])


def sign_in(page, url, token=TOKEN):
    page.goto(url)
    page.get_by_label("Token").fill(token)
    page.keyboard.press("Enter")


class Site:
    """A real HTTP server. Between `listen` and `serve` it takes connections and answers none."""

    def __init__(self, engine, home):
        self.engine, self.home, self.store, self.port = engine, home, Store(engine), 0
        self._app = create_app(self.store, str(home.root / "studies"), TOKEN, "test", lambda: None)
        self.listen()
        self.serve()
        self.url = f"http://127.0.0.1:{self.port}"
        self.client = Client(self.url, TOKEN)

    def listen(self):
        self._listener = socket.create_server(("127.0.0.1", self.port))
        self.port = self._listener.getsockname()[1]

    def serve(self):
        # A connection that was accepted during `close` could be kept alive by the page's polling.
        closing = {"headers": [("Connection", "close")], "timeout_graceful_shutdown": 2}
        self._server = uvicorn.Server(uvicorn.Config(self._app, log_level="error", **closing))
        self._thread = threading.Thread(target=self._server.run, args=([self._listener],), daemon=True)
        self._thread.start()

    def close(self):
        self._server.should_exit = True
        self._thread.join()

    def study(self, owner="admin", **sections):
        """A queued study of `descent`, unless it has a model."""
        if "model" not in sections:
            own_loop = {"train": f"{__name__}:descent", "objective": "loss", "data": None, "model": None}
            sections = own_loop | {"search": descent_search(), "code": str(ROOT)} | sections
        return Bench(self.engine, self.home, self.store.add(spec_of(**sections), "test", owner=owner).id)


def descent(config, trial):
    config = dict(config)
    if config.get("trouble") == "raise":
        raise ValueError("this setting is broken")
    for epoch in trial.epochs():
        distance = abs(config["x"] - 0.8)
        trial.report(loss=distance + 1 / (epoch + 1), joules=config["x"], rising=epoch)


def descent_search(trials=4, **space):
    space = {"x": {"low": 0.0, "high": 1.0}} | space
    return {"algorithm": "hyperband", "trials": trials, "min_epochs": 3, "max_epochs": 3, "space": space}


def add_trials(bench, count):
    """Give a study so many in all: its first that succeeded, with other settings, scores and times."""
    stored, rng, rows = bench.store.all_trials(bench.id), random.Random(0), []
    first = next(trial for trial in stored if trial.succeeded)
    for number in range(len(stored), count):
        config = {name: rng.random() for name in ("x", "y", "z")}
        loss = abs(config["x"] - 0.8) + math.sqrt(config["y"]) / 4
        curve = [
            Measurement({"loss": loss + 1 / epoch, "joules": config["x"]}, epoch) for epoch in range(1, 10)
        ]
        trial = first.updated(
            number=number,
            config_id=number,
            config=config,
            measurements=curve,
            validation_score=curve[-1].metrics["loss"],
            started_at=first.started_at + timedelta(seconds=number),
            seconds=7.5,
            worker=first.worker.model_copy(update={"pid": number % 8}),
        )
        rows.append({"study_id": bench.id, "number": number, **trial_columns(trial)})
    with bench.store.engine.begin() as connection:
        connection.execute(trials.insert(), rows)


@contextmanager
def tls_proxy(folder, upstream):
    """nginx, with the location that docs/watching.md gives. It yields the page's address."""
    location = (ROOT / "docs/watching.md").read_text().partition("```nginx")[2].partition("```")[0]
    certificate = "req -x509 -newkey rsa:2048 -nodes -subj /CN=127.0.0.1 -keyout key.pem -out cert.pem"
    subprocess.run(["openssl", *certificate.split()], cwd=folder, check=True, capture_output=True)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    temporary = " ".join(
        f"{each}_temp_path .;" for each in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    )
    (folder / "nginx.conf").write_text(
        f"""daemon off; master_process off; pid nginx.pid; events {{}}
        http {{ access_log off; {temporary} server {{
            listen 127.0.0.1:{port} ssl; ssl_certificate cert.pem; ssl_certificate_key key.pem;
            {location.replace("http://127.0.0.1:8484", upstream)}
        }} }}"""
    )
    with subprocess.Popen(["nginx", "-e", "stderr", "-p", folder, "-c", "nginx.conf"]) as proxy:
        try:
            eventually(lambda: (folder / "nginx.pid").exists() or proxy.poll() is not None)
            yield f"https://127.0.0.1:{port}/team/tithe/"
        finally:
            proxy.terminate()
