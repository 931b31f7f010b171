from tests.bench import Bench
from tests.workers.test_wrong_labels import table
from tithe.settings import Settings
from tithe.store.files import STORAGE_MARKER
from tithe.store.writer import StudyWriter
from tithe.study.data import prepare_data
from tithe.study.driver import Launch


def test_a_late_difference_is_reported_and_a_resumed_study_goes_on_looking_for_one(engine, home, tmp_path):
    data = {
        "source": table(tmp_path / "a.csv", 300, 0)[0],
        "validation": table(tmp_path / "b.csv", 200, 1)[0],
    }
    search = {"trials": 5, "max_epochs": 1, "space": {"lr": {"low": 1e-3, "high": 3e-3}}}
    bench = Bench(engine, home, data=data, model="mlp", search=search, subset={}, final={"top": 0})
    loop = bench.launch()
    for _ in range(3):
        loop.record(job := loop.next_job(), bench.work(job).updated(guide_difference=None))
    study, settings = bench.store.get(bench.id), Settings(home=home.root)
    assert study.selector.name == "random"

    bench.files.write(STORAGE_MARKER, b"")
    launch = Launch(settings, study, StudyWriter(engine, bench.id, 1), 0)
    loop, assignment = launch.begin(prepare_data(study, settings))
    assert assignment.plan.subset == bench.spec.subset
    loop.record(job := loop.next_job(), bench.work(job).updated(guide_difference="they differ"))
    assert dict(bench.finish(loop)[0].selector) == {"name": "glister", "reason": "they differ"}
