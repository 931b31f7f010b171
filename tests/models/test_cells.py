import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn

from benchmarks.plain_cells import with_plain_cells
from tithe.data.dataset import DataInfo
from tithe.hyperparameters import with_defaults
from tithe.models import notation
from tithe.models.build import build_model
from tithe.models.catalog import settings_of
from tithe.models.cell_spaces import BENCH_EDGES, BENCH_OPERATIONS, CELL_SPACES, Edge
from tithe.models.supernet import Supernet

CIFAR = DataInfo((3, 32, 32), 10, (0.5,) * 3, (0.25,) * 3)
DARTS_V2 = (
    "Genotype(normal=[('sep_conv_3x3', 0), ('sep_conv_3x3', 1), ('sep_conv_3x3', 0), ('sep_conv_3x3', 1), "
    "('sep_conv_3x3', 1), ('skip_connect', 0), ('skip_connect', 0), ('dil_conv_3x3', 2)], "
    "normal_concat=[2, 3, 4, 5], "
    "reduce=[('max_pool_3x3', 0), ('max_pool_3x3', 1), ('skip_connect', 2), ('max_pool_3x3', 1), "
    "('max_pool_3x3', 0), ('skip_connect', 2), ('skip_connect', 2), ('max_pool_3x3', 1)], "
    "reduce_concat=[2, 3, 4, 5])"
)
BENCH_CELLS = st.lists(st.sampled_from(BENCH_OPERATIONS), min_size=6, max_size=6)


def network(model, data=CIFAR, **config):
    return build_model(model, with_defaults(config, settings_of(model)), data)


def size(model):
    return sum(parameter.numel() for parameter in model.parameters())


def bench_text(operations):
    return notation.write("nas-bench-201", list(zip(BENCH_EDGES, operations, strict=True)))


@settings(max_examples=15)
@given(BENCH_CELLS)
def test_bench_networks_have_the_published_sizes(operations):
    expected = 73_306 + 243_040 * operations.count("nor_conv_3x3") + 28_000 * operations.count("nor_conv_1x1")
    assert (
        size(network("nas-bench-201", architecture=bench_text(operations), channels=16, cells=5)) == expected
    )


def test_supernets_and_darts_networks_have_the_published_sizes():
    assert size(Supernet(CELL_SPACES["nas-bench-201"], 16, 5, CIFAR).network) == 1_686_106
    assert size(Supernet(CELL_SPACES["darts"], 16, 8, CIFAR).network) == 1_930_618
    assert size(network("darts", architecture=DARTS_V2, channels=36, cells=20)) == 3_349_342
    assert (
        size(network("darts", architecture=DARTS_V2, channels=36, cells=20, auxiliary=0.4))
        == 3_349_342 + 476_426
    )
    assert size(network("darts", channels=36, cells=20)) == 4_701_718  # every edge a separable 3x3


@pytest.mark.parametrize("name", ["nas-bench-201", "darts", "s1", "s3"])
@pytest.mark.parametrize("decided", [0, 2])
def test_shared_work_gives_the_same_outputs_and_gradients_as_edge_by_edge(name, decided):
    torch.manual_seed(0)
    model = Supernet(CELL_SPACES[name], 4, 3, CIFAR).double()
    nn.init.normal_(model.alpha)
    for edge in list(model.remaining)[1 : 1 + decided]:
        model.remaining[edge] = model.remaining[edge][-2:-1]
    inputs, results = torch.randn(4, 3, 8, 8, dtype=torch.double), []
    for each in (model, with_plain_cells(model)):
        logits = each(inputs)
        results.append(
            [
                logits,
                *torch.autograd.grad(logits.square().sum(), list(each.parameters()), materialize_grads=True),
            ]
        )
    torch.testing.assert_close(*results)


def test_a_decided_edge_computes_one_operation():
    model = Supernet(CELL_SPACES["darts"], 4, 3, CIFAR)
    model.remaining = dict.fromkeys(model.remaining, ("avg_pool_3x3",))
    model(torch.randn(2, 3, 8, 8)).sum().backward()
    assert all(
        parameter.grad is None for layer in model.network.layers for parameter in layer.cell.parameters()
    )


def test_leaving_an_operation_out_does_not_renormalise_the_others():
    model, seen = Supernet(CELL_SPACES["nas-bench-201"], 4, 1, CIFAR), []
    model.network.register_forward_pre_hook(lambda _, arguments: seen.append(arguments[1]))
    with model.without(BENCH_EDGES[0], "skip_connect"):
        model(torch.randn(2, 3, 8, 8))
    model(torch.randn(2, 3, 8, 8))
    assert seen[0] == {
        branch: weight for branch, weight in seen[1].items() if branch != (BENCH_EDGES[0], "skip_connect")
    }


@pytest.mark.parametrize("shape", [(1, 8, 8), (3, 9, 14), (1, 28, 28)])
def test_every_network_takes_any_image_size(shape):
    data, inputs = DataInfo(shape, 7, (0,) * shape[0], (1,) * shape[0]), torch.randn(2, *shape)
    models = [Supernet(space, 3, 3, data) for space in CELL_SPACES.values()]
    models.append(network("nas-bench-201", data, architecture=bench_text(["none"] * 6)))
    models.append(network("darts", data, architecture=DARTS_V2.replace("max_pool_3x3", "none"), channels=3))
    assert {model(inputs).shape for model in models} == {(2, 7)}
    with_head = network("darts", data, channels=3, auxiliary=0.4)
    assert with_head(inputs).auxiliary.shape == with_head.eval()(inputs).shape == (2, 7)


def test_drop_path_grows_from_nothing_and_spares_identities():
    model = network("darts", architecture=DARTS_V2, channels=4, cells=3, drop_path=0.5)
    inputs = torch.randn(8, 3, 8, 8)
    assert torch.equal(model(inputs), model(inputs))
    model.begin_epoch(0.8)
    assert not torch.equal(model(inputs), model(inputs))

    skips = DARTS_V2.replace("sep_conv_3x3", "skip_connect").replace("dil_conv_3x3", "skip_connect")
    nodes = [torch.ones(4000, 2, 2, 2)] * 2
    for text, changes in [(skips, False), (skips.replace("skip_connect", "max_pool_3x3"), True)]:
        first_node = (
            network("darts", architecture=text, channels=2).layers[0].cell(nodes, None, torch.tensor(0.4))[0]
        )
        assert bool((first_node != 2).any()) == changes
        assert first_node.mean() == pytest.approx(2, abs=0.06)


@given(BENCH_CELLS)
def test_a_bench_string_reads_back(operations):
    assert notation.read("nas-bench-201", f" {bench_text(operations).upper()}\n") == list(
        zip(BENCH_EDGES, operations, strict=True)
    )


def test_the_notations_are_the_usual_ones():
    text = "|none~0|+|skip_connect~0|nor_conv_1x1~1|+|none~0|nor_conv_3x3~1|avg_pool_3x3~2|"
    assert (Edge("normal", 1, 3), "nor_conv_3x3") in notation.read("nas-bench-201", text)
    genotype = notation.read("darts", DARTS_V2.replace("[2, 3, 4, 5]", "range(2, 6)"))
    assert (Edge("normal", 2, 5), "dil_conv_3x3") in genotype
    assert sorted(notation.read("darts", notation.write("darts", genotype))) == sorted(genotype)


@pytest.mark.parametrize(
    ("family", "text", "cause"),
    [
        ("nas-bench-201", "|none~0|+|none~0|none~1|", "must have the form"),
        ("nas-bench-201", bench_text(["conv"] * 6), "unknown operation 'conv'"),
        ("darts", "Genotype(normal=__import__('os').getcwd())", "must have the form"),
        ("darts", "(" * 1000, "must have the form"),
        ("darts", DARTS_V2.replace("('dil_conv_3x3', 2)", "('dil_conv_3x3', 5)"), "no earlier node"),
        ("darts", DARTS_V2.replace(", ('dil_conv_3x3', 2)", ""), "needs 8 pairs"),
        ("darts", DARTS_V2.replace("[2, 3, 4, 5]", "[5]"), "must concatenate"),
    ],
    ids=lambda value: value[:20],
)
def test_a_wrong_architecture_is_refused_with_its_cause(family, text, cause):
    with pytest.raises(ValueError, match=cause):
        notation.read(family, text)
