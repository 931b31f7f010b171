"""What the docs show must work, and what the product has must be in them."""

import re

import pytest
import typer

from tests.specs import ROOT, from_text
from tithe.cli.app import app
from tithe.hyperparameters import TRAINING
from tithe.models.catalog import BUILTIN_MODELS
from tithe.spec import StudySpec

PAGES = {path: path.read_text() for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_a_pages_specs_are_valid_and_its_links_lead_somewhere(path):
    for block in re.findall(r"```yaml\n(.*?)```", PAGES[path], re.S):
        assert from_text(block).network
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", PAGES[path]):
        linked = (path.parent / target).resolve() if target else path
        assert linked.exists(), target
        if anchor:
            assert anchor in [
                each.replace(" ", "-") for each in re.findall(r"^#+ (.*)", PAGES[linked].lower(), re.M)
            ]


def test_every_key_of_the_spec_is_documented():
    sections = [
        section for section in StudySpec.model_json_schema()["$defs"].values() if "properties" in section
    ]
    keys = {key for section in sections for key in section["properties"]} | set(TRAINING)
    keys |= {key for model in BUILTIN_MODELS.values() for key in model.settings}
    code = " ".join(re.findall(r"`([^`\n]+)`", "\n".join(PAGES.values())))
    assert keys - set(re.findall(r"\w+", code)) == set()


def test_the_docs_show_every_command_and_option_and_no_other():
    commands = typer.main.get_command(app).commands
    text = "\n".join(PAGES.values())
    for name, rest in re.findall(r"(?:^|`)tithe ([a-z]+)([^`#\n]*)", text, re.M):
        options = {
            option
            for parameter in commands[name].params
            for option in parameter.opts + parameter.secondary_opts
        }
        assert set(re.findall(r"--[\w-]+", rest)) <= options, name
    shown = set(re.findall(r"[\w-]+", " ".join(re.findall(r"`([^`\n]+)`", text))))
    for name, command in commands.items():
        assert name in shown
        for parameter in command.params:
            assert parameter.param_type_name == "argument" or shown & {
                *parameter.opts,
                *parameter.secondary_opts,
            }


def test_the_program_that_builds_a_kept_model_again_runs(monkeypatch):
    blocks = re.findall(r"```python\n(.*?)```", PAGES[ROOT / "docs/your-model.md"], re.S)
    monkeypatch.chdir(ROOT / "tests/stored/0002/model")
    exec(next(block for block in blocks if "build_model" in block), names := {})
    assert names["model"][-1].out_features == 10
