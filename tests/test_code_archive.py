import io
import zipfile

import pytest

from tithe import code_archive
from tithe.errors import TitheError


def test_only_what_git_would_keep_is_packed(tmp_path):
    kept = ["model.py", "nets/keep.log", "nets/resnet.py"]
    ignored = [
        "run.log",
        "nets/big.pt",
        "out/a.py",
        ".env",
        "venv/pyvenv.cfg",
        "venv/x.py",
        "rows.csv",
        "../.git/x",
    ]
    files = dict.fromkeys(kept + ignored, "") | {"../.gitignore": "*.pt\n", "../private": ""}
    files |= {".gitignore": "\ufeff*.log\r\n/out/\r\n", "nets/.gitignore": "!keep.log"}
    for name, content in files.items():
        (path := (tmp_path / "code" / name).resolve()).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content)
    (tmp_path / "code/link").symlink_to(tmp_path / "private")
    packed = code_archive.pack(tmp_path / "code", [tmp_path / "code/rows.csv"])
    assert zipfile.ZipFile(io.BytesIO(packed)).namelist() == kept
    code_archive.check(packed)


def test_a_folder_past_the_limit_is_refused_with_its_largest_file(tmp_path):
    with (tmp_path / "weights.bin").open("wb") as file:
        file.truncate(code_archive.MOST_CODE_BYTES + 1)
    with pytest.raises(TitheError, match=r"\.gitignore.*weights\.bin"):
        code_archive.pack(tmp_path)


@pytest.mark.parametrize(
    ("name", "mode", "size", "cause"),
    [
        ("../up.py", 0, 0, "outside"),
        ("/top.py", 0, 0, "outside"),
        ("link", 0o120777, 0, "a link"),
        ("zeros", 0, code_archive.MOST_CODE_BYTES + 1, "unpacks to more"),
    ],
)
def test_an_archive_that_is_unsafe_to_unpack_is_refused(name, mode, size, cause):
    content, member = io.BytesIO(), zipfile.ZipInfo(name)
    member.external_attr = mode << 16
    with zipfile.ZipFile(content, "w") as archive:
        archive.writestr(member, bytes(size), zipfile.ZIP_DEFLATED)
    with pytest.raises(TitheError, match=cause):
        code_archive.check(content.getvalue())
