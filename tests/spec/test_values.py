import json

import pytest

from tests.specs import from_text, problems_of, spec_of
from tithe.search.schedulers.brackets import count_configurations
from tithe.spec.space import active_only


def space_with(flag, wanted):
    return {"flag": flag, "width": {"choices": [8, 16], "when": {"flag": wanted}}}


@pytest.mark.parametrize(("wanted", "other"), [(True, 1), (1, True), (False, 0), (0.0, False)])
def test_a_condition_tells_a_flag_from_a_number(wanted, other):
    search = {"space": space_with({"choices": [wanted, other]}, wanted)}
    space = {name: spec_of(model="m:f", search=search).search.space[name] for name in search["space"]}
    assert "width" in active_only(space, {"flag": wanted, "width": 8})
    assert "width" not in active_only(space, {"flag": other, "width": 8})
    assert count_configurations(spec_of(model="m:f", search=search).search) == 3


@pytest.mark.parametrize("flag", [{"choices": [0, 1]}, 1, {"low": 0, "high": 1}])
def test_a_condition_on_true_is_refused_where_there_is_only_1(flag):
    text = json.dumps({"data": "digits", "model": "m:f", "search": {"space": space_with(flag, True)}})
    assert "never takes the value True" in problems_of(text)["search.space.width.when.flag"]


def test_an_emoji_that_json_escapes_is_read_and_half_of_one_is_not():
    search = {"space": {"🎲": {"choices": ["🙂", "b"]}}}
    spec = from_text(json.dumps({"name": "🚀", "data": "digits", "model": "m:f", "search": search}))
    assert (spec.name, spec.search.space["🎲"].choices[0]) == ("🚀", "🙂")
    assert "name" in problems_of(json.dumps({"name": "\ud83d", "data": "digits", "model": "cnn"}))
