"""SIGKILL and SIGSTOP in mid-study, on a real Ray. Each result must equal that of an undisturbed run."""

import pytest

from tests.bench import Bench, results
from tests.postgres import postgres, postgres_folder
from tests.processes import eventually, serving
from tests.specs import spec_of
from tests.victims import freeze, kill, parts

TURNSTILE = """
import os, time
from pathlib import Path
from torch.nn.functional import cross_entropy

print("credentials:", [name for name in ("PGPASSWORD", "TITHE_DATABASE_URL") if os.environ.get(name)])

def loss(outputs, labels):
    here = Path(__file__).parent
    with (here / "calls").open("ab") as calls:
        calls.write(b".")
    while (here / "calls").stat().st_size > (here / "allowed").stat().st_size:
        time.sleep(0.01)
    return cross_entropy(outputs, labels)
"""
TUNING = {
    "model": "mlp",
    "search": {"trials": 6, "min_epochs": 2, "max_epochs": 6},
    "subset": {"selector": "glister"},
    "final": {"top": 2, "epochs": 2, "pretrain": {"epochs": 6, "selector": "glister", "fraction": 0.1}},
}
CELLS = {
    "model": None,
    "search": {"algorithm": "darts-pt", "repeats": 1, "epochs": 2, "channels": 2},
    "final": {"top": 0},
}


class Disturbed:
    """A study whose loss hook lets the test hold it at any step."""

    def __init__(self, service, folder, sections):
        self.service, self._folder, self.seen = service, folder, {}
        (folder / "turnstile.py").write_text(TURNSTILE)
        for name in ("calls", "allowed"):
            (folder / name).touch()
        spec = spec_of(
            code=str(folder), hooks={"loss": "turnstile:loss"}, resources={"parallel": 1}, **sections
        )
        self.id = service.client.submit(spec, upload=False).id

    def _allow(self, steps):
        with (self._folder / "allowed").open("ab") as allowed:
            allowed.truncate(limit := (self._folder / "calls").stat().st_size + steps)
        return limit

    def hold_after(self, steps):
        limit = self._allow(steps)
        eventually(lambda: (self._folder / "calls").stat().st_size > limit)
        trials = list(self.service.client.trials(self.id))
        self.seen |= {
            trial.number: trial
            for trial in trials
            if trial.state == "succeeded" and trial.number not in self.seen
        }
        return trials[-1]

    def hold_in(self, wanted):
        while not wanted(self.hold_after(2)):
            pass

    def strike(self, kind):
        held = parts(self.service, "worker")
        assert kill(self.service, kind)
        if kind == "driver":  # its workers follow it
            eventually(lambda: not set(held) & set(parts(self.service, "worker")))

    def finish(self):
        self._allow(10**6)
        study, trials = self.service.ended(self.id)
        assert study.state == "succeeded", study.error
        assert all(trials[number] == trial for number, trial in self.seen.items()), "lost, or run again"
        return study, trials


@pytest.fixture
def own_service(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("recovery")) as service:
        yield service


@pytest.fixture
def impatient_service(tmp_path_factory):
    if not postgres_folder():
        pytest.skip("needs PostgreSQL")
    folder = tmp_path_factory.mktemp("freezing")
    with postgres() as url, serving(folder, TITHE_DATABASE_URL=url, TITHE_SILENT_SECONDS="10") as service:
        yield service


def test_a_search_and_its_final_phase_survive_the_death_of_every_part(own_service, tmp_path, engine, home):
    run = Disturbed(own_service, tmp_path, TUNING)
    for number, kind in [(1, "worker"), (2, "actor"), (4, "driver"), (6, "controller")]:
        run.hold_in(lambda trial, number=number: trial.number >= number)
        run.strike(kind)
    run.hold_in(lambda trial: trial.phase == "final" and trial.start_epoch)
    run.strike("everything")
    study, trials = run.finish()
    hooks = {"loss": "torch.nn.functional:cross_entropy"}  # with a hook, rungs are ranked by accuracy
    undisturbed, expected = Bench(engine, home, hooks=hooks, **TUNING).finish()
    assert results(trials) == results(expected)
    assert study.final == undisturbed.final
    assert (trials[1].retries, trials[-1].attempt) == (1, 4)
    assert all(trial.selections for trial in trials if trial.phase == "search")


@pytest.mark.slow
def test_darts_pt_survives_freezes_in_both_its_phases(impatient_service, tmp_path, engine, home):
    run = Disturbed(service := impatient_service, tmp_path, CELLS)
    run.hold_after(5)  # the supernet's training takes 8 calls
    assert freeze(service, "worker", "actor")
    run.hold_after(20)
    assert freeze(service, "driver")
    eventually(lambda: service.client.study(run.id).dashboard.endswith("-2"))
    run.strike("raylet")
    _, trials = run.finish()
    said = service.log(run.id).splitlines()
    assert {line for line in said if line.startswith("credentials")} == {"credentials: []"}
    assert any("has been frozen" in line for line in said)
    (expected,) = Bench(engine, home, **CELLS).finish()[1]
    assert (results(trials), trials[0].decisions) == (results([expected]), expected.decisions)
