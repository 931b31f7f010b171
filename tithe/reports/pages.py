"""The web page, as the controller serves it and as one file that needs no controller."""

import html
import string
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import quote

from pydantic_core import to_json

from tithe.records.insights import Insights
from tithe.records.studies import Study
from tithe.records.trials import Trial
from tithe.spec.objectives import OBJECTIVES

WEB = Path(__file__).with_name("web")
SHARED_MODULES = ("vendor/libraries.js", "*.js", "charts/*.js")
# The page's own scripts and style are inline, and it may talk to its controller alone.
POLICY = (
    "default-src 'none'; script-src 'nonce-{nonce}'; style-src 'unsafe-inline'; img-src data:; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'"
)
_SAFE_IN_DATA_URL = "".join(set(string.punctuation + " ") - set("%#?"))


def _script_json(value: Any) -> str:
    """JSON that cannot close the script element around it."""
    return to_json(value).decode().replace("<", "\\u003c")


@cache
def _import_map(*patterns: str) -> str:
    """The modules as data URLs, each named by its path in `WEB`."""
    modules = {
        path.relative_to(WEB).as_posix(): quote(path.read_bytes(), _SAFE_IN_DATA_URL)
        for pattern in patterns
        for path in sorted(WEB.glob(pattern))
    }
    return _script_json({"imports": {name: f"data:text/javascript,{code}" for name, code in modules.items()}})


def _page(title: str, import_map: str, entry: str, nonce: str, **data: Any) -> str:
    objectives = {name: each._asdict() for name, each in OBJECTIVES.items()}
    return f"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="{POLICY.format(nonce=nonce)}">
<link rel="icon" href="data:,">
<title>{html.escape(title)}</title>
<style>{(WEB / "style.css").read_text(encoding="utf-8")}</style>
<body>
<noscript>This page needs JavaScript.</noscript>
<div id="page"></div>
<script type="application/json" id="objectives">{_script_json(objectives)}</script>
<script type="application/json" id="data">{_script_json(data)}</script>
<script type="importmap" nonce="{nonce}">{import_map}</script>
<script type="module" nonce="{nonce}">import "{entry}";</script>
"""


def live_page(nonce: str) -> str:
    """Make the controller's page. It holds no study's data, so it needs no token."""
    return _page("Tithe", _import_map(*SHARED_MODULES, "live/*.js"), "live/app.js", nonce)


def report_page(study: Study, trials: list[Trial], insights: Insights, nonce: str) -> str:
    """Make the self-contained HTML report of a study."""
    data = {"study": study, "trials": trials, "insights": insights}
    return _page(f"{study.name} · Tithe", _import_map(*SHARED_MODULES), "report.js", nonce, **data)
