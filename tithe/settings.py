"""The TITHE_* variables, and the layout of the local state folder."""

import ipaddress
import secrets
from dataclasses import dataclass
from pathlib import Path

from pydantic import SecretStr
from pydantic_settings import BaseSettings, SettingsConfigDict

from tithe.errors import TitheError
from tithe.files import replacing

DEFAULT_PORT = 8484


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="TITHE_", env_ignore_empty=True, str_strip_whitespace=True)

    home: Path = Path("~/.tithe")
    url: str | None = None
    token: SecretStr | None = None

    @property
    def paths(self) -> "Home":
        return Home(self.home.expanduser().absolute())


@dataclass(frozen=True)
class Home:
    root: Path

    @property
    def database(self) -> Path:
        return self.root / "tithe.db"

    @property
    def token_file(self) -> Path:
        return self.root / "token"

    @property
    def url_file(self) -> Path:
        """Where the running `tithe serve` says it listens."""
        return self.root / "url"

    @property
    def downloads(self) -> Path:
        return self.root / "data"

    @property
    def cache(self) -> Path:
        return self.root / "cache"

    def lock(self, name: str) -> Path:
        return self.root / "locks" / f"{name}.lock"

    def study(self, study_id: str) -> Path:
        return self.root / "studies" / study_id

    def log(self, study_id: str) -> Path:
        return self.study(study_id) / "log.txt"

    def checkpoints(self, study_id: str) -> Path:
        return self.study(study_id) / "checkpoints"

    def model(self, study_id: str) -> Path:
        return self.study(study_id) / "model"

    def create(self) -> None:
        try:
            self.root.mkdir(mode=0o700, parents=True, exist_ok=True)
            (self.root / "locks").mkdir(exist_ok=True)
        except OSError as error:
            raise TitheError(f"TITHE_HOME ({self.root}) cannot be used: {error.strerror}") from None


def stored_token(path: Path) -> str:
    """The token in `path`, generated on first use and readable by its owner alone."""
    if not path.exists() or not path.read_text().strip():
        with replacing(path) as scratch:
            scratch.touch(mode=0o600)
            scratch.write_text(secrets.token_hex(32))
    path.chmod(0o600)
    return path.read_text().strip()


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
