"""A finalist gives up its extra threads while other programs use the CPUs."""

from types import SimpleNamespace

from tithe.workers import free_threads


def test_threads_follow_the_load_of_other_processes_and_not_the_jobs_own(monkeypatch):
    clock = SimpleNamespace(now=100.0, own=0.0, others=50.0)
    times = SimpleNamespace(monotonic=lambda: clock.now, process_time=lambda: clock.own)
    monkeypatch.setattr(free_threads, "time", times)
    monkeypatch.setattr(free_threads.os, "cpu_count", lambda: 4)
    monkeypatch.setattr(
        free_threads.psutil,
        "cpu_times",
        lambda: SimpleNamespace(user=clock.own + clock.others, nice=0, system=0),
    )
    threads = free_threads.FreeThreads(lambda: 3)

    def after(seconds, own, others):
        clock.now += seconds
        clock.own += own * seconds
        clock.others += others * seconds
        return threads()

    loads = [(0, 0, 0), (1, 3, 0.2), (1, 2, 2), (0.1, 2, 0), (1, 0.5, 3.9), (1, 1, 0)]
    assert [after(*each) for each in loads] == [3, 3, 2, 2, 1, 3]
