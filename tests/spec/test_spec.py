import json
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.specs import ROOT, TESTS, from_text, problems_of, spec_of
from tithe.spec import SpecError, StudySpec, load_spec, parse_spec
from tithe.spec.cell_defaults import sized_for

BASE = "data: digits\nmodel: cnn\n"
OWN = "data: digits\nmodel: user_models:troubled\n"
CLEAN = BASE + "search:\n  algorithm: dehb\n  space:\n    optimizer: {choices: [sgd, adam]}\n"


def test_numbers_stay_numbers_and_no_stays_a_word():
    space = from_text(
        OWN + "search: {space: {a: {low: 1e-5, high: 1}, b: {choices: [1e-3, no, 2026-01-31]}}}"
    ).search.space
    assert (space["a"].type, space["a"].low) == ("float", 1e-5)
    assert space["b"].choices == [0.001, "no", "2026-01-31"]


def test_every_mistake_is_reported_at_once():
    problems = problems_of(
        BASE
        + """search:
          algorithm: bhob
          space:
            dropout: {low: 0.5, high: 0.1}
            lr: {low: 0, high: 1, log: true}
            chanels: 8
subset: {selector: glistr, fraction: 2}
finale: {}
"""
    )
    assert set(problems) == {
        "search.algorithm",
        "search.space.dropout.high",
        "search.space.lr.low",
        "search.space.chanels",
        "subset.selector",
        "subset.fraction",
        "finale",
    }
    for path, nearest in [
        ("search.algorithm", "bohb"),
        ("search.space.chanels", "channels"),
        ("finale", "final"),
    ]:
        assert f"did you mean {nearest}?" in problems[path]


@pytest.mark.parametrize(
    ("text", "path", "cause"),
    [
        ("", "data", "is required"),
        ("data: digits", "model", "is required"),
        ("[1, 2]", "", "must be a mapping"),
        ("data: [digits", "", "line 1"),
        (BASE + "model: mlp", "", "duplicate key"),
        (BASE + "name: !!python/object/apply:os.getcwd []", "", "not valid YAML"),
        (BASE + "name: " + "x" * 70_000, "", "64 KiB"),
        (BASE + "name: " + "[" * 500 + "]" * 500, "", "depth"),
        (BASE + 'name: "a\\e[31m"', "name", "control characters"),
        (BASE + "seed: true", "seed", "number"),
        ("data: mnsit\nmodel: cnn", "data.source", "did you mean mnist?"),
        ("data: {source: digits, label: y}\nmodel: cnn", "data.label", "only to your own data"),
        ("data: digits\nmodel: net.py:build\nsearch: {space: {}}", "model", "without .py"),
        (OWN, "search.space", "required for your own model"),
        (BASE + "search: {trials: 10001}", "search.trials", "10000"),
        (BASE + "search: {min_epochs: 9, max_epochs: 3}", "search.min_epochs", "above max_epochs"),
        (BASE + "search: {population: 5}", "search.population", "evolution"),
        (BASE + "search: {space: {lr: .nan}}", "search.space.lr.value", "finite"),
        (BASE + "search: {space: {lr: [1, 2]}}", "search.space.lr", "choices"),
        (BASE + "search: {space: {optimizer: rmsprop}}", "search.space.optimizer", "one of sgd"),
        (BASE + "search: {space: {batch_size: {low: 0, high: 8}}}", "search.space.batch_size", "not 0"),
        (BASE + "search: {space: {optimizer: adam, momentum: 0.5}}", "search.space.momentum", "only sgd"),
        (OWN + "search: {space: {a: {choices: [1, 1]}}}", "search.space.a.choices", "twice"),
        (OWN + "search: {space: {a: {value: 1, when: {b: 2}}}}", "search.space.a.when.b", "not in the space"),
        (
            OWN + "search: {space: {b: 1, a: {value: 1, when: {b: 2}}}}",
            "search.space.a.when.b",
            "never takes",
        ),
        (OWN + "search: {space: {a: {value: 1, when: {a: 1}}}}", "search.space.a.when", "cycle"),
        (BASE + "subset: {selector: random, pool: 3}", "subset.pool", "unknown key"),
        (BASE + "limits: {time: soon}", "limits.time", "duration"),
        (BASE + "final: {config: {chanels: 3}}", "final.config.chanels", "did you mean channels?"),
        (BASE + "search: {algorithm: darts-pt}", "model", "must be left out"),
        ("data: digits\nsearch: {space: nasbench201}", "search.space", "did you mean nas-bench-201?"),
        ("data: digits\nsearch: {algorithm: darts-pt, space: {lr: 1}}", "search.space", "unknown cell space"),
        ("data: digits\nsearch: {algorithm: darts-pt, space: s2, cells: 2}", "search.cells", "at least 3"),
        (
            "data: digits\nmodel: darts\nsearch: {space: {architecture: x}}",
            "search.space.architecture",
            "Genotype(",
        ),
    ],
    ids=lambda value: value[-40:],
)
def test_a_mistake_is_named_by_path_and_cause(text, path, cause):
    assert cause in problems_of(text)[path]


def test_aliases_cannot_blow_a_spec_up():
    levels = "".join(f"k{level}: &k{level} [{', '.join([f'*k{level - 1}'] * 9)}]\n" for level in range(1, 15))
    uses = "data: *k14\nmodel: cnn\nsearch: {space: {optimizer: {choices: *k14}, lr: *k14}}\n"
    uses += "final: {config: {lr: *k14}}"
    assert "aliases expanded" in problems_of("k0: &k0 [x]\n" + levels + uses)[""]


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n\r\n"),
        CLEAN + '    batch_size: "64"\n    weight_decay: "0"\nname:\n',
        "# My study\n---\n" + CLEAN + "final:\n",
        CLEAN.replace("digits", "Digits")
        .replace("cnn", "CNN")
        .replace("dehb", "DEHB")
        .replace("adam", "Adam"),
        json.dumps(from_text(CLEAN).model_dump(mode="json"), indent="\t"),
    ],
    ids=["byte-order mark", "utf-16", "crlf", "quoted and empty", "title", "case", "json with tabs"],
)
def test_a_spec_as_people_save_it_equals_the_clean_one(saved):
    assert from_text(saved) == from_text(CLEAN)


def test_a_name_may_hold_any_text_that_people_type():
    name = "caf\u00e9\u00a0\U0001f469\u200d\U0001f52c"
    assert spec_of(name=name).name == name


def test_defaults_are_filled_in():
    spec = from_text(
        BASE + "search: {max_epochs: 2, space: {dropout: {low: 0, high: 0.5}}}\nlimits: {time: 1h30m}"
    )
    assert (spec.search.trials, spec.final.epochs, spec.limits.time) == (20, 2, 5400)
    assert (spec.subset.selector, spec.subset.fraction) == ("auto", 0.1)
    assert (spec.search.space["lr"].value, spec.search.space["channels"].value) == (0.05, 16)


def test_paths_and_modules_are_found_from_the_specs_folder(tmp_path):
    (tmp_path / "study.yaml").write_text(
        "data: {source: mnist, root: ./files}\nmodel: net:build\nsearch: {space: {}}"
    )
    spec = load_spec(tmp_path / "study.yaml")
    assert (spec.data.root, spec.code) == (str(tmp_path / "files"), str(tmp_path))


def test_sizes_follow_the_hardware_once_and_given_ones_stay():
    spec = spec_of(
        model=None, search={"algorithm": "darts-pt", "cells": 2}, final={"config": {"channels": 10}}
    )
    on_cpu, on_gpu = sized_for(spec, gpu=False), sized_for(spec, gpu=True)
    assert on_cpu.search.channels < on_gpu.search.channels
    assert [(each.search.cells, each.final.config["channels"]) for each in (on_cpu, on_gpu)] == [(2, 10)] * 2
    assert "auto" not in on_cpu.search.model_dump().values()
    assert sized_for(on_cpu, gpu=True) == on_cpu


@pytest.mark.parametrize("path", sorted(ROOT.glob("examples/*.yaml")), ids=lambda path: path.name)
def test_an_example_is_valid_and_survives_the_trip_to_the_store(path, tmp_path):
    spec = load_spec(shutil.copytree(path.parent, tmp_path / "examples") / path.name)
    document = json.loads(spec.model_dump_json())
    assert parse_spec(document, TESTS) == StudySpec.model_validate(document) == spec


KEYS = st.sampled_from(
    [
        *(
            "source",
            "algorithm",
            "space",
            "lr",
            "optimizer",
            "low",
            "high",
            "log",
            "choices",
            "when",
            "value",
        ),
        *(
            "selector",
            "config",
            "cells",
            "architecture",
            "type",
            "momentum",
            "min_epochs",
            "augment",
            1,
            None,
        ),
    ]
)
WORDS = st.sampled_from(
    ["digits", "cnn", "darts", "darts-pt", "evolution", "s1", "sgd", "auto", "a:b", "full", "\0"]
)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | WORDS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=4),
    max_leaves=8,
)
SECTIONS = st.dictionaries(st.sampled_from(list(StudySpec.model_fields)), VALUES, max_size=3)
SPACES = st.dictionaries(KEYS, VALUES, max_size=3)


@given(
    st.lists(
        SECTIONS
        | SPACES.map(lambda space: {"search": {"space": space}})
        | SPACES.map(lambda config: {"final": {"config": config}}),
        min_size=8,
        max_size=8,
    )
)
def test_any_document_is_accepted_whole_or_refused_with_reasons(documents):
    for sections in documents:
        try:
            spec = spec_of(**sections)
        except SpecError as error:
            reasons = error.problems
        else:
            reasons = None
            assert StudySpec.model_validate_json(spec.model_dump_json()) == spec
        assert reasons is None or all(problem.message.isprintable() for problem in reasons)
