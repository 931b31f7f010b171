"""Secrets stay out of all that Tithe stores and shows. Every one here is made up."""

import io
import os
import stat
import string
from urllib.parse import quote, quote_plus

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.postgres import free_port
from tests.specs import spec_of
from tithe.client import Client
from tithe.errors import TitheError
from tithe.executors import job_log
from tithe.executors.cluster import Cluster, shown_address
from tithe.masking import MASK, mask
from tithe.settings import Settings
from tithe.spec import SpecError, StudySpec
from tithe.store.schema import connect, studies
from tithe.store.studies import Store
from tithe.user_code import MAX_TRACEBACK_CHARACTERS, explain

SECRET = "q7Zr4x9Kp2Lm"


@pytest.mark.parametrize(
    "form",
    [
        "postgresql://ann:{}@db:5432/rows",
        "redis://:{}@cache",
        "https://{}@example.invalid/a.git",
        "https://{}:x-oauth-basic@example.invalid",
        "s3://KEYID:ab/{}@bucket/key",
        "https://ann:a@b{}@example.invalid",
        "https://ann@example.invalid:a#{}@example.invalid",
        "/code/https:/ann:{}@example.invalid/a.csv",
        "cannot reach ann:{}@db.example.invalid",
        "https://example.invalid/a?b=1&X-Amz-Signature={}&c=2",
        "/a.csv?sv=1&sig={}",
        "https://example.invalid?access_token={}",
        "Server=db;Uid=ann;Pwd={};",
        "host=db password={} user=ann",
        "host=db password='a {}'",
        "AccountName=a;AccountKey={}==;",
        "{{'user': 'ann', 'password': '{}'}}",
        "Authorization: Bearer {}",
        "{{'Authorization': 'Basic {}'}}",
        "X-Api-Key: {}",
    ],
)
def test_a_credential_is_known_by_its_form(form):
    masked = mask(form.format(SECRET), ())
    assert (SECRET in masked, MASK in masked, mask(masked, ())) == (False, True, masked)


@pytest.mark.parametrize(
    "text",
    [
        "1 true token 0.1234567 disabled /usr PWD=/usr",
        "https://example.invalid:8080/a@v1?page=2&max_tokens=5&email=a@b.invalid",
        "ann@example.invalid, image:1@sha256:ab, file:///a/b@c, 12:30@home",
        "{'pad_token': '<pad>', 'key': 'value'} the bearer of news; Authorization: failed",
        'connect(password=os.environ["A"], api_key=None)',
        "must be of the form postgresql://USER:PASSWORD@HOST/DATABASE",
        "postgresql+psycopg is a driver, and bert-base a tokenizer in /usr/lib",
    ],
)
def test_ordinary_text_is_left_alone(monkeypatch, text):
    variables = {"A_TOKEN": "1", "B_SECRET": "true", "RAY_AUTH_MODE": "token", "PIN_PASSWORD": "123456"}
    variables |= {"A_AUTH": "disabled", "TOKENIZER": "bert-base", "A_CREDENTIALS": "/usr/lib"}
    for name, value in (variables | {"A_URL": "x://postgresql@db"}).items():
        monkeypatch.setenv(name, value)
    assert mask(text) == text


@given(
    st.sampled_from(["HF_TOKEN", "WANDB_API_KEY", "db_password", "MY_SECRET_THING", "PGPASSWORD", "A_URL"]),
    st.text(string.punctuation + "é ab", max_size=6),
    st.sampled_from([str, repr, ascii, quote, quote_plus]),
)
def test_a_variables_secret_is_masked_however_it_is_written(name, odd, written):
    secret = f"{SECRET}{odd}z"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv(name, f"mysql://ann:{quote(secret, safe='')}@db/a" if name == "A_URL" else secret)
        assert SECRET not in mask(f"refused {written(secret)}.")


@pytest.mark.parametrize("name", ["token", "ray/token", "elsewhere"])
def test_the_token_files_are_masked(tmp_path, monkeypatch, name):
    monkeypatch.setenv("TITHE_HOME", str(tmp_path))
    monkeypatch.setenv("RAY_AUTH_TOKEN_PATH", str(tmp_path / "elsewhere"))
    (tmp_path / "ray").mkdir()
    (tmp_path / name).write_text(f"{SECRET}\n")
    assert mask(f"{SECRET} in {tmp_path}/elsewhere") == f"{MASK} in {tmp_path}/elsewhere"


def test_no_truncation_leaves_part_of_a_secret(monkeypatch):
    monkeypatch.setenv("HF_TOKEN", SECRET)
    for message in ("." * 494 + SECRET, SECRET + "." * (MAX_TRACEBACK_CHARACTERS - 7)):
        explained = explain(ValueError(message))
        assert (SECRET[:6] in explained, SECRET[6:] in explained) == (False, False)
    line = "." * (job_log.MAX_LINE_BYTES - 6) + SECRET + "\n"
    pieces = job_log.read_lines(io.BytesIO(line.encode()), [SECRET])
    assert "".join(mask(piece) for piece in pieces) == line.replace(SECRET, MASK)


def test_what_an_earlier_release_stored_is_masked_when_read(engine):
    store = Store(engine)
    study_id = store.add(spec_of(), "test").id
    with engine.begin() as connection:
        connection.execute(studies.update().values(error=f"https://ann:{SECRET}@db"))
    assert store.get(study_id).error == f"https://{MASK}@db"


@pytest.mark.parametrize("address", ["http://ann:{}@{}", "ann:{}@{}", "http://ann:{}/a@{}", "http://{}@{}"])
@pytest.mark.parametrize("call", [lambda url: Client(url).study("a"), lambda url: Cluster(url, None).nodes()])
def test_an_address_that_fails_is_named_without_its_password(address, call):
    host = f"127.0.0.1:{free_port()}"
    with pytest.raises(TitheError, match=host) as failure:
        call(address.format(SECRET, host))
    assert SECRET not in str(failure.value)


def test_the_link_to_the_dashboard_has_no_password():
    assert shown_address(f"http://ann:{SECRET}@127.0.0.1:8265/") == "http://127.0.0.1:8265"


def test_a_package_with_a_token_is_refused_unless_it_is_stored_already():
    packages = [f"a @ https://example.invalid/a.whl?token={SECRET}"]
    with pytest.raises(SpecError, match="credentials"):
        spec_of(packages=packages)
    assert StudySpec.model_validate(spec_of().model_dump(mode="json") | {"packages": packages})


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.mark.parametrize("use", [lambda: Settings().paths.create(), Client], ids=["controller", "client"])
def test_a_home_that_existed_becomes_private(home, monkeypatch, use):
    monkeypatch.setenv("TITHE_HOME", str(home.root))
    home.root.chmod(0o775)
    use()
    assert mode(home.root) == 0o700


@pytest.mark.parametrize("whose", ["another's", "everyone's"])
def test_a_home_that_is_not_the_users_is_left_as_it_is_with_private_contents(tmp_path, monkeypatch, whose):
    tmp_path.chmod(before := 0o777 if whose == "another's" else 0o1777)
    if whose == "another's":
        user = os.geteuid()
        monkeypatch.setattr(os, "geteuid", lambda: user + 1)
    settings = Settings(home=tmp_path)
    settings.paths.create()
    connect(settings).dispose()
    assert mode(tmp_path) == before
    assert {"studies", "cache", "tithe.db"} <= {path.name for path in tmp_path.iterdir()}
    assert {mode(path) & 0o077 for path in tmp_path.iterdir()} == {0}
