"""Studies that learn from others, or train one of their trials, through a real controller."""

import json

import pytest
from typer.testing import CliRunner

from tests.specs import problems_of
from tithe.cli.app import app
from tithe.cli.local import private_client
from tithe.errors import TitheError
from tithe.executors.inline import run_inline
from tithe.settings import Settings
from tithe.spec import SpecError


def parabola(config, trial):
    trial.folder.joinpath("x.txt").write_text(str(config["x"]))
    return {"loss": (config["x"] - 0.83) ** 2, "joules": config["x"]}


def spec(**search):
    space = {"x": {"low": 0.0, "high": 1.0}, "sizes": {"value": {"a": [1, 2]}}}
    return {
        "train": parabola,
        "objective": "loss",
        "search": {"space": space} | search,
    }


@pytest.fixture
def service(home, monkeypatch):
    monkeypatch.setenv("TITHE_HOME", str(home.root))
    with private_client(settings := Settings(), launching=False) as (client, controller):

        def finish(study):
            run_inline(controller.store, settings, study.id)
            return client.study(study.id)

        yield client, finish


def test_a_study_starts_from_one_that_has_since_been_deleted(service):
    client, finish = service
    earlier = finish(client.submit(spec(trials=6)))
    queued = client.submit(spec(trials=2, learn_from=earlier.id))
    client.delete(earlier.id)
    later, first = finish(queued), next(client.trials(queued.id))
    assert (first.origin, first.config) == ("earlier", earlier.best.config)
    assert later.final.validation_score == pytest.approx(earlier.final.validation_score)
    assert "earlier" not in later.plan


def test_a_study_that_is_unknown_or_has_no_result_is_refused_at_submission(service):
    client, _ = service
    waiting = client.submit(spec())
    with pytest.raises(SpecError) as refusal:
        client.submit(spec(learn_from=["0123456789ab", waiting.id]))
    unknown, empty = refusal.value.problems
    assert (unknown.path, "no study" in unknown.message, "no result" in empty.message) == (
        "search.learn_from.0",
        True,
        True,
    )
    assert [study.id for study in client.studies()] == [waiting.id]
    assert (
        "in quotes"
        in problems_of("data: digits\nmodel: mlp\nsearch: {learn_from: [12e345678901]}")["search.learn_from"]
    )


def test_any_point_of_the_front_is_trained_and_exported_by_a_study_of_its_own(service, tmp_path, monkeypatch):
    client, finish = service
    front = {
        "objective": ["loss", "joules"],
        "direction": ["min", "min"],
        "constraints": {"joules": {"min": 0.2}},
    }
    study = finish(client.submit(spec(trials=9, algorithm="hyperband") | front))
    point = study.pareto[-1]
    assert point.trial != study.final.trial
    trained = finish(client.train(study.id, point.trial))
    assert (trained.final.config, trained.final.metrics, trained.progress.trials_done) == (
        point.config,
        point.metrics,
        1,
    )
    assert (client.download(trained.id, tmp_path / "out") / "x.txt").read_text() == str(point.config["x"])
    infeasible = next(trial.number for trial in client.trials(study.id) if trial.config["x"] < 0.2)
    for number, words in [(infeasible, "is infeasible: joules"), (99, "has no trial 99")]:
        with pytest.raises(TitheError, match=words):
            client.train(study.id, number)
    monkeypatch.setattr("tithe.cli.local._interrupt_once", lambda: None)  # it would take pytest's signals
    ran = CliRunner().invoke(app, ["train", study.id, str(point.trial), "--inline", "--json"])
    assert json.loads(ran.stdout)["final"]["config"] == point.config
