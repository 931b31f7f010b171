"""Banking77's questions as rows of word numbers, for a transformer that is trained from nothing."""

import csv
import re
from collections import Counter
from pathlib import Path

import numpy as np

LENGTH, PADDING, UNKNOWN = 24, 0, 1


def write_word_numbers(folder, path):
    """Read train.csv and test.csv. The vocabulary is the words that the first has twice or more."""
    parts = {}
    for name in ("train", "test"):
        with Path(folder, f"{name}.csv").open(newline="") as file:
            parts[name] = [
                (re.findall(r"\w+|\?", row["text"].lower())[:LENGTH], row["category"])
                for row in csv.DictReader(file)
            ]
    counts = Counter(word for words, _ in parts["train"] for word in words)
    numbers = {word: n for n, word in enumerate((each for each in counts if counts[each] > 1), UNKNOWN + 1)}
    classes, arrays = sorted({label for _, label in parts["train"]}), {}
    for name, rows in parts.items():
        inputs = arrays[f"x_{name}"] = np.full((len(rows), LENGTH), PADDING, np.int64)
        for row, (words, _) in zip(inputs, rows, strict=True):
            row[: len(words)] = [numbers.get(word, UNKNOWN) for word in words]
        arrays[f"y_{name}"] = np.array([classes.index(label) for _, label in rows])
    np.savez(path, **arrays)
