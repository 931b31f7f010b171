import ast
import re
import sysconfig
import zlib
from pathlib import Path

from torch import nn
from torch.utils.data import Dataset

PACKAGES = ["asyncio", "email", "logging", "tkinter", "unittest"]
VOCABULARY = 4096  # id 0 is the padding


def token_ids(text):
    return [1 + zlib.crc32(word.encode()) % (VOCABULARY - 1) for word in re.findall(r"[a-z]+", text.lower())][
        :32
    ]


class Docstrings(Dataset):
    def __init__(self):
        topics = {}
        for package in PACKAGES:
            for path in sorted(Path(sysconfig.get_path("stdlib"), package).glob("*.py")):
                for node in ast.walk(ast.parse(path.read_bytes())):
                    if isinstance(node, ast.FunctionDef | ast.ClassDef) and (text := ast.get_docstring(node)):
                        topics[tuple(token_ids(text))] = package  # a repeated text counts once
        self.rows = [(list(ids), package) for ids, package in topics.items() if ids]

    def __len__(self):
        return len(self.rows)

    def __getitem__(self, index):
        return self.rows[index]


def datasets():
    return Docstrings()


class Classifier(nn.Module):
    def __init__(self, config, data):
        super().__init__()
        self.embedding = nn.Embedding(VOCABULARY, config["width"], padding_idx=0)
        self.head = nn.Sequential(nn.Dropout(config["dropout"]), nn.Linear(config["width"], data.classes))

    def forward(self, ids):
        words = (ids != 0).sum(dim=1, keepdim=True).clamp(min=1)
        return self.head(self.embedding(ids).sum(dim=1) / words)
