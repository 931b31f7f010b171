"""Replaces a study's model so that its files always match the store's `final`.

A worker writes a new model under STAGED. The driver labels it with its trial, records that trial as
`final`, and then moves the files to MODEL. Whoever comes after a crash can tell from the label which of
the two folders holds the recorded model.
"""

from tithe.records.studies import Final
from tithe.store.files import MODEL, STAGED, Files

LABEL = f"{STAGED}-trial"


def _label(final: Final) -> bytes:
    return f"{final.trial} at {final.epochs}".encode()  # a part-trained model has its trial's number too


def label_staged(files: Files, final: Final) -> None:
    """Say which model the staged files are."""
    files.write(LABEL, _label(final))


def model_folder(files: Files, final: Final | None) -> str:
    """The folder that holds the model that the store records."""
    staged = final and files.read(LABEL) == _label(final) and files.names(STAGED)
    return STAGED if staged else MODEL


def publish(files: Files, final: Final | None) -> None:
    """Move a staged model into place if it is the recorded one, and discard it if not."""
    if model_folder(files, final) == STAGED:
        files.replace_folder(STAGED, MODEL)
    files.delete(LABEL)
    files.delete_folder(STAGED)
