"""A study's files and data, in a folder and on an S3 server of the tests' own."""

import io
import socket
import subprocess
import sys
import threading
import zipfile
from contextlib import suppress
from uuid import uuid4

import httpx
import pytest

from tests.bench import Bench, results
from tests.postgres import free_port
from tests.processes import eventually
from tests.specs import spec_of
from tithe.errors import TitheError
from tithe.executors.inline import run_inline
from tithe.executors.job_log import read_log
from tithe.reports.export import export_archive
from tithe.settings import Settings
from tithe.store.files import Files, s3, study_files
from tithe.store.studies import Store
from tithe.workers.study_data import load_splits


@pytest.fixture(scope="module")
def s3_url():
    def listening():
        assert server.poll() is None, "moto's server ended"
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return True

    url = f"http://127.0.0.1:{(port := free_port())}"
    variables = dict.fromkeys(["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"], "made-up-for-tests")
    variables |= {"AWS_ENDPOINT_URL": url, "AWS_REGION": "us-east-1", "AWS_EC2_METADATA_DISABLED": "true"}
    with pytest.MonkeyPatch.context() as patch:
        for name, value in (variables | {"no_proxy": "127.0.0.1"}).items():
            patch.setenv(name, value)
        command = [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", str(port)]
        with subprocess.Popen(command, stderr=subprocess.DEVNULL) as server:
            try:
                eventually(listening)
                yield url
            finally:
                server.kill()
                s3.cache_clear()


@pytest.fixture
def bucket(s3_url):
    httpx.put(f"{s3_url}/{(name := uuid4().hex)}", trust_env=False).raise_for_status()
    return f"s3://{name}"


@pytest.fixture(params=["folder", "s3"])
def storage(request, tmp_path):
    return f"{request.getfixturevalue('bucket')}/studies/" if request.param == "s3" else str(tmp_path / "a b")


def filled(storage, study_id, *names):
    (files := study_files(storage, study_id)).create()
    for name in names:
        files.write(name, name.encode())
    return files


def test_files_are_written_listed_replaced_and_deleted(storage):
    files = filled(storage, "one", "log/b.gz", "log/a", "logs/c", "top")
    assert (files.names("log"), files.read("log/b.gz")) == (["log/a", "log/b.gz"], b"log/b.gz")
    files.write("top", b"")
    files.delete("log/a")
    assert (files.read("top"), files.read("log/a"), files.names("log")) == (b"", None, ["log/b.gz"])


def test_what_is_missing_is_no_error(storage):
    files = study_files(storage, "never")
    files.delete("a")
    files.delete_folder("log")
    files.delete_folder()
    assert (files.read("log/a"), files.names("log")) == (None, [])


def test_deleting_a_folder_spares_those_whose_names_begin_alike(storage):
    files, other = filled(storage, "one", "staged/a", "staged-trial"), filled(storage, "one2", "a")
    files.delete_folder("staged")
    assert (files.names("staged"), files.read("staged-trial")) == ([], b"staged-trial")
    files.delete_folder()
    assert (files.read("staged-trial"), other.read("a")) == (None, b"a")


def test_a_replaced_folder_holds_none_of_its_old_files(storage):
    files = filled(storage, "one", "model/old", "model/both", "staged/both", "staged/new")
    files.replace_folder("staged", "model")
    assert [files.read(name) for name in files.names("model")] == [b"staged/both", b"staged/new"]


def test_a_reader_never_sees_part_of_a_file(storage):
    files, versions = filled(storage, "one"), [bytes([value]) * 2**21 for value in range(12)]
    (writer := threading.Thread(target=lambda: [files.write("a", each) for each in versions])).start()
    seen = set()
    while writer.is_alive():
        seen.add(files.read("a"))
    assert len(seen - {None, *versions}) == 0
    assert files.read("a") == versions[-1]


def test_storage_that_has_gone_is_not_made_again(storage):
    with pytest.raises(OSError, match=r"No such file|NO_SUCH_BUCKET"):
        study_files(storage.replace("s3://", "s3://no-"), "deleted").write("log/a", b"")


def table(shift=0):
    return ("x,label\n" + "".join(f"{n / 7 + shift:.3f},{'ab'[n % 2]}\n" for n in range(200))).encode()


def test_a_source_on_s3_is_followed_as_it_changes(bucket, home):
    def rows():
        splits = load_splits(spec_of(data=f"{bucket}/rows", model="mlp"), home, "study")
        return splits.fingerprint, {path.name: path.stat().st_ino for path in home.downloads.rglob("*.csv")}

    with pytest.raises(TitheError, match="there is nothing at s3://"):
        rows()
    (files := Files(bucket)).write("rows/train.csv", table())
    alone, copies = rows()
    files.write("rows/test.csv", table(1000))
    both, more_copies = rows()
    assert (both != alone, more_copies["train.csv"]) == (True, copies["train.csv"])
    files.delete("rows/test.csv")
    assert rows() == (alone, copies)
    files.write("rows/train.csv", table(1000))
    assert rows()[0] != alone


def test_a_study_with_its_data_and_storage_on_s3_equals_one_in_a_folder(bucket, engine, home):
    Files(bucket).write("rows.csv", table())
    search = {"trials": 3, "min_epochs": 1, "max_epochs": 3}
    sections, store = {"data": f"{bucket}/rows.csv", "model": "mlp", "search": search}, Store(engine)
    study_id = store.add(spec_of(**sections), "test").id
    run_inline(store, Settings(home=home.root, storage=bucket), study_id)
    files = study_files(bucket, study_id)
    assert read_log(files, study_id)[-1]["message"] == "the study succeeded"
    assert (files.names("checkpoints"), files.names("staged")) == ([], [])

    bench = Bench(engine, home, **sections)
    assert results(store.all_trials(study_id)) == results(bench.finish()[1])
    exported = zipfile.ZipFile(io.BytesIO(export_archive(store, files, study_id)))
    assert exported.read("weights.safetensors") == bench.files.read("model/weights.safetensors")
