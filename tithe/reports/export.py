"""The ZIP in which a study is taken away."""

import io
import json
import secrets
import zipfile

from pydantic_core import to_json

from tithe.records.studies import Study
from tithe.records.trials import Trial
from tithe.reports.insights import insights
from tithe.reports.labels import review_tables
from tithe.reports.pages import report_page
from tithe.reports.trial_table import as_csv
from tithe.store.files import Files
from tithe.store.model_files import model_folder
from tithe.store.names import LABEL_REVIEW, exported_path
from tithe.store.studies import ConflictError, Store

ESSENTIAL_FILES = {"model.json", "weights.safetensors"}


def report(study: Study, trials: list[Trial]) -> str:
    """Make a study's page as one HTML file."""
    return report_page(study, trials, insights(study, trials), secrets.token_hex(16))


def export_archive(store: Store, files: Files, study_id: str, with_model: bool = True) -> bytes:
    """Zip a study's result, trials and report, with its model unless that is declined."""
    study, model = _study_and_model(store, files, study_id) if with_model else (store.get(study_id), {})
    trials, winner = store.all_trials(study_id), study.final or study.best
    if with_model and not (
        study.final
        and (model if study.plan.keys() & {"train", "lightning"} else model.keys() >= ESSENTIAL_FILES)
    ):
        rest = f". `tithe export {study.id} --no-model` saves its trials and report" if trials else ""
        raise ConflictError(f"study {study.id} has no model to export: {_why_no_model(study)}{rest}")
    if not trials:
        raise ConflictError(f"study {study.id} has no result to export")
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        archive.writestr(
            "study.json", to_json({**dict(study), "provenance": store.provenance(study)}, indent=2)
        )
        if winner:
            archive.writestr("config.json", json.dumps(winner.config, indent=2))
        archive.writestr("trials.csv", as_csv(trials))
        archive.writestr("report.html", report(study, trials))
        tables = review_tables(model.pop(LABEL_REVIEW)) if LABEL_REVIEW in model else {}
        for name, table in tables.items():
            if name not in model:  # a loop's own file comes first
                archive.writestr(name, table)
        # A loop's own files stay together, as save_pretrained needs its config.json beside the weights.
        folder = "files/" if model.keys() & set(archive.namelist()) else ""
        for name, file in model.items():
            archive.writestr(folder + exported_path(name), file)
    return content.getvalue()


def _study_and_model(store: Store, files: Files, study_id: str) -> tuple[Study, dict[str, bytes]]:
    """They are read again if an extension replaces the model meanwhile."""
    while True:
        study = store.get(study_id)
        folder = model_folder(files, study.final)
        found = {name.removeprefix(f"{folder}/"): files.read(name) for name in files.names(folder)}
        if (model_folder(files, study.final), store.get(study_id).final) == (folder, study.final):
            return study, {
                name: file for name, file in found.items() if file is not None and not name.startswith(".")
            }


def _why_no_model(study: Study) -> str:
    if study.final:
        return "its files are missing from the study's storage"
    if not study.plan["final"]["top"]:
        return "final.top is 0, so it trains none"
    if study.active:
        return f"it is still {study.state}"
    if study.state == "failed":
        cause = (study.error or "").partition("\n")[0]
        return f"it failed ({cause})"
    return (
        f"it was {'cancelled' if study.state == 'cancelled' else 'stopped by limits.time'} before it had one"
    )
