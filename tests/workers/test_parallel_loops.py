"""Studies of users' own loops and of Lightning modules on two ranks, with no Ray."""

import pytest

from tests.bench import Bench
from tests.specs import ROOT, problems_of
from tests.workers import parallel_loops, trainers
from tests.workers.second_rank import second_process
from tests.workers.studies import refusal, succeeded
from tithe.selectors.base import LocalSolver
from tithe.workers.ranks import Ranks
from tithe.workers.rendezvous import Rendezvous
from tithe.workers.runner import JobRunner

LOOPS, TRAINERS = parallel_loops.__name__, trainers.__name__
SEARCH = {"algorithm": "hyperband", "trials": 2, "min_epochs": 1, "max_epochs": 2, "eta": 2}
RATES = {"lr": {"low": 0.03, "high": 0.05}}


def second_rank(plan, home, files, study_id, job, ranks):
    return JobRunner(plan, home, files, study_id, 0).run(job, LocalSolver(), ranks=ranks)


@pytest.fixture(scope="module")
def pool():
    with second_process() as made:
        yield made


@pytest.fixture
def bench(engine, home, pool):
    class TwoRanks(Bench):
        def work(self, job):
            self.jobs.append(job)
            rendezvous = Rendezvous("127.0.0.1")
            first, second = (Ranks(rank, 2, rendezvous.address) for rank in range(2))
            other = pool.submit(second_rank, self.spec, home, self.files, self.id, job, second)
            outcome = self._worker.run(job, LocalSolver(), ranks=first)
            assert other.result().failure == outcome.failure, other.result().error
            return outcome

    def make(workers, space=None, **sections):
        usual = {"search": SEARCH | {"space": RATES | (space or {})}, "resources": {"workers": workers}}
        usual |= {
            "code": str(ROOT),
            "objective": "val_loss",
            "subset": {"selector": "glister", "fraction": 0.5},
            "final": {"top": 1},
        }
        return (TwoRanks if workers > 1 else Bench)(engine, home, **usual | sections)

    return make


def scores(bench):
    succeeded(bench)
    return [trial.validation_score for trial in bench.store.all_trials(bench.id)]


def test_a_loop_of_the_users_on_two_ranks_matches_one_process(bench):
    alone, shared = (bench(workers, data=None, model=None, train=f"{LOOPS}:train") for workers in (1, 2))
    assert scores(shared) == pytest.approx(scores(alone), rel=1e-4)
    trials = shared.store.all_trials(shared.id)
    assert {(trial.worker.ranks, trial.selector) for trial in trials[:-1]} == {(2, "glister")}


def test_a_loop_whose_ranks_train_apart_is_refused(bench):
    assert "DistributedDataParallel" in refusal(bench(2, data=None, model=None, train=f"{LOOPS}:unwrapped"))


@pytest.mark.parametrize("data", ["digits", f"{TRAINERS}:Rows"])
def test_lightning_gives_each_rank_half_of_the_rows(bench, data):
    made = bench(2, {"batch_size": 16}, model=f"{TRAINERS}:build", data=data, final={"top": 0})
    succeeded(made)
    for trial in made.store.all_trials(made.id):
        rows = trial.measurements[-1].rows / (trial.epochs - trial.start_epoch)
        assert rows / 2 - 16 < trial.metrics["seen"] <= rows / 2 + 1  # a loader may drop its last batch


def test_a_trainer_that_the_user_builds_joins_the_ranks(bench):
    made = bench(2, data=None, model=None, train=f"{LOOPS}:own_trainer", final={"top": 0})
    succeeded(made)
    assert {trial.metrics["seen"] for trial in made.store.all_trials(made.id)} == {128 / 2}


def test_a_lightning_loader_that_cannot_be_shared_out_is_refused(bench):
    made = bench(2, {"batch_size": 16, "weighted": True}, model=f"{TRAINERS}:build", data=f"{TRAINERS}:Rows")
    assert "DistributedSampler" in refusal(made)


@pytest.mark.parametrize(
    "rest", ["search: {algorithm: darts-pt}", "model: mlp\nfinal: {pretrain: {optimizer: lbfgs}}"]
)
def test_what_only_one_process_can_do_is_refused(rest):
    assert "must be 1" in problems_of(f"data: digits\nresources: {{workers: 2}}\n{rest}")["resources.workers"]
