"""A study's cost, as a multiple of one final training."""

import pytest

from tests.specs import spec_of
from tithe.records.jobs import Job
from tithe.records.measurements import Measurement
from tithe.records.trials import Outcome
from tithe.reports.summary import summarise


def trial(phase, config_id, rows, seconds, validating=0, epochs=(0, 27)):
    measured = Measurement({"accuracy": 0.9 - config_id / 10}, epochs[1], rows)
    outcome = Outcome(measurements=[measured], seconds=seconds + validating, training_seconds=seconds)
    job = Job(0, phase, config_id, {"lr": config_id}, "model", epochs[1], 27, epochs[0])
    return job.as_trial().with_outcome(outcome, "accuracy")


SEARCH = [trial("search", number, 100, 1, validating=0.25) for number in range(4)]


@pytest.mark.parametrize(
    ("finals", "expected"),
    [
        ([], None),
        ([trial("final", 0, 1000, 10)], 1.5),
        ([trial("final", 0, 1000, 5)], 1.5),  # on two threads
        ([trial("final", 0, None, 20)], 1.25),  # a loop that counts no rows
        ([trial("final", 0, 1000, 10), trial("final", 1, 1000, 10)], 2.5),
        ([trial("final", 0, 200, 2, epochs=(0, 5)), trial("final", 0, 800, 8, epochs=(5, 27))], 1.5),
        ([trial("final", 0, 200, 2, epochs=(0, 5))], None),
    ],
)
def test_it_is_known_once_a_finalist_has_finished(finals, expected):
    assert summarise(SEARCH + finals, spec_of(), [], slots=1).cost.trainings == pytest.approx(expected)
