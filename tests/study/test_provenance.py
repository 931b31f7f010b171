"""What a study records of its code, packages and rows, and what a comparison makes of it."""

import subprocess
from importlib.metadata import distributions

import numpy as np
import pandas as pd
import pytest
from packaging.utils import canonicalize_name
from packaging.version import Version

from tests.specs import spec_of
from tithe.cli.history_views import provenance_report
from tithe.data.dataset import DataInfo, Examples, Split
from tithe.git_state import git_state
from tithe.records.provenance import GitState, Software
from tithe.reports.comparison import compare
from tithe.store.studies import Store
from tithe.store.writer import StudyWriter
from tithe.study.data import checked_splits, describe_data
from tithe.study.provenance import digest_rows, installed_packages


def git(folder, *arguments):
    command = ["git", "-c", "user.name=a", "-c", "user.email=a@example.invalid", *arguments]
    return subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True).stdout.strip()


def committed(folder):
    for arguments in (["init"], ["add", "."], ["commit", "-m", "Begin"]):
        git(folder, *arguments)
    return git(folder, "rev-parse", "HEAD")


def test_code_is_dirty_if_a_tracked_file_changed_or_it_has_new_modules(tmp_path):
    (code := tmp_path / "code").mkdir()
    (code / "net.py").touch()
    (tmp_path / "shared.txt").touch()
    assert git_state(code) == git_state(tmp_path / "missing") == GitState()
    commit = committed(tmp_path)
    (code / "export").mkdir()
    (code / "export/study.json").touch()
    assert git_state(code) == GitState(commit=commit, dirty=False)
    (code / "export/new.py").touch()
    assert (git_state(code).dirty, git_state(code / "export")) == (True, GitState())
    (code / "export/new.py").unlink()
    (tmp_path / "shared.txt").write_text("changed")
    assert git_state(code) == GitState(commit=commit, dirty=True)


def test_packages_are_those_that_their_metadata_names():
    found = installed_packages()
    expected = {canonicalize_name(each.name): each.version for each in reversed(list(distributions()))}
    assert {"python", "torch", "tithe"} <= found.keys()
    assert {name: Version(found[name]) for name in expected} == {
        name: Version(expected[name]) for name in expected
    }


def test_a_resume_on_other_software_keeps_what_the_earlier_launches_ran(either_engine):
    store = Store(either_engine)
    study_id = store.add(spec_of(), "test").id
    for attempt, (commit, torch) in enumerate([("a" * 40, "1"), ("a" * 40, "1"), ("b" * 40, "2")], 1):
        store.launch(store.open_studies()[0], slots=1)
        software = Software(commit=commit, dirty=False, packages={"torch": torch, "ray": "2"})
        StudyWriter(either_engine, study_id, attempt).record_software(software)
        store.requeue(study_id, attempt)
    provenance = store.provenance(study := store.get(study_id))
    assert (study.commit, provenance.attempt, len(provenance.earlier)) == ("b" * 40, 3, 1)
    assert f"launch 1 had commit {'a' * 12}, torch 1" in provenance_report(study, provenance)


def test_texts_are_the_same_however_far_their_source_pads_them():
    def digest(*rows):
        split = Split(Examples(np.array(rows, np.int32), np.zeros(2)), np.arange(2))
        return digest_rows(split, DataInfo((), 1, kind="text", task="regression")).content

    assert digest([5, 0], [7, -1]) == digest([7, -1, -1], [5, 0, -1]) != digest([5, -1], [7, -1])


def table(seed, rows=200, towns="bcd", labels=("no", "yes")):
    rng = np.random.default_rng(seed)
    columns = {"x": rng.normal(size=rows).round(3), "z": rng.normal(size=rows).round(3)}
    frame = pd.DataFrame(columns | {"town": rng.choice(list(towns), rows), "label": rng.choice(labels, rows)})
    return frame.mask(np.outer(rng.random(rows) < 0.1, [True, False, True, False]))


TEST = table(9, 60)
ONE = {"source": table(0), "test": TEST}
PAIRS = {
    "other training rows": (ONE, ONE | {"source": table(1)}, "same"),
    "other categories and classes": (
        ONE,
        ONE | {"source": table(1, 300, "abcd", ("maybe", "no", "yes"))},
        "same",
    ),
    "rows and columns in another order": (
        ONE,
        {"source": table(0).iloc[:, ::-1], "test": TEST[::-1]},
        "same",
    ),
    "a column left out": (ONE, ONE | {"ignore": ["z"]}, "likely"),
    "a category that only one knows": (ONE, ONE | {"source": table(1, towns="bc")}, "likely"),
    "other inputs under the same labels": (ONE, ONE | {"test": TEST.assign(z=TEST.z + 1)}, "unknown"),
    "swapped labels": (ONE, ONE | {"test": TEST.assign(label=TEST.label.to_numpy()[::-1])}, "different"),
    "as many other rows": (ONE, ONE | {"test": table(8, 60)}, "different"),
    "one source, split by another rule": (
        {"source": table(0)},
        {"source": table(0), "time": "z"},
        "different",
    ),
    "a source that has grown": ({"source": table(0)[:150]}, {"source": table(0)}, "different"),
}


@pytest.mark.parametrize(("one", "other", "verdict"), PAIRS.values(), ids=PAIRS)
def test_rows_are_the_same_by_what_they_hold(engine, home, tmp_path, one, other, verdict):
    def path_of(frame):
        frame.to_csv(path := tmp_path / f"{abs(hash(frame.to_csv()))}.csv", index=False)
        return str(path)

    studies = []
    for data in (one, other):
        data = {key: path_of(each) if isinstance(each, pd.DataFrame) else each for key, each in data.items()}
        study = Store(engine).add(spec_of(data=data, model="mlp"), "test")
        studies.append(study.model_copy(update={"data": describe_data(checked_splits(study, home))}))
    assert compare(studies, [{}, {}]).test_rows.verdict == verdict
    studies[0].data.digests = {}  # as an earlier release left it
    assert compare(studies, [{}, {}]).test_rows.verdict in ("unknown", "different")
