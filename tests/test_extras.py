"""An install without its extras. `make test-install` tries a real one."""

import sys
import tomllib

import pytest
from typer.testing import CliRunner

from tests.specs import ROOT, spec_of
from tithe.cli.app import app
from tithe.cli.local import private_client
from tithe.executors.inline import run_inline
from tithe.extras import EXTRAS, missing_extra
from tithe.settings import Settings
from tithe.spec import SpecError, load_spec
from tithe.spec.installed import require_extras


@pytest.fixture
def uninstall(monkeypatch):
    def hide():
        for name in (name for extra in EXTRAS.values() for name in extra.modules):
            monkeypatch.setitem(sys.modules, name, None)

    return hide


def test_each_extra_is_offered_and_installed_for_the_tests():
    offered = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    assert offered["all"] == [f"tithe[{','.join(EXTRAS)}]"]
    assert EXTRAS.keys() <= offered.keys()
    assert not any(map(missing_extra, EXTRAS))


def test_neither_a_default_nor_the_demo_needs_an_extra(uninstall):
    uninstall()
    for search in ({}, {"eta": 2}, {"space": "nas-bench-201"}, {"space": "darts", "algorithm": "auto"}):
        require_extras(spec_of(search=search, model=None if "space" in search else "cnn"))
    require_extras(load_spec(ROOT / "examples/digits.yaml"))


@pytest.mark.parametrize(
    ("line", "key", "extra"),
    [
        ("search: {algorithm: BOHB}", "search.algorithm", "bohb"),
        ("search: {algorithm: dehb}", "search.algorithm", "dehb"),
        ("subset: {selector: facility-location}", "subset.selector", "facility-location"),
        ("final: {pretrain: {selector: facility-location}}", "final.pretrain.selector", "facility-location"),
    ],
)
def test_check_gives_the_line_to_run(uninstall, tmp_path, line, key, extra):
    (path := tmp_path / "study.yaml").write_text(f"data: digits\nmodel: cnn\n{line}\n")
    uninstall()
    (problem,) = CliRunner().invoke(app, ["check", str(path)], env={"TITHE_URL": ""}).exception.problems
    assert problem.path == key
    assert f"`pip install 'tithe[{extra}]'`" in problem.message
    assert CliRunner().invoke(app, ["check", str(path)], env={"TITHE_URL": "elsewhere"}).exit_code == 0


def test_a_study_whose_extra_has_gone_is_neither_submitted_nor_run_nor_resumed(uninstall, home):
    settings, spec = Settings(home=home.root), spec_of(search={"algorithm": "dehb"})
    with private_client(settings, launching=False) as (client, controller):
        queued = client.submit(spec)
        uninstall()
        run_inline(controller.store, settings, queued.id)
        assert "tithe[dehb]" in client.study(queued.id).error
        for refused in (lambda: client.submit(spec), lambda: client.resume(queued.id)):
            with pytest.raises(SpecError, match=r"tithe\[dehb\]"):
                refused()
        assert [study.state for study in client.studies()] == ["failed"]
