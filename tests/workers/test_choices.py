"""Studies of a user's network with tithe.nas.Choice in it."""

import subprocess
import sys
from itertools import product

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

import tithe
from tests.bench import Bench
from tests.specs import ROOT, problems_of
from tests.synthetic import pattern_data, same_weights, through_a_file
from tests.workers import choice_nets
from tests.workers.studies import succeeded, table
from tithe.cli.views import study_report, trials_table
from tithe.errors import TitheError
from tithe.models.choice_supernet import ChoiceSupernet
from tithe.models.choices import places_in
from tithe.nas import Choice, choose
from tithe.selectors.glister import Glister
from tithe.spec.space import active_only
from tithe.workers.choice_checks import as_parameters
from tithe.workers.recipe import Recipe
from tithe.workers.trainables.darts_pt import DartsPt
from tithe.workers.trainables.projection import largest_alpha

NETS = "tests.workers.choice_nets"
DARTS_PT = {"algorithm": "darts-pt", "epochs": 3, "repeats": 2, "space": {"batch_size": 16}}


@pytest.fixture
def bench(engine, home, tmp_path):
    def make(model="nested", task="classification", **sections):
        usual = {
            "data": table(tmp_path, task),
            "code": str(ROOT),
            "search": {"space": {}, "max_epochs": 2},
            "subset": {"fraction": 0.5},
            "final": {"top": 1, "epochs": 3},
        }
        return Bench(engine, home, model=model and f"{NETS}:{model}", **usual | sections)

    return make


def test_outside_a_study_it_is_its_first_option_and_needs_only_torch():
    script = """
import sys, torch, tithe
before = set(sys.modules)
choice = tithe.nas.Choice({"double": torch.nn.ReLU(), "items": torch.nn.Tanh()}, name="act")
assert choice(torch.tensor([-1.0, 2])).tolist() == [0, 2]
print(*{name.partition(".")[0] for name in set(sys.modules) - before} - sys.stdlib_module_names)
"""
    found = subprocess.run(
        [sys.executable, "-c", script], cwd=ROOT, capture_output=True, text=True, check=True
    )
    assert found.stdout.split() == ["tithe"]


class Add(nn.Module):
    def __init__(self, amount):
        super().__init__()
        self.amount = amount

    def forward(self, inputs):
        return inputs.mul_(2).add_(self.amount)


TREES = st.recursive(
    st.integers(1, 99),
    lambda inner: st.lists(inner, min_size=2, max_size=3) | st.tuples(st.sampled_from("abc"), inner, inner),
    max_leaves=8,
)


def network(tree):
    if isinstance(tree, tuple):
        return Choice({"x": network(tree[1]), "y": network(tree[2])}, tree[0])
    return nn.Sequential(*map(network, tree)) if isinstance(tree, list) else Add(tree)


@given(TREES.filter(lambda tree: any(places_in(network(tree)))))
def test_parameters_and_the_supernet_reach_every_architecture_however_choices_nest_and_tie(tree):
    space = {f"architecture.{name}": each for name, each in as_parameters(places_in(network(tree))).items()}
    names = [each.path[1] for each in space.values()]
    for options in product("xy", repeat=len(names)):
        active = active_only(space, dict(zip(space, options, strict=True)))
        chosen = choose(network(tree), {space[key].path[1]: option for key, option in active.items()})
        assert not any(isinstance(each, Choice) for each in chosen.modules())
        supernet = ChoiceSupernet(network(tree))
        supernet.alpha.data = torch.tensor([[50.0, 0] if each == "x" else [0, 50.0] for each in options])
        assert supernet(torch.ones(1)).item() == pytest.approx(chosen(torch.ones(1)).item())
        assert choose(network(tree), supernet.architecture(dict(largest_alpha(supernet))))(
            torch.ones(1)
        ) == chosen(torch.ones(1))


def test_a_supernet_mixes_options_that_return_several_values():
    cells = Choice({"gru": nn.GRU(3, 4), "rnn": nn.RNN(3, 4)}, "cell")
    supernet, inputs = ChoiceSupernet(cells), torch.randn(5, 2, 3)
    supernet.alpha.data.zero_()
    for mixed, first, second in zip(supernet(inputs), *(each(inputs) for each in cells.options), strict=True):
        torch.testing.assert_close(mixed, (first + second) / 2)


def test_the_default_search_tries_each_architecture_and_exports_a_plain_winner(bench):
    study = succeeded(made := bench("Branching"))
    trials = made.store.all_trials(made.id)
    inner = [("drop", "lost", "a"), ("drop", "lost", "b"), ("keep", "depth", 1), ("keep", "depth", 2)]
    every = [
        {"act": act, "first": first, key: each} for act in ("relu", "half") for first, key, each in inner
    ]
    assert all(each in every for each in (trial.architecture for trial in trials))
    assert len({repr(trial.architecture) for trial in trials}) == len(every)
    assert study.best.architecture["first"] == study.final.architecture["first"] == "keep"
    assert " first=keep depth=" in study_report(study)

    loaded, test = tithe.load(made.folder / "model"), made.splits.test
    assert isinstance(loaded.pipeline.model, choice_nets.Branching)
    assert not any(isinstance(each, Choice) for each in loaded.pipeline.modules())
    answers = loaded.pipeline(torch.from_numpy(test.examples.inputs[test.rows])).argmax(1).numpy()
    assert (answers == test.labels).mean() == pytest.approx(study.final.test_accuracy)


@pytest.mark.parametrize("task", ["classification", "regression"])
def test_darts_pt_finds_the_option_that_matters_and_decides_only_what_lies_inside_it(bench, task):
    space = {"batch_size": 16, "width": 12, "optimizer": "adam", "lr": 0.02}
    study = succeeded(made := bench(task=task, search=DARTS_PT | {"space": space}))
    trials = made.store.all_trials(made.id)
    for search in trials[:2]:
        subjects = [each.subject for each in search.decisions]
        assert sorted(subjects) == sorted(search.architecture) == ["act", "depth", "first"]
        assert subjects.index("first") < subjects.index("depth")
    assert study.final.config == space | {"architecture": study.best.architecture}
    assert study.plan["subset"]["selector"] == "glister"
    assert "architecture.first=keep" in trials_table(study, trials).columns[-1]._cells[0]
    assert not any("options" in name for name in tithe.load(made.folder / "model").pipeline.state_dict())


def test_a_supernet_of_choices_that_is_continued_equals_an_unbroken_one():
    def begin():
        method = {"tune_epochs": 1, "settings": {"batch_size": 20, "optimizer": "muon"}}
        return DartsPt.of(Recipe(f"{NETS}:nested", method, Glister(0.2), 2, seed=0), pattern_data(rows=200))

    run, unbroken = begin(), begin()
    while not unbroken.finished:
        unbroken.advance()
        state, run = through_a_file(run.trial.state_dict()), begin()
        run.trial.load_state_dict(state)
        run.advance()
    assert run.projection.decisions == unbroken.projection.decisions
    assert same_weights(run.model, unbroken.model)


def test_choices_stand_beside_other_keys_and_a_spec_may_narrow_them(bench):
    space = {"width": {"choices": [4, 8]}, "architecture.first": "keep", "architecture.act": "half"}
    search = {"algorithm": "bananas", "space": space, "max_epochs": 1, "start": {"width": 6}}
    succeeded(made := bench(search=search, final={"top": 0}))
    start, *others = made.store.all_trials(made.id)
    assert start.architecture == {"act": "half", "first": "keep", "depth": 1}
    tried = sorted((each.config["width"], *each.architecture.values()) for each in others)
    assert tried == [(width, "half", "keep", depth) for width in (4, 8) for depth in (1, 2)]


def test_a_choice_that_only_some_configurations_have_is_found_and_reported_only_by_those(bench):
    search = {"space": {"blocks": {"low": 0, "high": 2}}, "max_epochs": 1}
    succeeded(made := bench("deepening", search=search, final={"top": 0}))
    for trial in made.store.all_trials(made.id):
        assert list(trial.architecture or {}) == [f"block{n}" for n in range(trial.config["blocks"])]


@pytest.mark.parametrize(
    ("model", "search", "message"),
    [
        ("wider", {}, r"choice middle: .* same returns \[2, 8\], wide returns \[2, 16\]"),
        ("wider", DARTS_PT, "choice middle: its options must return the same shapes"),
        ("sometimes_wider", {"space": {"width": {"choices": [8, 9]}}}, r"linear returns \[2, 9\]"),
        ("misfit", {}, "choice middle: narrow fails on the input"),
        ("untied", {}, "choice middle has the options .* must have the same options"),
        ("no_module", {}, "choice middle: b is a builtin_function_or_method"),
        ("plain", DARTS_PT, "builds no tithe.nas.Choice"),
        ("lightning_module", DARTS_PT, "would not run a LightningModule's steps"),
        ("nested", {"space": {"architecture.frist": "keep"}}, "no choice frist; did you mean first"),
        ("nested", {"space": {"architecture.first": "kept"}}, "kept is not among first's options"),
        ("nested", {"space": {"architecture": "resnet"}}, "rename this key"),
        ("deepening", {"space": {"blocks": 101}}, "has over 100 keys"),
    ],
)
def test_what_cannot_be_searched_is_refused_before_any_trial(bench, model, search, message):
    with pytest.raises(TitheError, match=message):
        bench(model, search={"space": {}} | search)


@pytest.mark.parametrize(
    ("keys", "path", "message"),
    [
        ("model: a:b, search: {algorithm: darts-pt, space: {lr: {low: 0.1, high: 1}}}", "search.space", "lr"),
        ("model: a:b, search: {algorithm: darts-pt, channels: 8}", "search.channels", "unknown"),
        ("model: cnn, search: {algorithm: darts-pt, space: {}}", "search.space", "a model of your own"),
        ("model: a:b, train: a:c, direction: min, search: {algorithm: darts-pt}", "train", "darts-pt"),
    ],
)
def test_a_spec_that_darts_pt_cannot_follow_is_refused(keys, path, message):
    assert message in problems_of(f"{{data: digits, {keys}}}")[path]


@pytest.mark.parametrize(
    "sections",
    [
        {"train": f"{NETS}:loop", "direction": "min"},
        {"model": "lightning_module"},
        {"model": "lightning_module", "data": "tests.workers.trainers:Rows"},
    ],
    ids=["own loop", "lightning", "datamodule"],
)
def test_other_loops_train_the_options_that_a_trial_chose(bench, sections):
    space = {"architecture.act": "half", "architecture.lost": "a", "architecture.depth": 1, "batch_size": 16}
    if "train" in sections:
        del space["batch_size"]
    succeeded(made := bench(search={"space": space, "max_epochs": 1}, final={"top": 0}, **sections))
    assert {tuple(trial.architecture.items()) for trial in made.store.all_trials(made.id)} == {
        (("act", "half"), ("first", "keep"), ("depth", 1)),
        (("act", "half"), ("first", "drop"), ("lost", "a")),
    }


def test_a_loop_that_builds_its_own_model_is_refused_and_never_trains_the_first_options(bench):
    sections = {"direction": "min", "search": {"space": {"width": {"choices": [4, 8]}}}}
    study, trials = bench(None, train=f"{NETS}:loop_with_its_own_model", **sections).finish()
    assert study.state == "failed"
    assert all("trial.build_model()" in trial.error for trial in trials)
