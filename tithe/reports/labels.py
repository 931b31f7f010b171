"""The kept model's review of the labels, for the page and as tables."""

from tithe.records.labels import LabelReview
from tithe.records.studies import Study
from tithe.reports.spreadsheet import table_csv
from tithe.store.files import Files
from tithe.store.model_files import model_folder
from tithe.store.names import LABEL_REVIEW

SHOWN_SUSPECTS = 100


def shown_review(files: Files, study: Study) -> LabelReview | None:
    """The review with its first suspects, if the study has one."""
    if not (content := study.final and files.read(f"{model_folder(files, study.final)}/{LABEL_REVIEW}")):
        return None
    review = LabelReview.model_validate_json(content)
    return review.model_copy(update={"suspects": review.suspects[:SHOWN_SUSPECTS]})


def review_tables(content: bytes) -> dict[str, bytes]:
    """A stored review as CSV files. They hold none of the data's pictures."""
    review = LabelReview.model_validate_json(content)
    return {
        "suspects.csv": table_csv([each.model_dump(exclude={"picture"}) for each in review.suspects]),
        "classes.csv": table_csv([each.model_dump() for each in review.classes]),
    }
