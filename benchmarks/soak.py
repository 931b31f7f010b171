"""Kills and freezes parts of a real service at random, and checks that nothing is lost or left behind."""

import argparse
import random
import tempfile
import time
from collections import Counter
from pathlib import Path

import httpx

from tests.bench import results
from tests.processes import eventually, living, serving
from tests.victims import freeze, kill, parts

VICTIMS = {"worker": 8, "actor": 6, "driver": 4, "controller": 1, "everything": 1, "raylet": 1}
FROZEN = ("worker", "actor", "driver")
SILENT_SECONDS = 15  # in place of a minute
PACED = """
import time
from torch.nn.functional import cross_entropy

def loss(outputs, labels):
    time.sleep(0.02)
    return cross_entropy(outputs, labels)
"""
STUDIES = [
    {
        "model": "mlp",
        "search": {"algorithm": "bohb", "trials": 14, "min_epochs": 2, "max_epochs": 18},
        "final": {"top": 3, "epochs": 8},
    },
    {
        "model": "mlp",
        "search": {"algorithm": "dehb", "trials": 14, "min_epochs": 2, "max_epochs": 18},
        "final": {"top": 3, "epochs": 8},
    },
    {
        "search": {"algorithm": "darts-pt", "repeats": 3, "epochs": 3, "playoff_epochs": 2, "channels": 2},
        "final": {"epochs": 3, "config": {"channels": 4}},
    },
]


def left_in_ray(service, study):
    token = (service.home.root / "ray/token").read_text()
    with httpx.Client(headers={"Authorization": f"Bearer {token}"}, trust_env=False) as http:
        dashboard = service.client.study(study.id).dashboard.partition("/#")[0]
        found = [
            each
            for kind in ("actors", "placement_groups")
            for each in http.get(f"{dashboard}/api/v0/{kind}?limit=10000").json()["data"]["result"]["result"]
        ]
    processes = [each for kind in ("worker", "actor", "driver") for each in parts(service, kind)]
    return [each for each in found if each["state"] not in ("DEAD", "REMOVED")] + processes


def disturb(service, spec, rng, kills, freezes, wanted):
    study_id, seen = service.client.submit(spec).id, {}
    while (study := service.client.study(study_id)).active:
        time.sleep(rng.uniform(0.2, 3))
        trials = list(service.client.trials(study_id))
        finished = {trial.number: trial for trial in trials if trial.state == "succeeded"}
        assert all(finished.get(number) == trial for number, trial in seen.items())
        progressed, seen = len(finished) > len(seen), finished
        (kind,) = rng.choices(list(VICTIMS), list(VICTIMS.values()))
        # With no progress, only the actor is fair game: enough deaths in a row rightly fail a trial.
        if progressed and freezes.total() < wanted.freezes * min((kills.total() + 1) / (wanted.kills + 1), 1):
            kind = min(FROZEN, key=freezes.__getitem__)
            freezes[kind] += freeze(service, kind)
        elif kills.total() < wanted.kills and (progressed or (kind == "actor" and rng.random() < 0.3)):
            kills[kind] += kill(service, kind)
    study, trials = service.ended(study_id)
    assert all(trials[number] == trial for number, trial in seen.items())
    return study, trials


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--freezes", type=int, default=10)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    rng, kills, freezes, expected, count = random.Random(args.seed), Counter(), Counter(), {}, 0
    with tempfile.TemporaryDirectory() as folder:
        (code := Path(folder, "code")).mkdir()
        (code / "paced.py").write_text(PACED)
        common = {
            "data": "digits",
            "code": str(code),
            "hooks": {"loss": "paced:loss"},
            "resources": {"parallel": 1},
        }
        with serving(Path(folder), TITHE_SILENT_SECONDS=str(SILENT_SECONDS)) as service:
            while kills.total() < args.kills or freezes.total() < args.freezes:
                spec = common | STUDIES[kind := count % len(STUDIES)]
                study, trials = disturb(service, spec, rng, kills, freezes, args)
                if kind not in expected:
                    expected[kind] = service.run(spec)
                assert study.state == "succeeded", study.error
                assert (study.final, results(trials)) == (expected[kind][0].final, results(expected[kind][1]))
                eventually(lambda study=study: not left_in_ray(service, study), seconds=60)
                assert not list(service.folder(study.id).glob("checkpoints/*"))
                count += 1
                print(
                    f"study {count}: {len(trials)} trials, as undisturbed; "
                    f"so far, kills {dict(kills)} and freezes {dict(freezes)}",
                    flush=True,
                )
            family = parts(service, "everything")
        assert not living(family)
    print(
        f"{kills.total()} kills and {freezes.total()} freezes in {count} studies; "
        "nothing lost, and nothing left behind"
    )


if __name__ == "__main__":
    main()
