"""Studies of the user's own loop, with each of the optional lines and without it."""

import io
import math
import multiprocessing
import shutil
import time
import zipfile
from contextlib import suppress
from difflib import SequenceMatcher

import pytest
import torch

from tests.bench import Bench
from tests.specs import ROOT, problems_of
from tests.workers import loops
from tithe.cli.views import study_report
from tithe.reports.export import export_archive
from tithe.reports.insights import insights
from tithe.spec import read_document
from tithe.workers import trial as trial_module

LR = {"low": 0.01, "high": 0.1}
EVERYTHING = "epochs checkpoint sampler guide"


@pytest.fixture(autouse=True)
def _fresh():
    loops.EPOCHS.clear()


@pytest.fixture
def bench(engine, home):
    def make(function="train", search=None, trials=3, objective="val_loss", sections=None, **space):
        space = ({"length": 0, "file": "rate.txt"} if function == "train" else {}) | {"lr": LR} | space
        search = {"trials": trials, "min_epochs": 2, "max_epochs": 6, "space": space} | (search or {})
        spec = {"train": f"tests.workers.loops:{function}", "data": None, "model": None, "code": str(ROOT)}
        return Bench(engine, home, **spec | {"objective": objective, "search": search} | (sections or {}))

    return make


def curves(trials):
    return [(each.config, [(point.epochs, point.metrics) for point in each.measurements]) for each in trials]


def exported(bench):
    archive = zipfile.ZipFile(io.BytesIO(export_archive(bench.store, bench.files, bench.id)))
    return {name: archive.read(name) for name in archive.namelist()}


@pytest.mark.parametrize(
    ("parts", "selector", "epochs"),
    [
        (EVERYTHING, "glister", 3 * 2 + 4 + 6),
        (f"{EVERYTHING} no-linear", "random", 3 * 2 + 4 + 6),
        ("epochs checkpoint sampler", "random", 3 * 2 + 4 + 6),
        ("epochs checkpoint", "full", 3 * 2 + 4),  # the search's winner is the final model
        ("epochs", "full", 3 * 2 + 6),
    ],
)
def test_a_loop_pays_for_no_epoch_twice_and_its_plan_shows_the_subset_that_it_took(
    bench, parts, selector, epochs
):
    study, trials = (made := bench(parts=parts, sections={"subset": {"selector": "glister"}})).finish()
    assert (study.state, study.plan["subset"]["selector"], len(loops.EPOCHS)) == (
        "succeeded",
        selector,
        epochs,
    )
    assert (study.final.epochs, study.final.metrics["seen"], study.final.test_score) == (6, 6, None)
    assert study.progress.trials_done == study.progress.trials_planned
    assert trials[0].measurements[-1].rows == (None if selector == "full" else 2 * 20)
    assert ("subsets" in study_report(study)) == bool(insights(study, trials).saving) == (selector != "full")
    files = exported(made)
    assert files["logs/epochs.txt"].split() == [str(epoch).encode() for epoch in range(6)]
    assert float(files["rate.txt"]) == study.final.config["lr"]
    if "checkpoint" in parts:
        assert torch.load(io.BytesIO(files["checkpoint.pt"]))["history"][-1] == study.final.validation_score


@pytest.mark.parametrize("algorithm", ["auto", "bohb", "dehb", "hyperband", "evolution"])
@pytest.mark.parametrize("parts", [EVERYTHING, "epochs sampler", "checkpoint sampler"])
def test_a_study_killed_in_mid_trial_equals_an_unbroken_one(bench, monkeypatch, algorithm, parts):
    monkeypatch.setattr(trial_module, "PROGRESS_SECONDS", 0)
    sections = {"search": {"algorithm": algorithm}, "parts": parts, "length": 6}
    unbroken, expected = bench(**sections).finish()
    epochs = len(loops.EPOCHS)
    loops.EPOCHS.clear()
    loops.INTERRUPTIONS.update([1, 7, 9, epochs - 2])
    loop = (broken := bench(**sections)).launch()
    while loops.INTERRUPTIONS:
        with suppress(KeyboardInterrupt):
            broken.finish(loop)
        loop = broken.relaunch()
    study, trials = broken.finish(loop)
    assert (curves(trials), study.final) == (curves(expected), unbroken.final)
    assert (len(loops.EPOCHS) == epochs) == (parts == EVERYTHING)


def test_a_job_that_ended_unrecorded_is_not_called_again(bench):
    loop = (made := bench(parts=EVERYTHING)).launch()
    first = made.work(job := loop.next_job())
    assert (made.work(job).measurements, len(loops.EPOCHS)) == (first.measurements, 2)


@pytest.mark.parametrize(("length", "trained"), [(4, 4), (6, 6), (99, 6)])
def test_a_loop_that_counts_its_own_epochs_is_stopped_and_credited_with_those_alone(bench, length, trained):
    study, trials = (made := bench(parts="checkpoint", length=length)).finish()
    assert [epoch for _, epoch in loops.EPOCHS[: 6 + trained]] == [0, 1] * 3 + list(range(trained))
    assert all(point.epochs == point.metrics["seen"] for each in trials for point in each.measurements)
    files = exported(made)
    assert (study.final.epochs, len(torch.load(io.BytesIO(files["checkpoint.pt"]))["history"])) == (
        trained,
        trained,
    )
    assert ("rate.txt" in files) == (length == trained)


AUTO = {"algorithm": "auto", "min_epochs": None, "max_epochs": 30, "trials": 8}


@pytest.mark.parametrize(
    ("function", "space", "lengths"),
    [
        ("train", {"parts": "epochs"}, [(1, 1, 1)] + [(1, 1, None)] * 5 + [(3, 3, None)] * 2),
        (
            "train",
            {"parts": "epochs sampler", "batch_size": 2},
            [(1, 1, 1)] + [(10, 10, 0.1)] * 5 + [(30, 30, 0.1)] * 2,
        ),
        (
            "train",
            {"parts": "epochs sampler", "batch_size": 100},
            [(1, 1, 1)] + [(30, 30, 1)] * 7,
        ),
        ("counting", {}, [(1, 1, 1)] + [(1, 30, None)] * 5 + [(3, 30, None)] * 2),
    ],
)
def test_the_default_search_fits_its_runs_to_what_a_loop_asks_for(bench, function, space, lengths):
    study, trials = bench(function, AUTO, **space).finish()
    assert [(each.epochs, each.max_epochs, each.fraction) for each in trials[:-1]] == lengths
    assert (trials[-1].phase, study.final.epochs, study.cost.trainings > 1) == ("final", 30, True)
    assert study.final.validation_score == min(each.validation_score for each in trials)
    assert len(loops.EPOCHS) == sum(each.epochs for each in trials) + (function == "counting")


@pytest.mark.parametrize("search", [None, AUTO | {"trials": 20}], ids=["bohb", "auto"])
def test_a_function_that_returns_a_number_is_called_once_for_each_configuration(bench, search):
    study, trials = bench("parabola", search, 20, objective="auto", sections={"direction": "min"}).finish()
    assert len(loops.EPOCHS) == len(trials) == study.progress.trials_planned == 20
    assert study.final.metrics == {"value": min((lr - 0.05) ** 2 for lr, _ in loops.EPOCHS)}
    assert "one call" in study_report(study)
    assert {each.length for each in trials} == {study.plan["search"]["max_epochs"]}


def test_when_time_is_up_a_part_trained_finalist_is_kept_and_more_time_finishes_it(bench, monkeypatch):
    made, now = bench(parts=EVERYTHING, sections={"limits": {"time": 1000}}), time.time()
    with monkeypatch.context() as patch:
        patch.setattr(time, "time", lambda: now + 10 * (len(loops.EPOCHS) >= 14))
        study, _ = made.finish(made.launch(deadline=now + 5))
    assert (study.state, study.final.phase, study.final.epochs) == ("succeeded", "final", 4)
    assert len(torch.load(io.BytesIO(exported(made)["checkpoint.pt"]))["history"]) == 4
    made.resume(time=60)
    assert (made.finish()[0].final.epochs, len(loops.EPOCHS)) == (6, 16)


def test_files_that_would_collide_with_the_exports_own_stay_together(bench):
    (made := bench(parts="epochs", file="config.json")).finish()
    assert {"config.json", "files/config.json", "files/logs/epochs.txt"} <= exported(made).keys()


def test_a_loaders_persistent_workers_end_with_each_job(bench):
    before = multiprocessing.active_children()
    study, _ = bench(parts="checkpoint sampler workers", length=99).finish()
    assert (study.state, multiprocessing.active_children()) == ("succeeded", before)


def test_a_loop_can_take_the_specs_model_and_data(bench):
    sections = {"data": "digits", "model": "mlp", "subset": {"selector": "glister"}}
    study, _ = bench("on_the_specs_data", objective="accuracy", sections=sections).finish()
    assert (study.plan["subset"]["selector"], study.final.validation_score > 0.8) == ("glister", True)


@pytest.mark.parametrize(
    ("mistake", "jobs", "words"),
    [
        ("name", 1, ["val_loss", "val_accuracy"]),
        ("silent", 1, ["val_loss", "reported nothing"]),
        ("vector", 3, ["val_loss", "shape (3,)"]),
        ("state", 3, ["best, a float", "put it in a dict"]),
        ("exit", 3, ["SystemExit", "sys.exit(0)"]),
        ("arguments", 3, ["no command line"]),
        ("package", 3, ["not_installed", "`packages`"]),
    ],
)
def test_a_mistake_is_named(bench, mistake, jobs, words):
    study, _ = (made := bench("mistaken", mistake=mistake)).finish()
    assert (study.state, len(made.jobs)) == ("failed", jobs)
    assert all(word in study.error for word in words), study.error


def test_a_function_that_is_missing_or_ignores_a_searched_key_fails_the_study_at_once(bench):
    for made, cause in [(bench("absent"), "absent"), (bench("parabola", rate=LR), "nothing reads")]:
        assert (cause in made.finish()[0].error, len(made.jobs)) == (True, 1)


def test_nan_never_wins(bench):
    study, trials = bench("mistaken", trials=8, mistake="nan").finish()
    assert {trial.failure for trial in trials} == {None, "diverged"}
    assert study.final.metrics == {"val_loss": study.final.config["lr"]}


@pytest.mark.parametrize(
    ("lines", "path"),
    [
        ("objective: score", "direction"),
        ("objective: val_loss, hooks: {loss: 'a:b'}", "hooks"),
        ("objective: val_loss, subset: {warm_start: 0.2}", "subset.warm_start"),
        ("objective: val_loss, model: mlp", "model"),
    ],
)
def test_a_key_that_a_loop_would_ignore_or_needs_is_named(lines, path):
    assert [*problems_of(f"{{train: 'a:b', search: {{space: {{x: 1}}}}, {lines}}}")] == [path]


def test_the_language_model_example_is_six_lines_from_its_script_and_learns(engine, home, tmp_path):
    example = shutil.copytree(ROOT / "examples/shakespeare", tmp_path / "example")
    plain, tuned = ((example / name).read_text().splitlines() for name in ("plain.py", "tuned.py"))
    plain, tuned = (list(filter(None, lines)) for lines in (plain, tuned))
    changes = [each[1:] for each in SequenceMatcher(None, plain, tuned).get_opcodes() if each[0] != "equal"]
    assert sum(max(end - start, stop - first) for start, end, first, stop in changes) <= 6
    shown = (ROOT / "docs/your-loop.md").read_text().splitlines()
    assert all(f"+{line}" in shown for line in tuned if line not in plain)
    (example / "input.txt").write_text("To be, or not to be, that is the question. " * 100)
    document = read_document((example / "study.yaml").read_bytes())
    document["search"]["trials"] = 2
    study, _ = Bench(engine, home, **document, data=None, model=None, code=str(example)).finish()
    assert study.final.validation_score <= study.starts[0].validation_score < math.log(16)
