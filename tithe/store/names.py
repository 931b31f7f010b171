"""An export's paths as names in a study's files, whose folders are flat and hide what begins with a dot."""

import re
from urllib.parse import unquote

LABEL_REVIEW = "label-review.json"  # among the model's files


def stored_name(path: str) -> str:
    """The name that stands for a relative path."""
    return re.sub(r"^\.|[%/]", lambda found: f"%{ord(found[0]):X}", path)


def exported_path(name: str) -> str:
    """The relative path that a name stands for."""
    return unquote(name)
