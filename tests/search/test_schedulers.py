"""What every registered algorithm's scheduler must do, and what is particular to each."""

import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.search.simulated import bowl, plan_of, run, worker
from tithe.records.jobs import Job
from tithe.records.measurements import Measurement
from tithe.records.trials import Failure, Outcome, Trial
from tithe.search.schedulers.brackets import ladder, plan_brackets
from tithe.search.schedulers.study import StudyScheduler
from tithe.search.simulator import RecordedCurves, busy_share, simulate
from tithe.search.trials import Trials
from tithe.seeding import stream
from tithe.spec.algorithms import ALGORITHMS
from tithe.spec.search import SEARCHERS


def arbitrary(config):
    """A fifth of the points in the bowl's space fail."""
    loss = stream(repr(config)).random()
    return math.nan if loss < 0.2 and "a" in config else loss


class Checked(StudyScheduler):
    """Compares each decision with that of a new scheduler, which has only the stored trials."""

    def __init__(self, plan):
        super().__init__(plan)
        self.deleted, self.stored = set(), {}

    def next_job(self, trials):
        for trial in trials:
            if (trial.number, trial.state) not in self.stored:
                self.stored[trial.number, trial.state] = Trial.model_validate_json(trial.model_dump_json())
        stored = Trials(self.stored[trial.number, trial.state] for trial in trials)
        job = super().next_job(trials)
        assert job == StudyScheduler(self.plan).next_job(stored)
        needed = {Job.of(trial).save_to for trial in self.needed(trials)}
        saved = {Job.of(trial).save_to for trial in trials if trial.succeeded}
        assert not job or not job.load_from or job.load_from in saved & needed
        assert not job or job.save_to not in saved
        return job


@pytest.mark.parametrize("workers", [1, 5])
@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_each_job_follows_from_the_stored_trials_and_finds_its_checkpoint(algorithm, workers):
    scheduler = Checked(plan_of(algorithm, top=3, **({"trials": 20} if algorithm in SEARCHERS else {})))
    trials = simulate(scheduler, worker(arbitrary), workers)
    winner = scheduler.winner(trials)
    assert scheduler.is_complete(trials)
    assert (winner.phase, winner.epochs) == ("final", scheduler.plan.final.total_epochs)
    assert all(trial.start_epoch < trial.epochs <= trial.max_epochs for trial in trials)


def test_epochs_1_to_243_give_six_brackets():
    brackets = plan_brackets(plan_of("bohb", max_epochs=243, trials=400).search)
    assert [bracket.rungs[0].epochs for bracket in brackets[:7]] == [1, 3, 9, 27, 81, 243, 1]


@pytest.mark.parametrize(
    ("least", "most", "rungs"),
    [(0.1, 0.9, [0.1, 0.3, 0.9]), (0.25, 3, [0.3333, 1, 3]), (1.0, 10, [1, 3, 10])],
)
def test_rungs_are_fractions_of_an_epoch_only_if_asked(least, most, rungs):
    assert repr(ladder(plan_of("bohb", min_epochs=least, max_epochs=most).search)) == repr(rungs)


@settings(max_examples=40)
@given(
    algorithm=st.sampled_from([name for name in SEARCHERS if name != "auto"]),
    trials=st.integers(1, 20),
    min_epochs=st.sampled_from([0.25, 1, 2, 3, 4]),
    further=st.integers(0, 30),
    eta=st.integers(2, 4),
)
def test_one_worker_spends_any_budget_as_planned(algorithm, trials, min_epochs, further, eta):
    plan = plan_of(algorithm, trials=trials, min_epochs=min_epochs, max_epochs=min_epochs + further, eta=eta)
    done = run(plan, bowl)
    assert len({trial.config_id for trial in done}) == trials
    planned = sum(bracket.epochs for bracket in plan_brackets(plan.search))
    assert sum(trial.epochs - trial.start_epoch for trial in done) == pytest.approx(planned)
    assert max(trial.epochs for trial in done) == plan.search.max_epochs


@given(trials=st.integers(2, 45), workers=st.integers(2, 30), seed=st.integers(0, 99))
def test_early_promotions_add_to_those_of_one_worker_and_displace_none(trials, workers, seed):
    def reached(count):
        done = run(plan_of("hyperband", seed=seed, trials=trials), arbitrary, count)
        return {(trial.config_id, trial.epochs) for trial in done}

    assert reached(1) <= reached(workers)


def test_the_best_of_a_rung_are_promoted_and_an_idle_worker_does_not_wait_for_the_slowest():
    alone, together = (run(plan_of("hyperband", trials=9), bowl, workers) for workers in (1, 9))
    ranked = [trial.config_id for trial in sorted(alone[:9], key=lambda trial: trial.validation_score)]
    assert [trial.config_id for trial in alone[9:]] == ranked[:3] + ranked[:1]
    assert together[9].started_at.timestamp() < max(trial.seconds for trial in together[:9])


def test_64_workers_stay_busy_with_run_times_that_vary_threefold():
    trials = run(plan_of("hyperband", trials=500, min_epochs=3, max_epochs=27), bowl, workers=64)
    assert 0.9 < busy_share(trials, 64) < 1


def test_a_study_on_its_own_recorded_curves_repeats_itself():
    plan = plan_of("hyperband", trials=20)
    recorded = run(plan, bowl)
    again = simulate(StudyScheduler(plan), RecordedCurves(plan, recorded), workers=1)
    assert [(each.config, each.metrics) for each in again] == [
        (each.config, each.metrics) for each in recorded
    ]
    assert [each.seconds for each in again] == pytest.approx([each.seconds for each in recorded])


@pytest.mark.parametrize(
    ("found", "playoff"), [(["b", None, "a", "b"], ["b", "a"]), (["a"] * 4, []), ([None] * 4, [])]
)
def test_different_architectures_meet_in_a_playoff_of_short_runs(found, playoff):
    def search(job):
        if architecture := job.config.get("architecture") or found[job.trial]:
            return Outcome(architecture=architecture, measurements=[Measurement({"loss": 1}, job.epochs)])
        return Outcome.failed(Failure.DIVERGED, "diverged")

    trials = simulate(scheduler := StudyScheduler(plan_of("darts-pt", repeats=4)), search, workers=4)
    assert [trial.architecture for trial in trials[4:]] == playoff
    assert all((trial.start_epoch, trial.epochs) == (0, trial.max_epochs) for trial in trials)
    assert scheduler.brackets(trials)[0].trials == 4 + len(playoff)
