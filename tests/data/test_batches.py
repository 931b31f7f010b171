"""Splits, batches and the cache."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tests.data_files import splits_of, write_mnist
from tests.synthetic import make_splits, pattern_data, patterns
from tithe.data.augment import Augmentation
from tithe.data.cache import load_cached
from tithe.data.dataset import DataInfo, Examples
from tithe.data.preparation import preparation
from tithe.data.sources import Source
from tithe.errors import TitheError


@given(
    sizes=st.lists(st.integers(10, 60), min_size=2, max_size=6),
    share=st.floats(0.1, 0.9),
    seed=st.integers(0, 99),
)
def test_splits_are_disjoint_stratified_and_seeded(sizes, share, seed):
    labels = np.repeat(np.arange(len(sizes)), sizes)
    images = Examples(np.zeros((len(labels), 1, 1, 1), np.uint8), labels)
    splits, again = (make_splits(images, images, share, seed) for _ in range(2))
    parts = [splits.train, splits.guide, splits.validation]
    assert sorted(np.concatenate([part.rows for part in parts])) == list(range(len(labels)))
    for part, expected in zip(parts, [1 - share, share / 2, share / 2], strict=True):
        np.testing.assert_allclose(
            np.bincount(part.labels, minlength=len(sizes)), expected * np.array(sizes), atol=2
        )
    np.testing.assert_array_equal(splits.guide.rows, again.guide.rows)


def test_normalisation_is_fitted_to_the_training_rows_alone():
    images = patterns(200)
    before = make_splits(images, patterns(50, seed=1), 0.5, seed=0)
    images.inputs[np.concatenate([before.guide.rows, before.validation.rows])] = 0
    assert make_splits(images, patterns(50, seed=2), 0.5, seed=0).info == before.info
    inputs, _ = next(pattern_data().train.batches(np.arange(400), 400))
    torch.testing.assert_close(
        torch.stack(torch.std_mean(inputs, (0, 2, 3))),
        torch.tensor([[1.0] * 3, [0.0] * 3]),
        atol=1e-3,
        rtol=0,
    )


@given(
    channels=st.sampled_from([(1, 1), (1, 3), (3, 3), (5, 5)]),
    height=st.integers(1, 6),
    width=st.integers(1, 6),
    dtype=st.sampled_from(["uint8", "float32"]),
)
def test_each_channel_is_scaled_by_its_own_statistics(channels, height, width, dtype):
    stored, prepared = channels
    rng = np.random.default_rng(0)
    raw = rng.integers(256, size=(2, height, width, stored)).astype(dtype)
    (mean, std), before = rng.uniform(0.2, 0.8, (2, prepared)), raw.copy()
    info = DataInfo((prepared, height, width), 2, tuple(mean.tolist()), tuple(std.tolist()), dtype=dtype)
    inputs = preparation(info)(torch.from_numpy(raw))
    expected = (before / (255 if dtype == "uint8" else 1) - mean) / std
    np.testing.assert_allclose(inputs.permute(0, 2, 3, 1), expected, rtol=1e-5, atol=1e-5)
    assert inputs.is_contiguous(memory_format=torch.channels_last)
    np.testing.assert_array_equal(raw, before)


@pytest.mark.parametrize(
    ("classes", "share", "cause"), [(4, 0.001, "holds out 0 of 100"), (1, 0.2, "one class")]
)
def test_data_that_cannot_be_split_is_refused(tmp_path, classes, share, cause):
    rows, test = patterns(100, classes), patterns(10, classes, seed=1)
    np.savez(tmp_path / "rows.npz", x=rows.inputs, y=rows.labels, x_test=test.inputs, y_test=test.labels)
    with pytest.raises(TitheError, match=cause):
        splits_of(tmp_path / "rows.npz", tmp_path, share)


def augmented(*names, cutout=0):
    train, rows = pattern_data().train, np.arange(300)
    change = Augmentation(np.random.default_rng(0), names, cutout)
    return next(train.batches(rows, 300))[0], next(train.batches(rows, 300, change))[0]


def test_flip_mirrors_about_half():
    plain, changed = augmented("flip")
    mirrored = (changed == plain.flip(3)).flatten(1).all(dim=1)
    assert 120 < mirrored.sum() < 180
    assert torch.equal(changed[~mirrored], plain[~mirrored])


def test_crop_shifts_each_image_its_own_way():
    plain, changed = augmented("crop")
    shifted = torch.stack(
        [plain[..., top : top + 6, left : left + 6] for top in range(3) for left in range(3)]
    )
    matches = (shifted == changed[..., 1:7, 1:7]).flatten(2).all(dim=2)
    assert matches.any(dim=0).all()
    assert matches.any(dim=1).all()


def test_cutout_zeroes_one_square():
    plain, changed = augmented(cutout=0.5)
    cut = changed != plain
    assert not changed[cut].any()
    assert set(cut[:, 0].flatten(1).sum(dim=1).tolist()) == {4, 6, 8, 9, 12, 16}  # it may overhang the edges


def test_the_cache_is_memory_mapped_and_notices_a_changed_source(tmp_path):
    source, cache = Source("mnist", tmp_path), tmp_path / "cache"
    first = write_mnist(tmp_path, seed=0)
    load_cached(source, cache)
    stamps = {path: path.stat().st_mtime_ns for path in cache.rglob("*.bin")}
    cached = load_cached(source, cache)
    assert stamps == {path: path.stat().st_mtime_ns for path in cache.rglob("*.bin")}
    assert isinstance(cached.inputs.base, np.memmap)
    second = write_mnist(tmp_path, seed=1)
    changed = load_cached(source, cache)
    np.testing.assert_array_equal(changed.inputs[:40], second.inputs)
    np.testing.assert_array_equal(cached.inputs[:40], first.inputs)  # a running study keeps its copy
    assert changed.fingerprint != cached.fingerprint
    assert load_cached(Source("mnist", tmp_path, resize=4), cache).inputs.shape == (50, 4, 4, 1)
