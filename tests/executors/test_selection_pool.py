"""Where selection actors go, and when they end. Ray's own part is in the end-to-end tests."""

from collections import Counter
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tithe.executors import selection_pool
from tithe.executors.selection_pool import WORKERS_PER_ACTOR, SelectionPool

HEAD, *NODES = (f"{number:056x}" for number in range(1, 5))


@given(st.lists(st.sampled_from(NODES), min_size=1, max_size=120), st.data())
def test_an_actor_serves_few_workers_on_their_own_node_and_never_outstays_them(nodes, data):
    alive = {}

    def options(name, scheduling_strategy, **_):
        alive[name] = scheduling_strategy.node_id
        return SimpleNamespace(remote=lambda _: name)

    ray = SimpleNamespace(remote=lambda _: SimpleNamespace(options=options), kill=alive.pop)
    ray.get_runtime_context = lambda: SimpleNamespace(get_node_id=lambda: HEAD)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(selection_pool, "ray", ray)
        pool, workers = SelectionPool("study"), dict(enumerate(nodes))
        for worker, node in workers.items():
            pool.assign(worker, node)
        for worker in data.draw(st.sets(st.sampled_from(list(workers)))):
            pool.release(worker)
            del workers[worker]
        assert all(alive[f"selection-{pool.actor_of(worker)}"] == node for worker, node in workers.items())
        assert max(Counter(map(pool.actor_of, workers)).values(), default=0) <= WORKERS_PER_ACTOR
        assert set(alive.values()) == {HEAD, *workers.values()}
        pool.close()
        assert (alive, pool.actor_of(0)) == ({}, None)
