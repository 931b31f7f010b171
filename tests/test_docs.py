"""What the docs show must work, and what the product has must be in them."""

import re

import pytest
import typer

from tests.specs import ROOT, from_text
from tithe.cli.app import app
from tithe.hyperparameters import TRAINING
from tithe.models.catalog import BUILTIN_MODELS
from tithe.spec import StudySpec
from tithe.spec.data import DataSpec
from tithe.spec.final import FinalSpec, PretrainSpec
from tithe.spec.own_code import HooksSpec
from tithe.spec.search import ConfigSearch, DartsPtSearch
from tithe.spec.study import LimitsSpec, ResourcesSpec
from tithe.spec.subset import AdaptiveSubset, SubsetSection

PAGES = {path: path.read_text() for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_a_pages_specs_are_valid_and_its_links_lead_somewhere(path):
    for block in re.findall(r"```yaml\n(.*?)```", PAGES[path], re.S):
        assert (spec := from_text(block)).network or spec.train
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", PAGES[path]):
        linked = (path.parent / target).resolve() if target else path
        assert linked.exists(), target
        if anchor:
            assert anchor in [
                each.replace(" ", "-") for each in re.findall(r"^#+ (.*)", PAGES[linked].lower(), re.M)
            ]


@pytest.mark.parametrize(
    ("page", "sections"),
    [
        ("spec", [DataSpec, ConfigSearch, ResourcesSpec, LimitsSpec]),
        ("selection", SubsetSection.__subclasses__() + AdaptiveSubset.__subclasses__()),
        ("final-training", [FinalSpec, PretrainSpec]),
        ("architecture-search", [DartsPtSearch]),
        ("your-model", [HooksSpec]),
    ],
)
def test_every_key_of_a_section_is_in_a_table_on_its_page(page, sections):
    keys = {key for section in sections for key in section.model_fields} - {"selector", "algorithm"}
    if page == "spec":
        keys |= {*TRAINING, *(key for name in ("cnn", "mlp") for key in BUILTIN_MODELS[name].settings)}
    tables = " ".join(re.findall(r"^\|.*", PAGES[ROOT / f"docs/{page}.md"], re.M))
    assert keys - set(re.findall(r"\w+", " ".join(re.findall(r"`([^`]+)`", tables)))) == set()


def test_every_other_key_is_documented():
    keys = {*StudySpec.model_fields, *(key for model in BUILTIN_MODELS.values() for key in model.settings)}
    code = " ".join(re.findall(r"`([^`\n]+)`", "\n".join(PAGES.values())))
    assert keys - set(re.findall(r"\w+", code)) == set()


def test_the_docs_show_every_command_and_option_and_no_other():
    commands = typer.main.get_command(app).commands
    for group in commands.values():
        group.params += [
            each for command in getattr(group, "commands", {}).values() for each in command.params
        ]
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
