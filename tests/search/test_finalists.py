"""`final.top: auto`: runners-up train only where the study would not wait longer for them."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.bench import Bench
from tests.specs import spec_of
from tithe.records.trials import Trial, Worker
from tithe.search.schedulers.finalists import count_finalists

SEARCH = {"algorithm": "hyperband", "trials": 5, "max_epochs": 1, "space": {"lr": {"low": 0.01, "high": 0.1}}}


def searched(workers=8, nodes=1, threads=1, paces=(1,) * 8, starts=0):
    """Trials in the order of their scores."""
    return [
        Trial(
            number=number,
            phase="search",
            state="succeeded",
            config_id=number,
            config={"lr": number},
            origin="start" if number < starts else "random",
            epochs=9,
            max_epochs=9,
            attempt=1,
            validation_score=1 - number / 100,
            training_seconds=9 * pace,
            useful_threads=threads,
            worker=Worker(
                node=str(number % workers % nodes),
                pid=number % workers,
                device="cpu",
                precision="float32",
                peak_memory_bytes=0,
            ),
        )
        for number, pace in enumerate(paces)
    ]


CASES = {
    "one slot": ({}, 1, 0, 1),
    "small steps on two cores": ({"threads": 3}, 2, 0, 2),
    "steps that two cores can share": ({"threads": 4}, 2, 0, 1),
    "enough cores for two such": ({"threads": 8}, 8, 0, 2),
    "steps of unknown size": ({"threads": None}, 8, 0, 1),
    "threads cannot cross nodes": ({"threads": 99, "nodes": 2}, 2, 0, 2),
    "a GPU each": ({"threads": None}, 8, 1, 3),
    "shared GPUs": ({"threads": None}, 8, 0.5, 1),
    "slots that never got a worker": ({"workers": 2}, 8, 1, 2),
    "a starting configuration takes a slot": ({"starts": 1}, 3, 0, 2),
    "a slow third": ({"paces": (1, 0.5, 2, 1)}, 8, 0, 2),
    "nothing was found": ({"paces": ()}, 8, 0, 1),
}


@pytest.mark.parametrize(("search", "slots", "gpus", "count"), CASES.values(), ids=CASES)
def test_the_count_follows_what_is_idle(search, slots, gpus, count):
    assert count_finalists(searched(**search), spec_of(), slots, gpus) == count


def test_a_finalist_with_other_settings_may_be_larger_and_keeps_the_cpus():
    assert count_finalists(searched(), spec_of(final={"config": {"channels": 64}}), 8, 0) == 1


@given(
    search=st.fixed_dictionaries(
        {
            "workers": st.integers(1, 9),
            "nodes": st.integers(1, 3),
            "threads": st.none() | st.integers(0, 40),
            "paces": st.lists(st.floats(0, 9), max_size=9),
            "starts": st.integers(0, 3),
        }
    ),
    slots=st.integers(1, 9),
    gpus=st.sampled_from([0, 0.25, 1]),
)
def test_a_runner_up_never_waits_for_a_worker(search, slots, gpus):
    count = count_finalists(searched(**search), spec_of(), slots, gpus)
    assert count == 1 or 1 < count <= min(slots, search["workers"]) - search["starts"]


@pytest.mark.parametrize(
    ("sections", "expected"),
    [
        ({}, ("auto", False, 27)),
        ({"search": {"algorithm": "bohb"}}, ("auto", False, 25)),
        ({"final": {"top": " Auto", "race": True}}, ("auto", True, 27)),
        ({"final": {"top": 3}}, (3, True, 27)),
        ({"model": None, "search": {"algorithm": "darts-pt"}}, (1, True, None)),
    ],
)
def test_the_defaults_that_follow_from_top(sections, expected):
    final = spec_of(**sections).final
    assert (final.top, final.race, final.epochs) == expected


def test_the_count_is_stored_and_outlasts_a_relaunch_with_fewer_workers(engine, home):
    bench = Bench(engine, home, model="mlp", search=SEARCH, final={"epochs": 8})
    loop = bench.launch()
    loop.slots = 2
    while (job := loop.next_job()).phase == "search":
        assert bench.store.get(bench.id).plan["final"]["top"] == "auto"
        outcome = bench.work(job)
        loop.record(
            job, outcome.updated(training_seconds=1, worker=dict(outcome.worker) | {"pid": job.trial % 2})
        )
    study, trials = bench.finish(bench.relaunch())
    finalists = [trial for trial in trials if trial.phase == "final"]
    assert (study.plan["final"]["top"], [trial.epochs for trial in finalists]) == (2, [8, 8])
    assert study.spec == spec_of(model="mlp", search=SEARCH, final={"epochs": 8}).model_dump(mode="json")
    assert study.final.validation_accuracy == max(trial.validation_accuracy for trial in finalists)
    assert study.progress.trials_done == study.progress.trials_planned == 7
