"""Each feature through the CLI, Python, REST and the page, on a usual input and on one ten times as large.

All talk to one running service. The data is made up, and the trainings are short, so that overhead shows.
"""

import argparse
import io
import json
import os
import secrets
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, redirect_stderr, suppress
from functools import partial
from pathlib import Path

import httpx
import numpy as np
import psutil
from playwright.sync_api import sync_playwright

import tithe
from benchmarks.common import REPEATS, hardware, print_table
from tithe.settings import Settings
from tithe.spec import load_spec
from tithe.store.schema import connect
from tithe.store.studies import Store

ROWS, COLUMNS, WRONG_SHARE, TRIALS, STUDIES = 5000, 20, 0.3, 12, 20
POLL_SECONDS = 0.1
INTERFACES = ("CLI", "Python", "REST", "Page")
USERS_CODE = """
from torch import nn
from tithe.nas import Choice

def train(config, trial):
    for epoch in trial.epochs():
        trial.report(loss=abs(config["lr"] - 0.003) + 1 / (epoch + 1))

def build(config, data):
    blocks = (Choice({"linear": nn.Linear(32, 32), "relu": nn.ReLU()}, name=name) for name in "abc")
    return nn.Sequential(nn.Linear(data.shape[0], 32), *blocks, nn.Linear(32, data.classes))
"""
RATE = {"lr": {"low": 1e-3, "high": 1e-2, "log": True}}
SPACE = RATE | {"optimizer": "adam", "batch_size": 128}
KINDS = {  # the multiple of the usual rows, and sections of the spec
    "A table": (1, {}),
    "A table with ten times the rows": (10, {}),
    "An own loop": (0, {"model": None, "train": "users:train", "objective": "loss"}),
    "Several objectives": (1, {"objective": ["accuracy", "latency"]}),
    "Choices": (1, {"model": "users:build"}),
}


def write_spec(folder, size, sections, trials=TRIALS):
    """Each has rows of its own, which no earlier study has left in the cache."""
    number, code = len(list(folder.glob("*.json"))), folder / "code"
    space = (
        RATE
        if "train" in sections
        else SPACE | ({} if "model" in sections else {"hidden": {"choices": [32, 64]}})
    )
    document = {"name": f"timed {number}", "model": "mlp", "code": str(code), "resources": {"gpus": 0}}
    document |= {"search": {"space": space, "trials": trials, "max_epochs": 3}} | sections
    if size:
        rng = np.random.default_rng(number)
        values = rng.normal(size=(size * ROWS, COLUMNS))
        wrong = rng.random(len(values)) < WRONG_SHARE
        labels = np.where(wrong, rng.integers(4, size=len(values)), values[:, :4].argmax(axis=1))
        header = ",".join([*(f"x{each}" for each in range(COLUMNS)), "label"])
        document["data"] = source = str(folder / f"{number}.csv")
        formats = ["%.4f"] * COLUMNS + ["class %d"]
        np.savetxt(source, np.column_stack([values, labels]), formats, ",", header=header, comments="")
    (spec := folder / f"{number}.json").write_text(json.dumps(document))
    return spec


def command(*arguments):
    line = [sys.executable, "-m", "tithe", *map(str, arguments)]
    return subprocess.run(line, check=True, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL).stdout


def cpu_seconds():
    """Of this process and all below it, with those that have ended."""
    total = 0
    for process in (own := psutil.Process(), *own.children(recursive=True)):
        with suppress(psutil.NoSuchProcess):
            total += sum(process.cpu_times()[:4])
    return total


def timed(clock, action, repeats=1):
    times = []
    for _ in range(repeats):
        started = clock()
        action()
        times.append(clock() - started)
    return f"{statistics.median(times):.2f} s"


@contextmanager
def service(folder):
    """Gives an HTTP client of `tithe serve`, and points the CLI and `tithe.run` at that."""
    os.environ |= {"TITHE_HOME": str(folder), "TITHE_TOKEN": (token := secrets.token_hex(32))}
    line = [sys.executable, "-m", "tithe", "serve", "--port", "0"]
    with subprocess.Popen(line, stderr=subprocess.DEVNULL) as server:
        try:
            while not (address := Settings().paths.url_file).exists():
                if server.poll() is not None:
                    sys.exit("the service did not start")
                time.sleep(POLL_SECONDS)
            os.environ["TITHE_URL"] = url = address.read_text()
            headers, hooks = (
                {"Authorization": f"Bearer {token}"},
                {"response": [httpx.Response.raise_for_status]},
            )
            yield httpx.Client(
                base_url=f"{url}/v1", headers=headers, event_hooks=hooks, timeout=60, trust_env=False
            )
        finally:
            server.terminate()


def run_in_python(spec):
    with redirect_stderr(io.StringIO()):
        return tithe.run(spec).id


def run_by_rest(http, spec):
    study = http.post("/studies", content=spec.read_bytes()).json()
    while study["state"] in ("queued", "running"):
        time.sleep(POLL_SECONDS)
        study = http.get(f"/studies/{study['id']}").json()
    if study["error"]:
        sys.exit(study["error"])


def time_studies(clock, folder, http):
    ways = [partial(command, "submit", "--watch"), run_in_python, partial(run_by_rest, http)]
    rows = [
        [name, *(timed(clock, partial(way, write_spec(folder, *kind))) for way in ways)]
        for name, kind in KINDS.items()
    ]
    print_table(["A whole study", *INTERFACES[:3]], rows)


def add_cancelled_studies(spec, count):
    store, spec = Store(connect(Settings())), load_spec(spec)
    for _ in range(count):
        store.cancel(store.add(spec, "no controller").id)


@contextmanager
def signed_in_page():
    """Gives a function that loads a view afresh, and waits until it shows some elements."""
    url = os.environ["TITHE_URL"]
    with sync_playwright() as playwright:
        only_loopback = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=[only_loopback])
        (page := browser.new_page()).goto(url)
        page.get_by_label("Token").fill(os.environ["TITHE_TOKEN"])
        page.keyboard.press("Enter")

        def show(view, *selectors):
            page.goto(f"{url}/?{secrets.token_hex(4)}#{view}")
            for selector in selectors:
                page.wait_for_selector(selector, timeout=120_000)

        yield show


def features(folder, http, show, spec, study, other):
    """What each interface does for each feature, or None where it has no way."""
    client, path = tithe.Client(), f"/studies/{study}"
    new_folder, new_name = partial(tempfile.mkdtemp, dir=folder), partial(secrets.token_hex, 4)
    shown = (path, f"{path}/provenance", f"{path}/insights?importance=false")
    return {
        "check": [partial(command, "check", spec), None, None, None],
        "ls, with a search": [
            partial(command, "ls", "timed"),
            lambda: list(client.studies("timed")),
            partial(http.get, "/studies?q=timed&limit=1000"),
            partial(show, "?q=timed", "#studies td"),
        ],
        "show": [
            partial(command, "show", study),
            lambda: (client.study(study), client.provenance(study), client.insights(study, importance=False)),
            lambda: list(map(http.get, shown)),
            partial(show, study, "#trials td"),
        ],
        "compare": [
            partial(command, "compare", study, other),
            partial(client.compare, study, other),
            partial(http.get, f"/comparison?study={study}&study={other}"),
            partial(show, f"compare?study={study}&study={other}", "#comparison td"),
        ],
        "labels": [
            None,
            None,
            partial(http.get, f"{path}/labels"),
            partial(show, study, "text=Labels that may be wrong"),
        ],
        "export": [
            lambda: command("export", study, new_folder()),
            lambda: client.download(study, new_folder()),
            partial(http.get, f"{path}/export"),
            None,
        ],
        "export --onnx": [
            lambda: command("export", study, new_folder(), "--onnx"),
            lambda: client.download(study, new_folder(), onnx=True),
            None,
            None,
        ],
        "user add": [
            lambda: command("user", "add", new_name()),
            lambda: client.add_user(new_name()),
            lambda: http.post("/users", json={"name": new_name()}),
            None,
        ],
    }


def time_features(clock, folder, http, other):
    """The large study has ten times the rows and the trials, and is among ten times the studies."""
    specs = {size: write_spec(folder, size, {}, size * TRIALS) for size in (1, 10)}
    studies, cells = {size: run_in_python(spec) for size, spec in specs.items()}, {}
    with signed_in_page() as show:
        for size, spec in specs.items():
            add_cancelled_studies(spec, size * STUDIES - len(list(tithe.Client().studies())))
            for name, actions in features(folder, http, show, spec, studies[size], other).items():
                for interface, action in zip(INTERFACES, actions, strict=True):
                    if action:
                        seconds = timed(clock, action, 1 if "onnx" in name else REPEATS)
                        cells.setdefault(name, {}).setdefault(interface, []).append(seconds)
    rows = [[name, *(" / ".join(row.get(each, "")) for each in INTERFACES)] for name, row in cells.items()]
    print_table(["Usual / ten times", *INTERFACES], rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cpu", action="store_true", help="count all processes' CPU time, on a busy machine")
    clock = cpu_seconds if parser.parse_args().cpu else time.perf_counter
    print(hardware("cpu"), "\n")
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # pip compiles what it installs, unless told not to
    with tempfile.TemporaryDirectory() as scratch, service((folder := Path(scratch)) / "home") as http:
        (folder / "code").mkdir()
        (folder / "code/users.py").write_text(USERS_CODE)
        first = run_in_python(write_spec(folder, 1, {}))  # it waits for Ray to start
        time_studies(clock, folder, http)
        time_features(clock, folder, http, first)


if __name__ == "__main__":
    main()
