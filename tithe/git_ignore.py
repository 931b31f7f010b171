"""Which files git ignores. Git is asked in a repository, and .gitignore files hold anywhere."""

import os
import subprocess
from pathlib import Path

from pathspec import GitIgnoreSpec

Rules = list[tuple[Path, GitIgnoreSpec]]  # each with the folder that its patterns start from


def not_ignored(folder: Path, paths: list[Path], rules: Rules) -> list[Path]:
    """Filter `paths`, which lie directly in `folder`. `rules` are the .gitignore files' down to there."""
    if top := _repository(folder):
        # Asked folder by folder, git finds the submodule or worktree that each belongs to.
        asked = b"".join(bytes(path) + b"\0" for path in ([] if folder == top else [folder]) + paths)
        answer = git(folder, "check-ignore", "--no-index", "--stdin", "-z", stdin=asked)
        ignored = set((answer or "").split("\0"))
        if answer is None or str(folder) in ignored:  # naming a folder as the code overrides ignoring it
            rules = _sparing(folder, _exclude_rules(top)) + rules
        else:
            paths = [path for path in paths if str(path) not in ignored]
    return [path for path in paths if not _matches(path, rules)]


def rules_in(folder: Path) -> Rules:
    """Read the rules of a folder's own ignore file."""
    return _read(folder / ".gitignore", folder)


def inherited_rules(folder: Path) -> Rules:
    """Those of the repository's folders above `folder`."""
    top = _repository(folder) or folder
    above = [each for each in reversed(folder.parents) if each.is_relative_to(top)]
    return _sparing(folder, [rule for each in above for rule in rules_in(each)])


def _repository(folder: Path) -> Path | None:
    return next((each for each in (folder, *folder.parents) if os.path.lexists(each / ".git")), None)


def git(folder: Path, *arguments: str, stdin: bytes = b"") -> str | None:
    """Run git in a folder. Its output, or None if git is not installed or refuses the repository."""
    try:
        finished = subprocess.run(["git", *arguments], cwd=folder, input=stdin, capture_output=True)
    except OSError:
        return None
    return os.fsdecode(finished.stdout).rstrip("\n") if finished.returncode in (0, 1) else None  # 1: no match


def _exclude_rules(top: Path) -> Rules:
    """The user's and the repository's exclude files, for where git cannot apply them."""
    config = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
    users = git(top, "config", "--path", "core.excludesFile") or config / "git/ignore"
    own = git(top, "rev-parse", "--git-path", "info/exclude") or ".git/info/exclude"
    return _read(top / users, top) + _read(top / own, top)


def _read(path: Path, folder: Path) -> Rules:
    lines = path.read_text(encoding="utf-8-sig", errors="replace").splitlines() if path.is_file() else []
    return [(folder, GitIgnoreSpec.from_lines(lines))] if lines else []


def _sparing(folder: Path, rules: Rules) -> Rules:
    """Without any file of rules that ignores the whole of `folder`."""
    return [rule for rule in rules if rule[0] == folder or not _matches(folder, [rule])]


def _matches(path: Path, rules: Rules) -> bool:
    for folder, patterns in reversed(rules):
        name = path.relative_to(folder).as_posix() + ("/" if path.is_dir() else "")
        if (verdict := patterns.check_file(name).include) is not None:
            return verdict
    return False
