"""The ZIP in which a study is taken away."""

import io
import json
import secrets
import zipfile

from tithe.results import Study, Trial
from tithe.service.insights import insights
from tithe.service.pages import report_page
from tithe.service.store import ConflictError
from tithe.storage import MODEL, Files
from tithe.trial_table import as_csv


def report(study: Study, trials: list[Trial]) -> str:
    return report_page(study, trials, insights(study, trials), secrets.token_hex(16))


def export_archive(study: Study, trials: list[Trial], files: Files) -> bytes:
    winner = study.final or study.best
    if winner is None:
        raise ConflictError(f"study {study.id} has no result to export")
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        archive.writestr("study.json", study.model_dump_json(indent=2))
        archive.writestr("config.json", json.dumps(winner.config, indent=2))
        archive.writestr("trials.csv", as_csv(trials))
        archive.writestr("report.html", report(study, trials))
        for name in files.names(MODEL) if study.final else []:
            archive.writestr(name.removeprefix(f"{MODEL}/"), files.read(name) or b"")
    return content.getvalue()
