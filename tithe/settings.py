"""The TITHE_* variables, and the layout of the local state folder."""

import ipaddress
import os
import re
import secrets
import stat
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import Field, SecretStr, ValidationError, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from tithe.errors import TitheError
from tithe.files import replacing
from tithe.masking import DEFAULT_HOME, token_files

DEFAULT_PORT = 8484
RESERVE_BYTES = 2**21
HOME_FOLDERS = ("cache", "data", "locks", "ray", "studies")
HOME_FILES = ("reserve", "tithe.db", "tithe.db-shm", "tithe.db-wal", "token", "url")


class Settings(BaseSettings):
    """The TITHE_* variables, validated."""

    model_config = SettingsConfigDict(env_prefix="TITHE_", env_ignore_empty=True, str_strip_whitespace=True)

    home: Path = Path(DEFAULT_HOME)
    url: str | None = None
    token: SecretStr | None = None
    database_url: SecretStr | None = None
    storage: str | None = None
    gpus: float | None = Field(None, ge=0, le=1)  # what `resources.gpus: auto` means
    cache_gb: float | None = Field(None, ge=0)  # of a streamed source's decoded rows, on each node
    autoscale: bool = False
    dashboard_url: str | None = Field(None, pattern="^https?://")  # as users reach it

    def __init__(self, **values: Any) -> None:
        try:
            super().__init__(**values)
        except ValidationError as error:
            problems = (f"TITHE_{str(each['loc'][0]).upper()}: {each['msg']}" for each in error.errors())
            raise TitheError("; ".join(problems).replace("Value error, ", "")) from None

    @field_validator("storage")
    @classmethod
    def _check_storage(cls, storage: str | None) -> str | None:
        if storage is None or re.fullmatch(r"s3://[\w.-]+(/[^?@]*)?", storage):
            return storage
        if "://" in storage:
            raise ValueError("must be a folder, or s3://BUCKET/PREFIX")
        return str(Path(storage).expanduser().absolute())

    @property
    def storage_root(self) -> str:
        """The folder or s3:// address that holds every study's files."""
        return self.storage or str(self.paths.root / "studies")

    @property
    def paths(self) -> "Home":
        """The home's layout."""
        return Home(self.home.expanduser().absolute())

    @property
    def private_paths(self) -> list[Path]:
        """What no upload may hold. Contents are listed too, since the code folder may be the home itself."""
        storage = Path(self.storage_root)
        studies = storage.glob("[0-9a-f]" * 12)
        return [self.paths.root, *self.paths.contents, storage, *studies, *token_files()]


@dataclass(frozen=True)
class Home:
    """The files and folders of TITHE_HOME."""

    root: Path

    @property
    def database(self) -> Path:
        """The SQLite store."""
        return self.root / "tithe.db"

    @property
    def token_file(self) -> Path:
        """The controller's bearer token."""
        return self.root / "token"

    @property
    def url_file(self) -> Path:
        """Where the running `tithe serve` says it listens."""
        return self.root / "url"

    @property
    def downloads(self) -> Path:
        """Data sets as they were fetched."""
        return self.root / "data"

    @property
    def cache(self) -> Path:
        """Decoded data and unpacked code, which can be made again."""
        return self.root / "cache"

    @property
    def contents(self) -> list[Path]:
        """All that Tithe keeps here."""
        return [self.root / name for name in HOME_FOLDERS + HOME_FILES]

    def lock(self, name: str) -> Path:
        """The path of the lock with this name."""
        return self.root / "locks" / f"{name}.lock"

    def reserve_space(self) -> None:
        """Hold back some space, so that the store can still record that the disk is full."""
        if not (path := self.root / "reserve").exists():
            with replacing(path) as scratch:
                scratch.write_bytes(secrets.token_bytes(RESERVE_BYTES))

    def release_space(self) -> None:
        """Give up the space that was held back."""
        (self.root / "reserve").unlink(missing_ok=True)

    def create(self) -> None:
        """Make the home if it is missing, and make it private."""
        try:
            self.root.mkdir(mode=0o700, parents=True, exist_ok=True)
            for name in ("locks",) if self.protect() else HOME_FOLDERS:
                (self.root / name).mkdir(mode=0o700, exist_ok=True)
        except OSError as error:
            raise TitheError(f"TITHE_HOME ({self.root}) cannot be used: {error.strerror}") from None

    def protect(self) -> bool:
        """Make the home private. If it is not this user's to change, do so for its contents and say False."""
        if _make_private(self.root):
            return True
        for path in self.contents:
            _make_private(path)
        return False


def _make_private(path: Path) -> bool:
    with suppress(OSError):
        status = path.stat()
        if status.st_uid == os.geteuid() and not status.st_mode & stat.S_ISVTX:  # which marks /tmp as shared
            if status.st_mode & 0o077:
                path.chmod(stat.S_IMODE(status.st_mode) & ~0o077)
            return True
    return False


def stored_token(path: Path) -> str:
    """The token in `path`, generated on first use and readable by its owner alone."""
    if not path.exists() or not path.read_text().strip():
        with replacing(path) as scratch:
            scratch.touch(mode=0o600)
            scratch.write_text(secrets.token_hex(32))
    _make_private(path)
    return path.read_text().strip()


def is_loopback(host: str) -> bool:
    """Whether a host's name or address stands for this machine alone."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
