import io
import subprocess
import sys
import zipfile

import pytest

from tithe import code_archive
from tithe.errors import TitheError
from tithe.settings import Settings


def write(folder, *empty, **files):
    for name, content in (dict.fromkeys(empty, "") | files).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(content)


def packed_names(folder, left_out=()):
    return zipfile.ZipFile(io.BytesIO(code_archive.pack(folder, left_out))).namelist()


def git(folder, *arguments):
    identity = ["-c", "user.name=A", "-c", "user.email=a@example.invalid"]
    subprocess.run(["git", *identity, *map(str, arguments)], cwd=folder, check=True, capture_output=True)


@pytest.fixture
def repository(tmp_path, monkeypatch):
    """It excludes keys.json, and its user excludes *.pem."""
    write(tmp_path, excludes="*.pem", config=f"[core]\nexcludesFile = {tmp_path}/excludes")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "config"))
    git(tmp_path, "init", "repository")
    write(tmp_path / "repository", **{".git/info/exclude": "keys.json", ".gitignore": "/scratch/"})
    git(tmp_path / "repository", "commit", "--allow-empty", "-m", "Begin")
    return tmp_path / "repository"


@pytest.mark.parametrize("place", [".", "project", "scratch/project", "../worktree"])
def test_what_git_excludes_is_left_out_wherever_the_code_lies(repository, place):
    git(repository, "worktree", "add", "../worktree")
    write(code := repository / place, "model.py", "keys.json", ":odd/keys.json", ":odd/net.py", "a.pem")
    (code / "link").symlink_to(code / "keys.json")
    (code / "alias.py").symlink_to(code / "model.py")
    assert packed_names(code) == [":odd/net.py", "model.py", "alias.py"]


def test_a_repository_within_has_its_own_excludes(repository):
    git(repository, "init", "--separate-git-dir", repository / ".git/inner", "vendor")
    write(repository, "own.txt", "vendor/own.txt", "vendor/net.py", **{".git/inner/info/exclude": "own.txt"})
    assert packed_names(repository) == ["own.txt", "vendor/net.py"]


def test_without_git_the_repositorys_excludes_still_hold(repository, monkeypatch):
    monkeypatch.setenv("PATH", "")
    write(repository, "model.py", "keys.json", "scratch/a.py")
    assert packed_names(repository) == ["model.py"]


@pytest.mark.parametrize(
    ("home", "storage"), [("code/a/state", "code/kept"), ("code", "code"), ("link", None)]
)
def test_the_home_and_the_storage_are_left_out(tmp_path, home, storage):
    write(tmp_path / "code", "model.py", "other/locks/a", "other/token")
    (tmp_path / "code/linked").mkdir()
    (tmp_path / "link").symlink_to(tmp_path / "code/linked")
    settings = Settings(home=tmp_path / home, storage=storage and str(tmp_path / storage))
    write(settings.paths.root, "token", "ray/token", "tithe.db")
    write(tmp_path / settings.storage_root, "0123456789ab/code.zip")
    assert packed_names(tmp_path / "code", settings.private_paths) == ["model.py"]


def test_only_what_git_would_keep_is_packed(tmp_path):
    kept = ["model.py", "nets/keep.log", "nets/resnet.py"]
    ignored = [
        "run.log",
        "nets/big.pt",
        "out/a.py",
        ".env",
        "venv/pyvenv.cfg",
        "venv/x.py",
        "rows.csv",
        "../.git/x",
    ]
    files = dict.fromkeys(kept + ignored, "") | {"../.gitignore": "*.pt\n", "../private": ""}
    files |= {".gitignore": "\ufeff*.log\r\n/out/\r\n", "nets/.gitignore": "!keep.log"}
    for name, content in files.items():
        (path := (tmp_path / "code" / name).resolve()).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content)
    (tmp_path / "code/link").symlink_to(tmp_path / "private")
    packed = code_archive.pack(tmp_path / "code", [tmp_path / "code/rows.csv"])
    assert zipfile.ZipFile(io.BytesIO(packed)).namelist() == kept
    code_archive.check(packed)


def test_a_folder_past_the_limit_is_refused_with_its_largest_file(tmp_path):
    with (tmp_path / "weights.bin").open("wb") as file:
        file.truncate(code_archive.MAX_CODE_BYTES + 1)
    with pytest.raises(TitheError, match=r"\.gitignore.*weights\.bin"):
        code_archive.pack(tmp_path)


@pytest.mark.parametrize(
    ("name", "mode", "size", "cause"),
    [
        ("../up.py", 0, 0, "outside"),
        ("/top.py", 0, 0, "outside"),
        ("link", 0o120777, 0, "a link"),
        ("zeros", 0, code_archive.MAX_CODE_BYTES + 1, "unpacks to more"),
    ],
)
def test_an_archive_that_is_unsafe_to_unpack_is_refused(name, mode, size, cause):
    content, member = io.BytesIO(), zipfile.ZipInfo(name)
    member.external_attr = mode << 16
    with zipfile.ZipFile(content, "w") as archive:
        archive.writestr(member, bytes(size), zipfile.ZIP_DEFLATED)
    with pytest.raises(TitheError, match=cause):
        code_archive.check(content.getvalue())


def archive_of(folder, **files):
    write(folder, **files)
    return code_archive.pack(folder)


def test_a_node_keeps_the_unpacked_code_that_is_in_use_and_little_else(tmp_path):
    in_use = code_archive.unpacked(first := archive_of(tmp_path / "first", a="1"), tmp_path / "node")
    for number in range(2 * code_archive.KEPT_FOLDERS):
        write(tmp_path / f"node/{number}", "left.py")
    latest = code_archive.unpacked(archive_of(tmp_path / "second", a="2"), tmp_path / "node")
    assert len(list((tmp_path / "node").iterdir())) == 1 + code_archive.KEPT_FOLDERS
    assert [(folder / "a").read_text() for folder in (in_use, latest)] == ["1", "2"]
    assert code_archive.unpacked(first, tmp_path / "node") == in_use


def test_a_projects_modules_come_first_for_it_and_last_for_libraries(tmp_path):
    files = {"sched.py": "from wave import build", "wave.py": "def build(): print('own')"}
    write(tmp_path, **files, **dict.fromkeys(["statistics.py", "numpy/__init__.py"], "raise SystemExit(1)"))
    script = f"""
from tithe.user_code import enter_folder, find_function
enter_folder({str(tmp_path)!r})
find_function("sched:build")()
import statistics, numpy
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "own\n"
