"""The web page, as the controller serves it and as one file that needs no controller."""

import html
from functools import cache
from pathlib import Path

from pydantic_core import to_json

from tithe.records.insights import Insights
from tithe.records.studies import Study
from tithe.records.trials import Trial

WEB = Path(__file__).with_name("web")
SHARED_SCRIPTS = ("elements.js", "charts.js", "cells.js", "trials.js", "study.js")
# The page's own script and style are inline, and it may talk to its controller alone.
POLICY = (
    "default-src 'none'; script-src 'nonce-{nonce}'; style-src 'unsafe-inline'; img-src data:; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'"
)


@cache
def _read(name: str) -> str:
    return (WEB / name).read_text(encoding="utf-8")


def _page(title: str, entry: str, nonce: str, data: str = "null") -> str:
    script = "\n".join(map(_read, (*SHARED_SCRIPTS, entry)))
    return f"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="{POLICY.format(nonce=nonce)}">
<link rel="icon" href="data:,">
<title>{html.escape(title)}</title>
<style>{_read("style.css")}</style>
<body>
<noscript>This page needs JavaScript.</noscript>
<script type="application/json" id="data">{data}</script>
<script type="module" nonce="{nonce}">{script}</script>
"""


def live_page(nonce: str) -> str:
    """It holds no data, so it needs no token."""
    return _page("Tithe", "live.js", nonce)


def report_page(study: Study, trials: list[Trial], insights: Insights, nonce: str) -> str:
    """Make the self-contained HTML report of a study."""
    data = to_json({"study": study, "trials": trials, "insights": insights}).decode()
    return _page(f"{study.name} · Tithe", "report.js", nonce, data.replace("<", "\\u003c"))
