"""What a page of studies or trials costs as the store grows, with 20 clients and a study running."""

import argparse
import random
import statistics
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx

from benchmarks.common import hardware, print_table
from tests.processes import eventually, serving
from tithe.settings import Settings
from tithe.store.schema import connect, studies, trials

CLIENTS, SECONDS, PAGE = 20, 15, 100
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


def browse(service, ids, seed):
    rng, seconds, errors, until = (
        random.Random(seed),
        {"studies": [], "trials": []},
        0,
        time.monotonic() + SECONDS,
    )
    with httpx.Client(
        base_url=service.url,
        headers={"Authorization": f"Bearer {service.token}"},
        timeout=60,
        trust_env=False,
    ) as http:
        while time.monotonic() < until:
            paths = {
                "studies": f"/v1/studies?cursor={rng.randint(PAGE + 1, len(ids) + 1)}",
                "trials": f"/v1/studies/{rng.choice(ids)}/trials",
            }
            for kind, path in paths.items():
                answer = http.get(path)
                seconds[kind].append(answer.elapsed.total_seconds())
                errors += answer.status_code != 200 or len(answer.json()["items"]) != PAGE
    return seconds, errors


def main():
    argparse.ArgumentParser(description=__doc__).parse_args()
    rows = []
    with tempfile.TemporaryDirectory() as folder, serving(Path(folder)) as service:
        ids, engine = [service.run(SEED_STUDY)[0].id], connect(Settings(home=service.home.root))
        running = service.client.submit(LONG_STUDY).id
        done = lambda: service.client.study(running).progress.trials_done  # noqa: E731
        eventually(done)
        for count in (100, 1000):
            copy_until(engine, ids[0], ids, count)
            before = done()
            with ThreadPoolExecutor(CLIENTS) as pool:
                clients = list(pool.map(lambda seed: browse(service, ids, seed), range(CLIENTS)))
            pages = [
                [each for seconds, _ in clients for each in seconds[kind]] for kind in ("studies", "trials")
            ]
            medians = [f"{1000 * statistics.median(each):.0f} ms" for each in pages]
            rows.append(
                [
                    count,
                    100 * count,
                    *medians,
                    sum(map(len, pages)),
                    sum(errors for _, errors in clients),
                    done() - before,
                ]
            )
        assert service.client.cancel(running).progress.trials_failed == 0
        peaks = [trial.worker.peak_memory_bytes for trial in service.client.trials(ids[0])]
    print(hardware("cpu"), "\n")
    print(f"One worker's peak: {peaks[9] / 1e6:.0f} MB after 10 trials, {peaks[-1] / 1e6:.0f} MB after 100\n")
    print_table(
        [
            "Studies",
            "Trials",
            "Page of studies",
            "Page of trials",
            "Requests",
            "Errors",
            "Trials run meanwhile",
        ],
        rows,
    )


if __name__ == "__main__":
    main()
