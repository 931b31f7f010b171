"""Listing the rows whose labels are likeliest to be wrong, and the classes that are rare or confused."""

import base64
import io
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from tithe.data.dataset import RARE_RATIO, Indices
from tithe.data.device import DeviceSplit
from tithe.store.names import LABEL_REVIEW
from tithe.workers.device_model import DeviceModel
from tithe.workers.label_noise import LabelNoise, confusion
from tithe.workers.row_predictions import RowPredictions

LEAST_SCORE = 0.15
FEWEST_LISTED, MOST_LISTED, PICTURED = 20, 100_000, 100
PICTURE_SIDE = 96
OFTEN_CONFUSED = 0.1

Files = dict[str, bytes]


@dataclass(frozen=True)
class Rows:
    """Rows that have been predicted, and how to show some of them by position."""

    predictions: RowPredictions
    origins: Callable[[Indices], tuple[Indices, list[str]]]  # row numbers and files
    pictures: Callable[[Indices], list[str]] = lambda positions: []


def review(noise: LabelNoise, parts: Sequence[Rows], checked: RowPredictions, names: Sequence[Any]) -> Files:
    """Return a LabelReview as a file. The parts' rows may be suspects; classes are judged on `checked`."""
    if not noise.is_estimated:
        noise.estimate()
    suspects: list[dict[str, Any]] = []
    for part in parts:
        scores, order = noise.doubts(part.predictions).cpu().sort(descending=True, stable=True)
        positions = order[: np.clip(int((scores >= LEAST_SCORE).sum()), FEWEST_LISTED, MOST_LISTED)].numpy()
        labels, others = part.predictions.labels.cpu(), part.predictions.latest[:, 2].long().cpu()
        (rows, files), pictures = (
            part.origins(positions),
            dict(enumerate(part.pictures(positions[:PICTURED]))),
        )
        columns = (
            rows.tolist(),
            files,
            labels[positions].tolist(),
            others[positions].tolist(),
            scores.tolist(),
        )
        suspects += [
            {"row": row, "file": file, "label": names[label], "suggested": names[other]}
            | {"score": round(score, 6), "picture": pictures.get(place)}
            for place, (row, file, label, other, score) in enumerate(zip(*columns, strict=False))
        ]
    suspects.sort(key=lambda each: -each["score"])
    count = np.clip(sum(each["score"] >= LEAST_SCORE for each in suspects), FEWEST_LISTED, MOST_LISTED)
    found = {
        "rows_checked": sum(int(part.predictions.sums[:, 0].count_nonzero()) for part in parts),
        "suspects": suspects[:count],
        "classes": _classes(noise.predictions.labels, checked, names),
    }
    return {LABEL_REVIEW: json.dumps(found, default=str).encode()}


def review_splits(noise: LabelNoise, model: DeviceModel) -> Files:
    """Review the training rows and, if they were drawn from those, the validation rows."""
    data, parts = model.data, []
    checked = RowPredictions(data.validation.labels, data.info.classes, data.device)
    for split, predictions in ((data.train, noise.predictions), (data.validation, checked)):
        predictions.complete(partial(model.logits, split), split.sampled)  # the rest would be slow to read
        pictures = [partial(_pictures, split)] if data.info.kind == "image" else []
        parts.append(Rows(predictions, split.origins, *pictures))
    return review(noise, parts[: 1 + data.guide_is_spare], checked, model.scoring.task.classes)


def _classes(labels: Tensor, checked: RowPredictions, names: Sequence[Any]) -> list[dict[str, Any]]:
    sizes = labels.bincount(minlength=len(names)).tolist()
    guesses, confidence = checked.guesses()
    counts, largest = (
        confusion(checked.labels[confidence > 0], guesses[confidence > 0], len(names)).cpu().double(),
        max(sizes),
    )
    shares = counts / counts.sum(dim=1, keepdim=True)
    recalls = shares.diag().tolist()
    confused, others = (each.tolist() for each in shares.nan_to_num().fill_diagonal_(0).max(dim=1))
    return [
        {"name": name, "rows": size, "rare": size < RARE_RATIO * largest}
        | {"recall": None if np.isnan(recall) else round(recall, 4)}
        | {"confused_with": names[other] if share >= OFTEN_CONFUSED else None}
        | {"confused_share": round(share, 4) if share >= OFTEN_CONFUSED else None}
        for name, size, recall, share, other in zip(names, sizes, recalls, confused, others, strict=True)
    ]


def _pictures(split: DeviceSplit, positions: Indices) -> list[str]:
    from PIL import Image  # the training core does without it

    urls = []
    for pixels in torch.as_tensor(split.raw(positions)).numpy():
        if pixels.dtype != np.uint8:
            pixels = np.interp(pixels, (pixels.min(), pixels.max()), (0, 255)).astype(np.uint8)
        image = Image.fromarray(pixels[..., :3] if pixels.shape[2] >= 3 else pixels[..., 0])
        image.thumbnail((PICTURE_SIDE, PICTURE_SIDE))
        image.save(file := io.BytesIO(), "PNG")
        urls.append(f"data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}")
    return urls
