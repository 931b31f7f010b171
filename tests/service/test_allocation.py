import math

from hypothesis import given
from hypothesis import strategies as st

from tithe.executors.cluster import Node
from tithe.service.allocation import Demand, allocate
from tithe.spec.study import ResourcesSpec

DEMANDS = st.builds(
    Demand,
    st.integers(1, 4),
    st.sampled_from([0, 0.25, 1]),
    st.sampled_from([1, 3, math.inf]),
    st.just(False),
)


@given(
    st.lists(st.builds(Node, st.integers(1, 16), st.integers(0, 4)), max_size=3),
    st.lists(DEMANDS, max_size=5),
)
def test_shares_fit_the_cluster_and_nobody_jumps_the_queue(nodes, demands):
    shares = list(zip(allocate(nodes, demands), demands, strict=True))
    assert sum(slots * demand.cpus for slots, demand in shares) <= sum(node.cpus for node in nodes)
    assert sum(slots * demand.gpus for slots, demand in shares) <= sum(node.gpus for node in nodes)
    assert all(slots <= demand.wanted for slots, demand in shares)
    started = [slots > 0 for slots, _ in shares]
    assert started == sorted(started, reverse=True)


def test_trials_take_a_gpu_if_there_is_one_and_never_straddle_two():
    nodes = [Node(cpus=16, gpus=2)]
    shares = {
        gpus: allocate(nodes, [Demand.of(ResourcesSpec(gpus=gpus), auto_gpus=1)]) for gpus in ("auto", 0, 0.4)
    }
    assert shares == {"auto": [2], 0: [16], 0.4: [4]}


def test_studies_share_evenly_and_take_what_others_leave():
    nodes, greedy = [Node(cpus=6, gpus=0)], Demand(1, 0, math.inf, running=True)
    assert allocate(nodes, [greedy]) == [6]
    assert allocate(nodes, [greedy, Demand(1, 0, math.inf)]) == [3, 3]
    assert allocate(nodes, [greedy, Demand(1, 0, 1), Demand(4, 0, 2)]) == [1, 1, 1]
