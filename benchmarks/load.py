"""What a page of studies or trials costs as the store grows, with 20 clients and a study running."""

import argparse
import random
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import numpy as np

from benchmarks.common import hardware, print_table
from tests.processes import eventually, serving
from tithe.settings import Settings
from tithe.store.schema import connect, studies, trials

CLIENTS, PAGE = 20, 100
MARKS = {"studies": b'"finished_at"', "trials": b'"config_id"'}  # each item has one
SEED_STUDY = {
    "data": "digits",
    "model": "mlp",
    "search": {"trials": 100, "max_epochs": 1},
    "final": {"top": 0},
}
LONG_STUDY = SEED_STUDY | {
    "search": {"trials": 10_000, "max_epochs": 81, "min_epochs": 81, "algorithm": "hyperband"},
    "resources": {"parallel": 1},
}


def copy_until(engine, original, ids, count):
    """Copies of a real study, with its 100 trials."""
    with engine.begin() as connection:
        study = dict(connection.execute(studies.select().where(studies.c.id == original)).one()._mapping)
        rows = [
            dict(row._mapping)
            for row in connection.execute(trials.select().where(trials.c.study_id == original))
        ]
        while len(ids) < count:
            ids.append(f"copy{len(ids)}")
            connection.execute(
                studies.insert(), study | {"id": ids[-1], "position": None, "request_key": None, "job": None}
            )
            connection.execute(trials.insert(), [row | {"study_id": ids[-1]} for row in rows])


def browse(url, token, ids, seed, duration):
    """Items are counted and not parsed, or clients would wait for each other and not for the service."""
    rng, seconds, errors = random.Random(seed), {kind: [] for kind in MARKS}, 0
    headers = {"Authorization": f"Bearer {token}"}
    with httpx.Client(base_url=url, headers=headers, timeout=60, trust_env=False) as http:
        until = time.monotonic() + duration
        while time.monotonic() < until:
            paths = {
                "studies": f"/v1/studies?cursor={rng.randint(PAGE + 1, len(ids) + 1)}",
                "trials": f"/v1/studies/{rng.choice(ids)}/trials",
            }
            for kind, path in paths.items():
                answer = http.get(path)
                seconds[kind].append(answer.elapsed.total_seconds())
                errors += answer.status_code != 200 or answer.content.count(MARKS[kind]) != PAGE
    return seconds, errors


def measure(service, token, ids, duration):
    """Each kind of page's median and 95th percentile; the controller's CPU time; requests; and errors."""
    started = sum(service.process.cpu_times()[:2])
    with ThreadPoolExecutor(CLIENTS) as pool:
        clients = list(pool.map(lambda seed: browse(service.url, token, ids, seed, duration), range(CLIENTS)))
    cpu = sum(service.process.cpu_times()[:2]) - started
    pages = [[each for seconds, _ in clients for each in seconds[kind]] for kind in MARKS]
    times = ["{:.0f} ms, {:.0f} ms".format(*1000 * np.quantile(each, [0.5, 0.95])) for each in pages]
    requests = sum(map(len, pages))
    return [*times, f"{1000 * cpu / requests:.1f} ms", requests, sum(errors for _, errors in clients)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=15, help="of reading, at each size")
    duration, rows = parser.parse_args().seconds, []
    with tempfile.TemporaryDirectory() as folder, serving(Path(folder)) as service:
        ids, engine = [service.run(SEED_STUDY)[0].id], connect(Settings(home=service.home.root))
        token = service.client.add_user("reader", "viewer").token  # which is looked up at each request
        running = service.client.submit(LONG_STUDY).id
        done = lambda: service.client.study(running).progress.trials_done  # noqa: E731
        eventually(done)
        for count in (100, 1000):
            copy_until(engine, ids[0], ids, count)
            before = done()
            rows.append([count, 100 * count, *measure(service, token, ids, duration), done() - before])
        assert service.client.cancel(running).progress.trials_failed == 0
        peaks = [trial.worker.peak_memory_bytes for trial in service.client.trials(ids[0])]
    print(hardware("cpu"), "\n")
    print(f"One worker's peak: {peaks[9] / 1e6:.0f} MB after 10 trials, {peaks[-1] / 1e6:.0f} MB after 100\n")
    pages = ["Page of studies: median, 95%", "Page of trials"]
    totals = ["Controller's CPU for a page", "Requests", "Errors", "Trials run meanwhile"]
    print_table(["Studies", "Trials", *pages, *totals], rows)


if __name__ == "__main__":
    main()
