"""Each source's files, as they are published and as they go wrong."""

import hashlib
import os
import pickle
import struct
import tarfile
import threading
from dataclasses import replace
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from PIL import Image

from tests.data_files import encoded, write_mnist, write_parquet
from tests.synthetic import patterns
from tithe.data.cache import load_cached
from tithe.data.dataset import Examples
from tithe.data.readers import mnist
from tithe.data.readers.cifar import BATCH_SETS
from tithe.data.sources import Source
from tithe.errors import TitheError


@pytest.fixture(autouse=True)
def publisher(tmp_path, monkeypatch):
    """Every download goes to a folder served on loopback, so no test can reach a real publisher."""
    folder = tmp_path / "published"
    folder.mkdir()
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder)) as server:
        url = f"http://127.0.0.1:{server.server_port}/"
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        for name, published in mnist.IDX_SETS.items():
            monkeypatch.setitem(mnist.IDX_SETS, name, replace(published, url=url))
        for name, published in BATCH_SETS.items():
            monkeypatch.setitem(
                BATCH_SETS, name, replace(published, url=published.url and f"{url}{name}.tar.gz")
            )
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield folder
        server.shutdown()


@pytest.fixture
def root(tmp_path):
    (tmp_path / "data").mkdir()
    return tmp_path / "data"


def load(name, root, **options):
    cached = load_cached(Source(str(name), root, **options), root.parent / "cache")
    return [Examples(cached.inputs[rows], cached.labels[rows]) for rows in cached.parts.values()]


def test_digits_need_no_files(root):
    (rows,) = load("digits", root)
    assert (rows.inputs.shape, rows.inputs.max()) == ((1797, 8, 8, 1), 255)
    assert not list(root.iterdir())


@pytest.mark.parametrize(("folder", "suffix"), [("", ".gz"), ("mnist", ".gz"), ("MNIST/raw", "")])
def test_mnist_is_found_in_the_usual_places(root, folder, suffix):
    written = write_mnist(root / folder, suffix=suffix)
    fitting, _ = load("mnist", root)
    np.testing.assert_array_equal(fitting.inputs, written.inputs)
    np.testing.assert_array_equal(fitting.labels, written.labels)


def test_a_download_is_kept_only_if_its_checksum_matches(root, publisher, monkeypatch):
    written = write_mnist(publisher)
    with pytest.raises(TitheError, match="MD5"):
        load("mnist", root)
    assert not list(root.rglob("*.gz"))
    checksums = [hashlib.md5((publisher / f"{name}.gz").read_bytes()).hexdigest() for name in mnist.IDX_FILES]
    monkeypatch.setitem(mnist.IDX_SETS, "mnist", replace(mnist.IDX_SETS["mnist"], md5=checksums))
    np.testing.assert_array_equal(load("mnist", root)[0].inputs, written.inputs)


def test_faulty_mnist_files_are_named(root, monkeypatch):
    labels = write_mnist(root).labels.astype("u1")
    other = replace(mnist.IDX_SETS["mnist"], train_labels_sha256=hashlib.sha256(labels.tobytes()).hexdigest())
    monkeypatch.setitem(mnist.IDX_SETS, "mnist", other)
    with pytest.raises(TitheError, match="holds mnist, not fashion-mnist"):
        load("fashion-mnist", root)
    damaged = root / "t10k-images-idx3-ubyte.gz"
    damaged.write_bytes(damaged.read_bytes()[:-20])
    with pytest.raises(TitheError, match=f"{damaged.name} cannot be read"):
        load("mnist", root)
    damaged.unlink()
    with pytest.raises(TitheError, match=f"but not {damaged.name}"):
        load("mnist", root)


def python_2_pickle(flat, label_key, labels):
    """The opcodes that Python 2 and an old NumPy wrote for CIFAR, in which all text is bytes."""

    def text(content):
        return b"T" + struct.pack("<I", len(content)) + content

    def numbers(values):
        return b"".join(b"J" + struct.pack("<i", value) for value in values)

    dtype = (
        b"cnumpy\ndtype\n"
        + text(b"u1")
        + b"K\x00K\x01\x87R(K\x03"
        + text(b"|")
        + b"NNN"
        + numbers([-1, -1, 0])
        + b"tb"
    )
    array = b"cnumpy.core.multiarray\n_reconstruct\ncnumpy\nndarray\nK\x00\x85" + text(b"b") + b"\x87R"
    array += b"(K\x01" + numbers(flat.shape) + b"\x86" + dtype + b"\x89" + text(flat.tobytes()) + b"tb"
    return b"\x80\x02}(" + text(b"data") + array + text(label_key.encode()) + b"](" + numbers(labels) + b"eu."


def write_batches(name, root, labels):
    published = BATCH_SETS[name]
    (root / published.folder).mkdir()
    pixels = patterns(len(labels), side=published.side).inputs
    flat = pixels.transpose(0, 3, 1, 2).reshape(len(labels), -1)
    if name.startswith("cifar"):
        content = python_2_pickle(flat, published.label_key, labels)
        np.testing.assert_array_equal(pickle.loads(content, encoding="bytes")[b"data"], flat)
    else:
        content = pickle.dumps({"data": flat, "labels": labels, "mean": flat.mean(axis=0)}, protocol=3)
    for batch in published.batches:
        (root / published.folder / batch).write_bytes(content)
    return pixels


@pytest.mark.parametrize(
    ("name", "written", "read"),
    [
        ("cifar10", [9, 0], [9, 0]),
        ("cifar100", [99, 0], [99, 0]),
        ("imagenet16-120", [120, 1, 121], [119, 0]),
    ],
)
def test_publishers_batches_are_read(root, name, written, read):
    pixels = write_batches(name, root, written)
    fitting, test = load(name, root)
    np.testing.assert_array_equal(test.inputs, pixels[:2])
    assert fitting.labels.tolist() == read * (len(BATCH_SETS[name].batches) - 1)


def test_the_cifar_archive_is_downloaded_and_read_in_place(root, publisher, monkeypatch):
    pixels, archive = write_batches("cifar10", publisher, [1, 2]), publisher / "cifar10.tar.gz"
    with tarfile.open(archive, "w:gz") as packed:
        packed.add(publisher / "cifar-10-batches-py", "cifar-10-batches-py")
    checksum = hashlib.md5(archive.read_bytes()).hexdigest()
    monkeypatch.setitem(BATCH_SETS, "cifar10", replace(BATCH_SETS["cifar10"], md5=checksum))
    np.testing.assert_array_equal(load("cifar10", root)[1].inputs, pixels)
    assert [path.name for path in root.rglob("*") if path.is_file()] == [archive.name]


def test_no_code_in_a_pickle_runs(root):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(root / "ran"),)

    write_batches("cifar100", root, [1, 2])
    (root / "cifar-100-python/test").write_bytes(pickle.dumps({"data": MakesAFolder()}))
    with pytest.raises(TitheError, match=r"test cannot be read as cifar100.*runs no code"):
        load("cifar100", root)
    assert not (root / "ran").exists()


def test_faulty_batches_are_named(root):
    with pytest.raises(TitheError, match=r"Set data\.root"):
        load("imagenet16-120", root)
    write_batches("cifar10", root, [3, 10])
    with pytest.raises(TitheError, match=r"data_batch_1 cannot be read as cifar10: it has the label 10"):
        load("cifar10", root)
    first = root / "cifar-10-batches-py/data_batch_1"
    first.write_bytes(first.read_bytes()[:500])
    with pytest.raises(TitheError, match="data_batch_1 cannot be read"):
        load("cifar10", root)


IMAGES = patterns(10)
PNGS = [encoded(image) for image in IMAGES.inputs]
LABELS = IMAGES.labels.tolist()


@pytest.mark.parametrize(
    ("files", "column"),
    [
        (
            ["train-00000-of-00002.parquet", "train-00001-of-00002.parquet", "test-00000-of-00001.parquet"],
            "label",
        ),
        (["data/Train-1.PARQUET", "data/Train-2.PARQUET", "data/Test.PARQUET"], " Label"),
        (["train/0000.parquet", "train/0001.parquet", "val/0000.parquet"], "digit"),
    ],
)
def test_parquet_layouts_give_the_same_images(root, files, column):
    for name, rows in zip(files, [slice(0, 4), slice(4, 8), slice(8, 10)], strict=True):
        write_parquet(root / name, PNGS[rows], **{column: LABELS[rows]})
    (root / "._train.parquet").write_text("left by a Mac")
    fitting, test = load(root, root)
    np.testing.assert_array_equal(fitting.inputs, IMAGES.inputs[:8])
    assert (fitting.labels.tolist(), test.labels.tolist()) == (
        [*map(str, LABELS[:8])],
        [*map(str, LABELS[8:])],
    )


def test_parquet_images_of_mixed_sizes_and_modes_are_made_alike(root):
    upside_down = Image.Exif()
    upside_down[0x0112] = 3
    mixed = [encoded(np.full((20, 5), 77, np.uint8)), encoded(IMAGES.inputs[0], exif=upside_down)]
    write_parquet(root / "train.parquet", mixed, fine=[0, 1], coarse=[1, 1])
    write_parquet(root / "test.parquet", PNGS[:1], fine=[0], coarse=[1])
    with pytest.raises(TitheError, match=r"set data\.label .* fine, coarse"):
        load(root, root)
    fitting, _ = load(root, root, label="Fine")
    np.testing.assert_array_equal(fitting.inputs, [np.full((8, 8, 3), 77), IMAGES.inputs[0, ::-1, ::-1]])


@pytest.mark.parametrize(
    ("content", "label", "cause"),
    [
        (b"not an image", 0, "row 1: the image cannot be read"),
        (PNGS[0][:100], 0, "row 1: the image cannot be read"),
        (None, 0, "row 1: the image cannot be read"),
        (encoded(np.zeros((8, 8), np.float32), "TIFF"), 0, "float pixels"),
        (PNGS[0], None, "row 1: the label is missing"),
        (PNGS[0], -1, r"row 1: the label is missing \('-1'\)"),
    ],
    ids=["garbage", "cut short", "missing", "32-bit", "no label", "unlabelled"],
)
def test_a_faulty_parquet_row_is_named(root, content, label, cause):
    write_parquet(root / "train.parquet", [PNGS[0], content], label=[1, label])
    with pytest.raises(TitheError, match=rf"train\.parquet.*{cause}"):
        load(root, root)


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ([], "holds no data"),
        (["train.parquet", "extra.parquet"], "extra.parquet is named for none"),
        (["test.parquet"], "no train files"),
        (["small/train.parquet", "large/train.parquet"], "name one of them"),
        (["train.parquet"], "cannot be read"),
    ],
)
def test_an_unclear_parquet_folder_is_refused(root, files, cause):
    for name in files:
        (root / name).parent.mkdir(exist_ok=True)
        (root / name).write_text("a Git LFS pointer")
    with pytest.raises(TitheError, match=cause):
        load(root, root)
