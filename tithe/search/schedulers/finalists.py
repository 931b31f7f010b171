"""What `final.top: auto` comes to: as many finalists as can train in about the time of one."""

from collections.abc import Sequence
from itertools import takewhile

from tithe.records.trials import Trial
from tithe.search.ranking import contenders
from tithe.spec import StudySpec
from tithe.spec.final import MAX_AUTO_FINALISTS

THREAD_MARGIN = 2  # a thread that only just pays for itself is worth less than a runner-up
SLOWEST_RUNNER_UP = 1.5  # against the leader; the study waits for them all


def count_finalists(trials: Sequence[Trial], spec: StudySpec, slots: int, gpus: float) -> int:
    """The number of finalists after a search that has ended. `gpus` is each trial's share."""
    ranked = contenders(trials, spec)
    found = [trial for trial in ranked if trial.origin != "start"]
    if not found or 0 < gpus < 1:  # trials that share a card slow each other
        return 1
    leader, starts = found[0], len(ranked) - len(found)
    workers = {(trial.worker.node, trial.worker.pid) for trial in trials if trial.worker}
    at_once = min(slots, len(workers))  # an autoscaler may promise more slots than it can fill
    if not gpus and len({node for node, _ in workers}) == 1:  # where a finalist takes up idle CPUs
        if spec.final.config or leader.useful_threads is None:  # its size is unknown
            return 1
        at_once //= max(leader.useful_threads // (THREAD_MARGIN * spec.resources.cpus), 1)
    quick = takewhile(lambda trial: _pace(trial) <= SLOWEST_RUNNER_UP * _pace(leader), found)
    return max(min(at_once - starts, len(list(quick)), MAX_AUTO_FINALISTS), 1)


def _pace(trial: Trial) -> float:
    return trial.training_seconds / (trial.epochs - trial.start_epoch)
