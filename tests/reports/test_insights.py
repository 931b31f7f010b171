import pytest

from tests.bench import Bench
from tests.data_files import write_skewed
from tithe.reports.insights import insights


def test_insights_find_the_parameter_that_matters_and_the_class_that_is_favoured(engine, home, tmp_path):
    data = write_skewed(tmp_path)
    space = {
        "lr": {"low": 1e-5, "high": 0.03, "log": True},
        "weight_decay": {"low": 0.0, "high": 1e-6},
        "layers": 0,
    }
    search = {"algorithm": "hyperband", "trials": 20, "min_epochs": 4, "max_epochs": 4, "space": space}
    study, trials = Bench(
        engine, home, data=data, model="mlp", search=search, final={"top": 2, "epochs": 1}
    ).finish()
    found = insights(study, trials)
    assert found.importance["lr"] > 0.8
    assert [each.config_id for each in found.finalists if each.final_rank == 1] == [
        trials[study.final.trial].config_id
    ]
    for part in ("training", "selection", "validation"):
        assert getattr(found.time, part) == pytest.approx(
            sum(getattr(each, f"{part}_seconds") for each in trials)
        )
    assert 0 < found.time.other < sum(trial.seconds for trial in trials) - found.time.training

    learning = {"max_epochs": 20, "min_epochs": 20, "space": {"lr": 0.02, "layers": 0, "batch_size": 16}}
    trained = Bench(engine, home, data=data, model="mlp", search=learning, final={"top": 0}).finish()
    assert insights(*trained).classes[0].name == "2"
