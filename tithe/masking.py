"""Removes tokens and credentials from text. Call it where text is produced, and before any is cut off."""

import json
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from urllib.parse import quote, quote_plus, unquote

MASK = "[secret]"
DEFAULT_HOME = "~/.tithe"
TOKEN_PREFIX = "tithe_"  # of a personal token, so that it is known wherever it is printed
MIN_SECRET_LENGTH = 6
MIN_EMBEDDED_LENGTH = 8  # a shorter value may be part of a word or a number by chance
MIN_TOKEN_LENGTH = 16  # a shorter user name is only a name
MAX_TOKEN_FILE_BYTES = 4096
SWITCHES = {"default", "disable", "disabled", "enable", "enabled", "optional", "required"}

_SECRET_VARIABLE = re.compile(
    r"TOKEN(?!IZ|S_)|SECRET|PASSW(OR)?D|PASSPHRASE|CREDENTIAL|WEBHOOK|(API|ACCESS|PRIVATE)_?KEY"
    r"|(^|_)(KEY|PASS|PAT|AUTH|JWT|COOKIE)$|_PWD$|_KEY_",
    re.IGNORECASE,
)
_USERINFO = re.compile(
    # With one slash too, as pathlib leaves an address. A password may hold a slash, which a port cannot.
    r"(?P<lead>[a-z0-9]://?)(?!USER[:@])(?P<value>"
    r"""[^\s/:'"<>]{0,500}:(?:(?!\d+/)[^\s"@/]{0,500}/(?!/)[^\s"@]{0,500}|[^\s/"]{0,2000})"""
    r"""|(?<=//)[^\s/?#'"<>]{1,2000})(?=@)""",
    re.IGNORECASE,
)
_QUERY = re.compile(
    r"(?P<lead>(?:[?&]|&amp;)(?:[\w.-]{0,40}(?:token|secret|password|passwd|signature|credentials?"
    r"|(?:api|access|subscription)[_-]?key(?:[_-]?id)?)|key|sig|auth|authorization|pass|pwd|jwt)=)"
    r"""(?P<value>[^\s&#'"<>)]+)""",
    re.IGNORECASE,
)
_SETTING = (
    r"password|passwd|passphrase|secret|(?<=;)pwd|sharedaccesssignature"
    r"|(?:api|access|account|secret|private)[_-]?key|(?:access|api|auth|private|refresh|session)[_-]?token"
)
_PATTERNS = (
    _USERINFO,
    _QUERY,
    *(
        re.compile(pattern, re.IGNORECASE)
        for pattern in (
            # An address without its scheme.
            r"(?P<lead>(?<![^\s'\"=(])(?!mailto:)[\w.-]{1,100}:)"
            r"""(?P<value>[^\s/@'":]{1,500})(?=@(?!sha256:)[\w-]+[.:/(]\w)""",
            # Connection strings and dictionaries, but not the code that a traceback quotes.
            rf"""(?P<lead>(?:{_SETTING})(?:=|['"]: ?)b?(?P<quote>['"]))"""
            r"(?P<value>(?:(?!(?P=quote)).){1,2000})(?=(?P=quote))",
            rf"(?P<lead>(?:{_SETTING})=)(?!None\b|True\b|False\b|[\w.]{{1,100}}[(\[]|b?['\"])"
            r"""(?P<value>\{[^}\n]{1,500}\}|[^\s;&'"]+)""",
            rf"(?P<lead>{TOKEN_PREFIX})(?P<value>[0-9a-f]{{64}})",
            # Headers.
            r"""(?P<lead>authorization['"]?[:=,] ?b?['"]?(?:bearer|basic|token|apikey|negotiate) )"""
            r"""(?P<value>[^\s'"]+)""",
            r"""(?P<lead>(?:authorization|api-key|-token|cookie)['"]?: ?b?['"]?|\bbearer )"""
            r"(?P<value>(?=[\w.~+/=-]{0,100}\d)[\w.~+/=-]{8,}|[\w.~+/=-]{20,})",
        )
    ),
)


def mask(text: str, secrets: Iterable[str] | None = None) -> str:
    """Replace whatever has the form of a credential, and `secrets`, which are this process's by default."""
    values = _any_of(frozenset(known_secrets() if secrets is None else secrets))
    text = values.sub(MASK, text)
    for pattern in _PATTERNS:
        text = pattern.sub(rf"\g<lead>{MASK}", text)
    return text


def has_credentials(text: str) -> bool:
    """Whether `text` has an address with a user name, a password or a token in it."""
    return "://" in text and bool(_USERINFO.search(text) or _QUERY.search(text))


def known_secrets() -> set[str]:
    """Find the secrets in the environment and token files. User code may add some, so none is cached."""
    found = {secret for variable in os.environ.items() for secret in _secrets_in(*variable)}
    for path in token_files():
        with suppress(OSError, ValueError):
            if path.is_file() and path.stat().st_size <= MAX_TOKEN_FILE_BYTES:
                found.add(path.read_text().strip())
    return found


def token_files() -> list[Path]:
    """Where Tithe's and Ray's tokens may be."""
    home = os.environ.get("TITHE_HOME", "").strip() or DEFAULT_HOME
    names = (f"{home}/token", f"{home}/ray/token", "~/.ray/auth_token", os.environ.get("RAY_AUTH_TOKEN_PATH"))
    return [Path(os.path.expanduser(name)) for name in names if name]  # noqa: PTH111 (pathlib's can raise)


@lru_cache(maxsize=1024)
def _secrets_in(name: str, value: str) -> tuple[str, ...]:
    found = [match["value"] for pattern in _PATTERNS[1:] for match in pattern.finditer(value)]
    for match in _USERINFO.finditer(value):
        user, _, password = match["value"].partition(":")
        found += [password, user] if len(user) >= MIN_TOKEN_LENGTH else [password]
    names_a_file = name.upper().endswith(("_PATH", "_FILE", "_DIR")) or (
        value.startswith("/") and os.path.exists(value)  # noqa: PTH110 (pathlib's can raise)
    )
    if _SECRET_VARIABLE.search(name) and not names_a_file:
        found += [value.strip(), *map(str.strip, value.splitlines())]  # logs are masked line by line
    return tuple(found)


@lru_cache(maxsize=8)
def _any_of(secrets: frozenset[str]) -> re.Pattern[str]:
    """It matches the mask too, so that masking twice changes nothing."""
    forms = {
        form
        for secret in secrets
        if len(secret) >= MIN_SECRET_LENGTH and secret.lower() not in SWITCHES
        for form in _spellings(secret)
        if len(form) >= MIN_SECRET_LENGTH
    }
    return re.compile(
        "|".join(
            re.escape(form) if len(form) >= MIN_EMBEDDED_LENGTH else rf"(?<!\w){re.escape(form)}(?!\w)"
            for form in sorted(forms | {MASK}, key=len, reverse=True)
        )
    )


def _spellings(secret: str) -> Iterator[str]:
    for plain in {secret, unquote(secret)}:
        raw = plain.encode(errors="replace")
        yield from (plain, repr(plain)[1:-1], json.dumps(plain)[1:-1], ascii(plain)[1:-1], repr(raw)[2:-1])
        for encoded in (quote(raw), quote(raw, safe=""), quote_plus(raw)):
            yield from (encoded, re.sub("%..", lambda escape: escape[0].lower(), encoded))
