"""Banking77's questions as rows of word numbers, for a transformer that is trained from nothing."""

import csv
import os
import re
from collections import Counter
from pathlib import Path

import torch
from torch.utils.data import TensorDataset

LENGTH, PADDING, UNKNOWN = 24, 0, 1
FOLDER_VARIABLE = "BANKING77"


def load():
    """Read train.csv and test.csv. The vocabulary is the words that the first has twice or more."""
    parts = {}
    for name in ("train", "test"):
        with Path(os.environ[FOLDER_VARIABLE], f"{name}.csv").open(newline="") as file:
            parts[name] = [
                (re.findall(r"\w+|\?", row["text"].lower())[:LENGTH], row["category"])
                for row in csv.DictReader(file)
            ]
    counts = Counter(word for words, _ in parts["train"] for word in words)
    numbers = {word: n for n, word in enumerate((each for each in counts if counts[each] > 1), UNKNOWN + 1)}
    classes = sorted({label for _, label in parts["train"]})

    def dataset(rows):
        ids = [
            [numbers.get(word, UNKNOWN) for word in words] + [PADDING] * (LENGTH - len(words))
            for words, _ in rows
        ]
        return TensorDataset(torch.tensor(ids), torch.tensor([classes.index(label) for _, label in rows]))

    return {name: dataset(rows) for name, rows in parts.items()}
