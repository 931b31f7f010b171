"""How a study ends when things go wrong, and how it is resumed or extended."""

import errno
import json
import time

import pytest

from tests.bench import Bench, results
from tithe.executors import job_log
from tithe.logs import TRIAL_MARK, now
from tithe.records.trials import Failure, Outcome
from tithe.store.files import Files
from tithe.store.studies import ConflictError
from tithe.study import endings, loop

SMALL = {"lr": {"low": 0.01, "high": 0.1}, "layers": 0}
TUNING = {
    "model": "mlp",
    "search": {"trials": 5, "min_epochs": 1, "max_epochs": 3, "space": SMALL},
    "final": {"top": 2, "epochs": 2},
}
UNTESTED = TUNING | {"final": {"top": 0}}


def test_a_study_whose_first_trials_fail_stops_early_and_can_be_begun_again(engine, home, tmp_path):
    space = {"lr": {"low": 0.01, "high": 0.1}, "needs": str(tmp_path / "mended")}
    bench = Bench(
        engine,
        home,
        model="user_models:troubled",
        search={"trials": 9, "max_epochs": 1, "space": space},
        final={"top": 0},
    )
    study, trials = bench.finish()
    assert (study.state, len(trials)) == ("failed", endings.HOPELESS_FAILURES)
    assert "FileNotFoundError" in study.error
    assert 'user_models.py", line' in study.error
    (tmp_path / "mended").touch()
    bench.resume()
    assert [trial.state for trial in bench.finish()[1]] == ["succeeded"] * 9


@pytest.mark.usefixtures("_without_nas")
def test_a_trial_that_keeps_killing_its_worker_or_exhausts_memory_fails_alone(engine, home):
    space = {"trouble": {"choices": ["die", "exhaust", "none"]}}
    bench = Bench(
        engine, home, model="user_models:troubled", search={"max_epochs": 1, "space": space}, final={"top": 0}
    )
    leader, deaths = bench.launch(), 0
    while job := leader.next_job():
        deaths += job.config["trouble"] == "die"
        leader.record(
            job, Outcome.failed(Failure.DIED, "") if job.config["trouble"] == "die" else bench.work(job)
        )
    study, trials = bench.finish(leader)
    errors = {trial.config["trouble"]: trial.error for trial in trials}
    assert (study.state, deaths) == ("succeeded", 1 + loop.RETRIES)
    assert "died 4 times" in errors["die"]
    assert errors["exhaust"].startswith("out of memory")


@pytest.mark.parametrize("failing", ["checkpoints/search-2", "checkpoints/final", "staged/"])
def test_a_full_disk_fails_the_study_and_loses_nothing(engine, home, monkeypatch, failing):
    bench, write = Bench(engine, home, **TUNING), Files.write

    def write_until_full(files, name, content):
        if name.startswith(failing):
            raise OSError(errno.ENOSPC, "No space left on device")
        write(files, name, content)

    with monkeypatch.context() as patch:
        patch.setattr(Files, "write", write_until_full)
        study, _ = bench.finish()
    assert (study.state, "No space left" in study.error) == ("failed", True)
    bench.resume()
    study, trials = bench.finish()
    assert (results(trials), study.final.trial) == (
        results(Bench(engine, home, **TUNING).finish()[1]),
        len(trials) - 1,
    )


def test_checkpoints_stay_few_over_hundreds_of_trials_and_none_that_is_needed_goes(engine, home):
    search = TUNING["search"] | {"algorithm": "hyperband", "trials": 150, "max_epochs": 9}
    bench, most = Bench(engine, home, **TUNING | {"search": search, "final": {"top": 4, "epochs": 8}}), 0
    leader = bench.launch()
    leader.slots = 3
    while jobs := list(iter(leader.next_job, None)):
        for job in jobs:
            assert job.load_from is None or bench.files.read(job.load_from)
            leader.record(job, bench.work(job))
            most = max(most, len(bench.files.names("checkpoints")))
    assert len(bench.finish(leader)[1]) > 200
    assert most <= 20


@pytest.mark.parametrize("algorithm", ["bohb", "dehb", "darts-pt"])
def test_a_finished_study_can_be_extended_and_then_interrupted(engine, home, algorithm):
    cells = {
        "model": None,
        "search": {"repeats": 1, "epochs": 1, "tune_epochs": 0, "playoff_epochs": 1, "channels": 2},
    }
    sections = UNTESTED | (cells if algorithm == "darts-pt" else {})
    bench = Bench(engine, home, **sections | {"search": sections["search"] | {"algorithm": algorithm}})
    first, before = bench.finish()
    with pytest.raises(ConflictError, match="give it more trials"):
        bench.resume()
    bench.resume(trials=2)
    leader = bench.launch()
    leader.record(job := leader.next_job(), bench.work(job))
    study, trials = bench.finish(bench.relaunch())
    assert (study.state, trials[: len(before)]) == ("succeeded", before)
    assert study.progress.configurations == first.progress.configurations + 2
    assert study.progress.trials_done == study.progress.trials_planned


def test_an_extension_keeps_its_model_unless_it_finds_a_better_one(engine, home):
    bench = Bench(engine, home, **TUNING | {"final": {"top": 1, "epochs": 2}})
    scores = [bench.finish()[0].final]
    for more in (1, 20):
        bench.resume(trials=more)
        scores.append(bench.finish()[0].final)
    assert [each.validation_score for each in scores] == sorted(each.validation_score for each in scores)
    assert sum(job.action == "test" for job in bench.jobs) == len({each.trial for each in scores})


def test_when_time_runs_out_the_best_so_far_is_kept_and_more_time_finishes_the_study(engine, home):
    bench = Bench(engine, home, **TUNING, limits={"time": 1000})
    leader = bench.launch()
    leader.record(job := leader.next_job(), bench.work(job))
    leader.next_job()
    bench.store.requeue(bench.id, 1)
    study, trials = bench.finish(bench.launch(deadline=time.time()))
    assert (study.state, study.status) == ("succeeded", "stopped early by limits.time")
    assert (study.final.phase, [trial.state for trial in trials]) == ("search", ["succeeded", "cancelled"])
    bench.resume(time="1h")
    study, trials = bench.finish()
    assert (study.status, results(trials)) == (None, results(Bench(engine, home, **TUNING).finish()[1]))


def test_the_log_names_trials_hides_secrets_and_is_bounded(tmp_path, monkeypatch):
    monkeypatch.setattr(job_log, "PART_BYTES", 500)
    keeper = job_log.JobLog(files := Files(tmp_path), "abc", 1, ["hunter22"])
    lines = [
        f"(W pid=1) {TRIAL_MARK}7",
        f"(W pid=2) {TRIAL_MARK}8",
        "\x1b[36m(W pid=1)\x1b[0m key hunter22",
        "driver",
    ]
    for line in [*lines, *map(str, range(5000))]:
        keeper.add(line)
    keeper.save()
    entries = [(entry["study"], entry["trial"], entry["message"]) for entry in job_log.read_log(files, "abc")]
    assert entries[:2] == [("abc", 7, "key [secret]"), ("abc", None, "driver")]
    assert (entries[-1][2], len(files.names("log"))) == ("4999", job_log.MAX_PARTS)


def test_a_log_call_or_a_trials_mark_after_an_unfinished_line_is_told_apart(tmp_path):
    keeper = job_log.JobLog(Files(tmp_path), "abc", 1, [])
    quoting = json.dumps({"time": now(), "level": "info", "message": "quoted"})
    logged = json.dumps({"time": now(), "level": "warning", "trial": 3, "message": quoting})
    lines = [f"{TRIAL_MARK}7", f"my rate is 0.1{logged}", logged, f"50%{TRIAL_MARK}8", "next"]
    entries = [entry for line in lines for entry in keeper.add(f"(W pid=1) {line}")]
    assert [(each["level"], each["trial"], each["message"]) for each in entries] == [
        ("output", 7, "my rate is 0.1"),
        *[("warning", 3, quoting)] * 2,
        ("output", 7, "50%"),
        ("output", 8, "next"),
    ]
