"""The queue and the cluster are shared between owners, however many studies each has."""

import math
from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

from tests.service.test_launcher import Scripted
from tests.specs import spec_of
from tithe.executors.cluster import Node
from tithe.service.allocation import Demand, allocate
from tithe.service.launcher import Launcher
from tithe.settings import Settings
from tithe.store.studies import Store


@given(st.integers(1, 40), st.lists(st.sampled_from(["ann", "bob", "cy"]), min_size=1, max_size=30))
def test_owners_get_even_shares_and_each_ones_studies_start_in_order(cpus, owners):
    slots = allocate([Node(cpus, 0)], [Demand(1, 0, math.inf, owner=owner) for owner in owners])
    own = {
        owner: [count for count, each in zip(slots, owners, strict=True) if each == owner] for owner in owners
    }
    shares = list(map(sum, own.values()))
    assert (sum(shares), max(shares) - min(shares) <= 1) == (cpus, True)
    assert all(counts == sorted(counts, reverse=True) for counts in own.values())


def test_a_share_is_of_the_resource_that_an_owner_has_most_of():
    small, large = (Demand(cpus, 0, math.inf, owner=str(cpus)) for cpus in (1, 4))
    assert allocate([Node(16, 0)], [small, large]) == [8, 2]
    assert allocate([Node(16, 4)], [small, Demand(1, 1, math.inf, owner="gpu")]) == [13, 3]


def test_a_trials_workers_are_placed_together_and_all_count():
    nodes, wide = [Node(4, 0)] * 2, Demand(1, 0, math.inf, owner="ann", workers=3)
    assert (allocate(nodes, [wide]), allocate(nodes, [wide, Demand(1, 0, math.inf)])) == ([2], [1, 5])


def test_a_study_whose_workers_can_never_fit_says_so_and_holds_back_none(engine, home):
    store, cluster = Store(engine), Scripted()
    cluster.alive = [Node(2, 0)] * 2
    wide, _ = (store.add(spec_of(resources={"workers": workers}), "test") for workers in (5, 2))
    Launcher(store, cluster, Settings(home=home.root), "test")._round()
    assert "each of its 5 workers" in store.get(wide.id).status
    assert store.open_studies()[1].slots == 2


def test_a_large_study_that_waits_holds_back_other_owners_too():
    running, large, small = (
        Demand(1, 0, 1, True, "ann"),
        Demand(4, 0, 1, False, "bob"),
        Demand(1, 0, 1, False, "ann"),
    )
    assert allocate([Node(4, 0)], [running, small, large]) == [1, 0, 0]


def test_owners_take_turns_at_a_single_slot(engine, home):
    store, cluster, started = Store(engine), Scripted(), []
    cluster.alive, launcher = [Node(1, 0)], Launcher(store, cluster, Settings(home=home.root), "test")
    for owner in Counter(ann=4, bob=2, cy=1).elements():
        store.add(spec_of(), "test", owner=owner)
    for _ in range(7):
        launcher._round()
        (study,) = (each for each in store.open_studies() if each.state == "running")
        started.append(study.owner)
        store.cancel(study.id)
    assert started == ["ann", "bob", "cy", "ann", "bob", "ann", "ann"]
