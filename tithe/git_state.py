"""Which commit a folder of code is at."""

from pathlib import Path

from tithe.git_ignore import git
from tithe.records.provenance import GitState


def git_state(folder: Path) -> GitState:
    """Find the commit of the repository that tracks the folder's code, if one does.

    It is dirty if any tracked file has changed, or if the folder has code that is not tracked. Other new
    files, such as an export, do not count.
    """
    listed = git(folder, "ls-files", "-t", "--cached", "--others", "--exclude-standard", "*.py", "*.ipynb")
    untracked = {line.startswith("?") for line in (listed or "").splitlines()}
    if False not in untracked or not (commit := git(folder, "rev-parse", "--verify", "--quiet", "HEAD")):
        return GitState()
    changes = git(folder, "--no-optional-locks", "status", "--porcelain", "--untracked-files=no")
    return GitState(commit=commit, dirty=changes != "" or True in untracked)
