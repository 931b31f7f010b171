import time

from tithe.selectors import actor
from tithe.selectors.base import Selection


def test_one_worker_at_a_time_computes_a_shared_selection(monkeypatch):
    shared, selection, now = actor.SelectionActor("study"), Selection([1, 2]), 100.0
    monkeypatch.setattr(time, "monotonic", lambda: now)
    assert [shared.claim("key"), shared.claim("key"), shared.claim("other")] == [True, False, True]

    now += 0.9 * actor.LEASE_SECONDS
    shared.renew("key")
    now += 0.9 * actor.LEASE_SECONDS
    assert [shared.claim("key"), shared.claim("other")] == [False, True]  # the silent worker is replaced

    shared.settle("key", None)
    assert shared.claim("key") is True
    shared.settle("key", selection)
    assert shared.claim("key") is selection
