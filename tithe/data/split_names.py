"""The names that people give to their own splits, in files, folders, arrays and columns."""

import re

from tithe.data.dataset import Rules

SPLITS = ("train", "validation", "test")

_SUFFIX = "(set|sets|data|dataset|split|images|imgs|files)?"
_WORDS = {
    "train": f"(train|training|trn|trainval){_SUFFIX}",
    "validation": f"(validation|validate|valid|val|dev|devel|eval|evaluation){_SUFFIX}",
    "test": f"(test|testing|tst|holdout|heldout){_SUFFIX}",
}


_LEGACY_WORDS = {"train": "train|training", "validation": "validation|valid|val|dev", "test": "test|testing"}


def words_of(name: str) -> list[str]:
    """Return the words of a name such as `TrainSet_2` or `customerID`, in lower case."""
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\dA-Z_]+", name)]


def split_in(name: str, rules: Rules = Rules.CURRENT) -> str | None:
    """Return the one split that the name mentions, as `seg_train` and `testset.csv` do."""
    if rules == Rules.LEGACY:
        words = re.findall("[a-z]+", name.lower())
        return next((split for split in SPLITS if set(_LEGACY_WORDS[split].split("|")) & set(words)), None)
    words = words_of(re.sub("(?i)(hold|held)[-_ ]out", "holdout", name))
    found = [split for split in SPLITS if any(re.fullmatch(_WORDS[split], word) for word in words)]
    return found[0] if len(found) == 1 else None


def split_named(name: str, rules: Rules = Rules.CURRENT) -> str | None:
    """Return the split, if the name says nothing else, as `Training_Set` does and `test tube` does not."""
    whole, patterns = (
        (name.lower(), _LEGACY_WORDS) if rules == Rules.LEGACY else ("".join(words_of(name)), _WORDS)
    )
    return next((split for split in SPLITS if re.fullmatch(patterns[split], whole)), None)
