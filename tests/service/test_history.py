"""Lists, searches and comparisons, through the client."""

import json
from datetime import UTC, date, datetime

import pytest
from rich.console import Console

from tests.bench import Bench
from tests.specs import spec_of
from tithe.cli.history_views import comparison_view
from tithe.client import Client
from tithe.errors import TitheError
from tithe.records.provenance import GitState, Software
from tithe.records.trials import Failure, Outcome
from tithe.store.schema import studies, trials
from tithe.store.studies import Store
from tithe.store.writer import StudyWriter

SMALL = {"model": "mlp", "final": {"top": 1, "epochs": 1}}


def search(**space):
    return {"trials": 2, "max_epochs": 1, "space": {"lr": {"low": 0.01, "high": 0.1}, "layers": 0} | space}


@pytest.fixture
def client(http):
    return Client(str(http.base_url), "secret")


def test_studies_are_found_by_words_state_owner_and_time(client, http, either_engine):
    store = Store(either_engine)
    street = store.add(spec_of(name="Straße 100%", model="mlp"), "test", "a" * 12, owner="ann")
    store.add(spec_of(name="Éa_b"), "test", "b" * 12, owner="bob", git=GitState(commit="c0ffee1234"))
    store.add(spec_of(name="éaxb 1000", search={"algorithm": "hyperband"}), "test", "d" * 12)
    store.cancel(street.id)
    with either_engine.begin() as connection:
        moment = datetime(2026, 1, 15, 12, tzinfo=UTC).timestamp()
        connection.execute(studies.update().where(studies.c.id == street.id).values(created_at=moment))

    def found(text="", **filters):
        return "".join(study.id[0] for study in client.studies(text, **filters))

    words = {
        "": "dba",
        "STRASSE": "a",
        "éa": "db",
        "a_b": "b",
        "100%": "a",
        "digits CNN": "db",
        "mlp cnn": "",
    }
    words |= {"hyperband": "d", "bob": "b", "c0ff": "b", "dddd": "d", "dd": "", "' OR 1=1 --": "", "\\": ""}
    assert {text: found(text) for text in words} == words
    assert [found(state="cancelled"), found(state=["queued", "failed"]), found(owner="Ann")] == [
        "a",
        "db",
        "a",
    ]
    assert [found(since=date(2026, 1, 17)), found(before="2026-01-17"), found("éa", owner="admin")] == [
        "db",
        "a",
        "d",
    ]
    assert found(since="2026-01-15T13:00+01:00", before="2026-01-15T13:01+01:00") == "a"
    first = http.get("/v1/studies?q=digits&state=queued&limit=1").json()
    second = http.get(f"/v1/studies?q=digits&state=queued&limit=1&cursor={first['next']}").json()
    assert (first["items"][0]["id"][0], second["items"][0]["id"][0], second["next"]) == ("d", "b", None)
    for filters, cause in [
        ({"state": "done"}, "^state.*'queued'"),
        ({"since": "May"}, "2026-01-31"),
        ({"text": "\0"}, "^q"),
    ]:
        with pytest.raises(TitheError, match=cause):
            found(**filters)


def test_a_page_holds_what_each_item_alone_would_at_every_step(http, either_engine, home, monkeypatch):
    bench = Bench(either_engine, home, **SMALL, search=search() | {"trials": 4})

    def check():
        (listed,), alone = http.get("/v1/studies").json()["items"], http.get(f"/v1/studies/{bench.id}").json()
        if running := alone["state"] == "running":
            assert listed["cost"].pop("wall_seconds") < alone["cost"].pop("wall_seconds")
        served = http.get(f"/v1/studies/{bench.id}/trials").text
        items = json.loads(served, parse_constant=pytest.fail)["items"]
        assert items == [json.loads(each.model_dump_json()) for each in bench.store.all_trials(bench.id)]
        assert (listed, "running" in served and not running) == (alone, False)
        return served

    check()
    loop = bench.launch()
    loop.record(job := loop.next_job(), bench.work(job))
    loop.record(
        job := loop.next_job(),
        bench.work(job).updated(q=float("inf") if "sqlite" in str(either_engine) else 1),
    )
    loop.record(loop.next_job(), Outcome.failed(Failure.EXCEPTION, "known only to the controller"))
    loop.next_job()
    monkeypatch.setenv("A_SECRET", "the controller")
    assert "known only to [secret]" in check()
    bench.store.cancel(bench.id)
    check()
    with either_engine.begin() as connection:  # as a release with fewer fields wrote it
        record = connection.execute(trials.select().where(trials.c.number == 0)).one().record
        del record["retries"]
        connection.execute(trials.update().where(trials.c.number == 0).values(record=record, form="earlier"))
    check()
    page = http.get(f"/v1/studies/{bench.id}/trials?limit=2&cursor=1").json()
    assert ([each["number"] for each in page["items"]], page["next"]) == ([1, 2], 3)


def test_a_comparison_has_what_differs_and_nothing_else(client, either_engine, home):
    ids = []
    for name, seed, space, torch in [
        ("[b]one", 0, {}, "2.0"),
        ("two", 1, {"batch_size": {"choices": [32]}}, "2.1"),
    ]:
        bench = Bench(either_engine, home, **SMALL, name=name, seed=seed, search=search(**space))
        loop = bench.launch()
        StudyWriter(either_engine, bench.id, 1).record_software(
            Software(packages={"ray": "2", "torch": torch})
        )
        ids.append(bench.finish(loop)[0].id)
    comparison = client.compare(*ids)
    assert comparison.spec == {"seed": [0, 1], "search.space.batch_size": [64, {"choices": [32]}]}
    assert (comparison.config["batch_size"], comparison.packages) == ([64, 32], {"torch": ["2.0", "2.1"]})
    assert (comparison.test_rows.verdict, comparison.test_rows.groups) == ("same", [ids])
    assert comparison.validation_rows.verdict == "different"
    queued = client.submit({"data": "digits", "search": {"space": "darts"}}).id
    with (console := Console(width=200, markup=False)).capture() as shown:
        console.print(comparison_view(client.compare(*ids, queued)))
    expected = ["[b]one", f"{comparison.studies[1].final.test_score:.2%}", "search.space.lr", "2.1"]
    expected.append(f"Test rows are not known: {queued} has no record of its rows; {ids[0]} = {ids[1]}")
    assert [each for each in expected if each not in shown.get()] == []
    for wrong, cause in [(ids[:1] * 2, "two different"), ([ids[0], "x"], "no study 'x'"), (ids * 11, "20")]:
        with pytest.raises(TitheError, match=cause):
            client.compare(*wrong)
