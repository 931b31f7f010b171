from tithe.executors import ray_private
from tithe.executors.ray_private import IdleWorkers


def with_idle(count, wanted):
    cache = IdleWorkers(lambda: wanted[0], may_keep_one=True)
    assert all(cache.cache_object("cpu", worker) for worker in range(count))
    assert not list(cache.flush_cached_objects())
    return cache


def test_workers_are_given_up_as_the_study_loses_slots():
    cache = with_idle(4, wanted := [4])
    wanted[0] = 2
    assert list(cache.flush_cached_objects()) == [0, 1]
    assert list(cache.flush_cached_objects(force_all=True)) == [2, 3]


def test_a_long_wait_ends_them_all(monkeypatch):
    cache, later = with_idle(4, [4]), ray_private.time.monotonic() + ray_private.IDLE_SECONDS
    monkeypatch.setattr(ray_private.time, "monotonic", lambda: later)
    assert list(cache.flush_cached_objects()) == [0, 1, 2, 3]
