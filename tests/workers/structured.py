"""Datasets whose rows or targets are more than one tensor and one label, and models for them."""

import torch
from torch import nn
from torch.nn import functional
from torch.utils.data import DataLoader, Dataset, TensorDataset

from tithe.data.dataset import DataInfo

WORDS = 12


def sentences(rows=240):
    """Ids from 2 up, of several lengths."""
    generator = torch.Generator().manual_seed(0)
    return [torch.randint(2, WORDS, (4 + row % 5,), generator=generator) for row in range(rows)]


def points(rows=400):
    return torch.randn(rows, 4, generator=torch.Generator().manual_seed(0))


def encodings():
    from transformers import BatchEncoding

    return [
        BatchEncoding(
            {
                "ids": ids,
                "extra": {"mask": [1] * len(ids), "name": f"row {row}"},
                "label": "high" if ids.float().mean() > 6.5 else "low",
            }
        )
        for row, ids in enumerate(sentences())
    ]


def dicts():
    return [{"ids": ids, "mask": ids > 0, "label": int(ids.float().mean() > 6.5)} for ids in sentences()]


def triples():
    return [tuple(row.values()) for row in dicts()]


def tagged():
    return [{"ids": ids, "labels": torch.where(ids == 2, -100, ids % 3)} for ids in sentences()]


def tagged_pairs():
    return [(row["ids"], row["labels"]) for row in tagged()]


def counting():
    """Each token is followed by the next number, as a language model's rows hold it."""
    rows = [(2 + (ids[0] + torch.arange(len(ids))) % 10) for ids in sentences()]
    return [{"ids": ids, "noise": noise, "labels": ids} for ids, noise in zip(rows, points(), strict=False)]


def tags():
    return TensorDataset(points(), (points()[:, :3] > 0.3).float())


def amounts():
    return TensorDataset(points(), points()[:, :2] * torch.tensor([1.0, 1000]) + 5)


def masks():
    images = torch.randn(120, 1, 6, 6, generator=torch.Generator().manual_seed(0))
    return TensorDataset(images, (images > 0.5).float())


class Noisy(Dataset):
    """Its transform is random, and it records what it gave."""

    given = []  # noqa: RUF012

    def __init__(self):
        self.points = points(200)

    def __len__(self):
        return len(self.points)

    def __getitem__(self, row):
        Noisy.given.append((row, (noise := torch.randn(4))[0].item()))
        return self.points[row] + noise / 10, int(self.points[row, 0] > 0)


class Pooled(nn.Module):
    def __init__(self, config, data):
        super().__init__()
        self.embedding, self.head = nn.Embedding(data.tokens, 8), nn.Linear(8, data.outputs)

    def forward(self, ids, mask):
        return self.head((self.embedding(ids) * mask[..., None]).sum(1) / mask.sum(1, keepdim=True))


class Nested(Pooled):
    def forward(self, ids, extra):
        assert all(name.startswith("row") for name in extra["name"])
        return super().forward(ids, extra["mask"])


class Unmasked(Pooled):
    def forward(self, ids, mask):
        return self.head(self.embedding(ids).mean(1))


class Contrary(Pooled):
    """Its own loss teaches it the wrong class."""

    def forward(self, ids, mask, labels=None):
        logits = super().forward(ids, mask)
        return {"logits": logits} | (
            {} if labels is None else {"loss": functional.cross_entropy(logits, 1 - labels)}
        )


class Headless(Pooled):
    def forward(self, ids, mask):
        return (self.embedding(ids)[..., :2] * mask[..., None]).sum(1)


class Tagger(Pooled):
    def forward(self, ids):
        return self.head(self.embedding(ids))


class Tempered(Tagger):
    def forward(self, ids, temperature):
        return super().forward(ids) / temperature


def own_loop(config, trial, model=None, **more):
    model, rows = model or trial.build_model(), trial.dataset("train")
    loader = DataLoader(rows, batch_size=8, sampler=trial.sampler(rows, model, trial.dataset("guide")))
    optimizer = torch.optim.Adam(model.parameters(), config["lr"])
    for _ in trial.epochs():
        for inputs, labels in loader:
            optimizer.zero_grad()
            (loss := functional.cross_entropy(model(**inputs, **more).mT, labels)).backward()
            optimizer.step()
        trial.report(train_loss=loss)


def loop_with_a_further_input(config, trial):
    own_loop(config, trial, Tempered(config, DataInfo((), 3, tokens=WORDS)), temperature=1)


def segmenter(config, data):
    return nn.Sequential(nn.Conv2d(1, 4, 1), nn.Conv2d(4, 1, 1), nn.Sigmoid())


def scaled_loss(outputs, labels, config):
    return config["scale"] * functional.cross_entropy(outputs, labels)
