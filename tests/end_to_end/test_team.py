"""A member's study on a real service, through the commands."""

import json

import pytest
from typer.testing import CliRunner

from tests.study.test_provenance import committed
from tithe.cli.app import app
from tithe.errors import TitheError

LOOP = """
import tithe

def train(config, trial):
    try:
        tithe.Client().me()
    except tithe.TitheError as error:
        trial.report(refused="refused the token" in str(error))
    return config["x"]
"""
SPEC = (
    "name: probe\ntrain: probe:train\ndirection: min\nsearch: {space: {x: 1}, max_epochs: 1}\nfinal: {top: 0}"
)


def test_a_member_runs_finds_and_compares_studies_until_they_are_removed(service, tmp_path):
    def tithe(*arguments, token=service.token):
        variables = {"TITHE_URL": service.url, "TITHE_TOKEN": token, "TITHE_HOME": str(tmp_path / "home")}
        ran = CliRunner().invoke(app, list(map(str, arguments)), env=variables, catch_exceptions=False)
        assert ran.exit_code == 0, ran.output
        return ran.stdout.strip()

    (code := tmp_path / "code").mkdir()
    (code / "probe.py").write_text(LOOP)
    (code / "study.yaml").write_text(SPEC)
    commit, ann = committed(code), tithe("user", "add", "ann")
    assert (tithe("whoami", token=ann), "member" in tithe("user", "ls")) == ("ann (member)", True)
    uploaded = tithe("submit", code / "study.yaml", token=ann)
    (code / "study.yaml").write_text(f"{SPEC}\nseed: 1")
    in_place = tithe("submit", code / "study.yaml", "--no-upload")
    ended = [service.ended(each)[0] for each in (uploaded, in_place)]
    assert [(each.state, each.owner, each.commit, each.dirty) for each in ended] == [
        ("succeeded", "ann", commit, False),
        ("succeeded", "admin", commit, True),
    ]
    assert ended[0].best.metrics["refused"] == 1

    mine = json.loads(tithe("ls", "probe", commit[:7], "--mine", "--state", "succeeded", "--json", token=ann))
    assert [study["id"] for study in mine["items"]] == [uploaded]
    assert tithe("ls", "probe", "--before", "2020-01-01") == "No study matches."
    assert json.loads(tithe("compare", uploaded, in_place, "--json"))["spec"]["seed"] == [0, 1]
    assert "Test rows are not known" in tithe("compare", uploaded, in_place)
    tithe("export", uploaded, tmp_path / "out", "--no-model")
    provenance = json.loads((tmp_path / "out/study.json").read_text())["provenance"]
    assert provenance == json.loads(tithe("show", uploaded, "--json"))["provenance"]
    shown = tithe("show", uploaded)
    assert (f"commit {commit[:12]}" in shown, f"torch {provenance['packages']['torch']}" in shown) == (
        True,
        True,
    )

    with pytest.raises(TitheError, match="only its owner, admin"):
        tithe("rm", in_place, token=ann)
    tithe("user", "rm", "ann")
    with pytest.raises(TitheError, match="refused the token"):
        tithe("ls", token=ann)
