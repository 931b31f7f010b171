"""The routes and the store, on a real HTTP server with no launcher behind it."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.bench import Bench
from tithe.client import Client
from tithe.code_archive import pack
from tithe.errors import TitheError
from tithe.settings import stored_token
from tithe.store import studies as store
from tithe.store.schema import studies

SPEC = "data: digits\nmodel: cnn\n"


def test_every_study_route_needs_the_token(http):
    paths = http.get("/openapi.json").json()["paths"]
    routes = [
        (method, path.format(study_id="x", name="x"))
        for path in paths
        for method in paths[path]
        if path != "/healthz"
    ]
    assert len(routes) >= 9
    for wrong in ["", "Bearer secre", "Basic secret", "Bearer sécret".encode()]:
        assert {http.request(*route, headers={"Authorization": wrong}).status_code for route in routes} == {
            401
        }
    assert http.get("/healthz", headers={"Authorization": ""}).json() == {"status": "ok"}


def test_the_openapi_document_describes_the_spec_with_no_dangling_reference(http):
    document = http.get("/openapi.json")
    schemas = document.json()["components"]["schemas"]
    referred = {text.partition('"')[0] for text in document.text.split("#/components/schemas/")[1:]}
    assert {"StudySpec", "DartsPtSearch", "GlisterSubset", "Trial"} <= referred <= set(schemas)
    assert http.get("/docs").status_code == 200


def test_yaml_and_json_give_the_same_study(http):
    from_yaml = http.post("/v1/studies", content=SPEC)
    from_json = http.post("/v1/studies", json={"data": {"source": "digits"}, "model": "cnn"})
    assert (from_yaml.status_code, from_yaml.json()["state"]) == (201, "queued")
    assert from_yaml.json()["spec"] == from_json.json()["spec"]
    assert http.get(from_yaml.headers["location"]).json() == from_yaml.json()


def test_a_bad_request_is_refused_and_nothing_is_stored(http):
    refused = http.post("/v1/studies", content=SPEC + "search: {algorithm: bhob, trials: 0}")
    assert refused.status_code == 422
    assert [problem["path"] for problem in refused.json()["detail"]] == ["search.algorithm", "search.trials"]
    assert http.post("/v1/studies", content=b"\xff\x00\xfe").status_code == 422
    assert http.post("/v1/studies", content=SPEC + "#" * 70_000).status_code == 413
    assert http.get("/v1/studies?limit=0").status_code == 422
    assert http.get("/v1/studies/missing/trials").status_code == 404
    assert http.get("/v1/studies").json() == {"items": [], "next": None}


def test_pages_hold_every_study_once_while_more_arrive(http):
    submitted = [http.post("/v1/studies", content=SPEC).json()["id"] for _ in range(5)]
    listed, query = [], {"limit": 2}
    while query.get("cursor", 0) is not None:
        page = http.get("/v1/studies", params=query).json()
        listed, query["cursor"] = listed + [study["id"] for study in page["items"]], page["next"]
        http.post("/v1/studies", content=SPEC)
    assert listed == submitted[::-1]


def test_a_study_changes_state_only_in_ways_that_make_sense(http, home):
    kept, path = (http.post("/v1/studies", content=SPEC).headers["location"] for _ in range(2))
    folders = [home.root / each.rpartition("/")[2] for each in (kept, path)]
    for folder in folders:
        folder.mkdir(parents=True)
    assert [http.delete(path).status_code, http.post(f"{path}/resume").status_code] == [409, 409]
    assert http.get(f"{path}/export").status_code == 409
    states = [
        http.post(f"{path}/{action}").json()["state"] for action in ("cancel", "cancel", "resume", "cancel")
    ]
    assert states == ["cancelled", "cancelled", "queued", "cancelled"]
    assert [http.delete(path).status_code, http.get(path).status_code, http.get(kept).status_code] == [
        204,
        404,
        200,
    ]
    assert [folder.exists() for folder in folders] == [True, False]


def test_the_token_is_private_lasting_and_found_by_a_local_client(http, home, monkeypatch):
    monkeypatch.setenv("TITHE_HOME", str(home.root))
    assert stored_token(home.token_file) == stored_token(home.token_file)
    assert home.token_file.stat().st_mode & 0o077 == 0
    home.url_file.write_text(str(http.base_url))
    with pytest.raises(TitheError, match="refused the token"):
        list(Client().studies())
    home.token_file.write_text("secret\n")
    assert list(Client().studies()) == []
    assert "authorization" not in Client("https://tithe.invalid")._http.headers  # never called


def test_only_the_reference_takes_the_token_as_a_password(http):
    for path, status in [("/docs", 200), ("/openapi.json", 200), ("/v1/studies", 401)]:
        assert http.get(path, auth=("", "secret")).status_code == status
        assert http.get(path, auth=("", "wrong")).status_code == 401
        assert http.get(path, headers={"Authorization": ""}).status_code == 401


def test_a_spec_with_credentials_is_refused_without_quoting_them(http):
    spec = {"data": "https://ann:hunter22@example.invalid/a.csv", "model": "a:b"}
    spec["packages"] = ["a @ https://example.invalid/a.whl?token=hunter22"]
    spec["search"] = {"space": {"db": {"choices": ["redis://cache", "redis://:hunter22@cache"]}}}
    refused = http.post("/v1/studies", json=spec)
    paths = {problem["path"] for problem in refused.json()["detail"]}
    assert (paths, "hunter22" in refused.text) == ({"data", "packages.0", "search.space.db.choices.1"}, False)


@pytest.mark.parametrize("text", ["a\0b", "a\udc80b", "a\\u0000b"], ids=["nul", "surrogate", "backslash"])
def test_odd_text_in_stored_rows_breaks_no_route(http, either_engine, home, text):
    search = {"space": {"note": text, "lr": {"choices": [0.1, 0.2]}}, "max_epochs": 1}
    bench = Bench(either_engine, home, model="user_models:troubled", search=search, final={"top": 0})
    bench.finish()
    with either_engine.begin() as connection:
        summary = connection.execute(studies.select()).one().summary
        summary["data"]["classes"][0] = text
        connection.execute(studies.update().values(summary=summary))
    assert 'tithe_trials{state="succeeded"} 2.0' in http.get("/metrics").text
    routes = ["", *(f"/{bench.id}{each}" for each in ("", "/trials", "/insights", "/labels", "/report"))]
    routes.append(f"/{bench.id}/export?model=false")
    assert {http.get(f"/v1/studies{route}").status_code for route in routes} == {200}


def test_a_key_makes_a_submission_happen_once(http, home, tmp_path):
    (tmp_path / "code").mkdir()
    (tmp_path / "code/net.py").touch()
    form = {
        "spec": "data: digits\nmodel: net:build\nsearch: {space: {lr: 1}}",
        "code": pack(tmp_path / "code"),
    }
    with ThreadPoolExecutor(8) as pool:
        answers = list(
            pool.map(
                lambda _: http.post("/v1/studies", files=form, headers={"Idempotency-Key": "k"}), range(8)
            )
        )
    (study_id,) = {answer.json()["id"] for answer in answers}
    assert [path.parent.name for path in home.root.glob("*/code.zip")] == [study_id]
    assert http.post("/v1/studies", content=SPEC, headers={"Idempotency-Key": "k"}).status_code == 409
    assert len(http.get("/v1/studies").json()["items"]) == 1


def test_each_limit_has_its_own_refusal(http, monkeypatch):
    laughs = "a0: &a0 {x: 1}\n" + "".join(
        f"a{n + 1}: &a{n + 1} {{<<: [{f'*a{n}, ' * 9}]}}\n" for n in range(15)
    )
    refused = {
        laughs: "aliases expanded",
        "a: &a [*a]": "aliases expanded",
        "[" * 30_000: "depth",
        SPEC + "search: {trials: 10001}": "10000",
        SPEC + f"search: {{space: {dict.fromkeys(map(str, range(101)), 1)}}}": "100",
    }
    for text, cause in refused.items():
        answer = http.post("/v1/studies", content=text)
        assert (answer.status_code, cause in answer.text) == (422, True), answer.text
    assert "not a readable ZIP" in http.post("/v1/studies", files={"spec": SPEC, "code": b"PK"}).text
    monkeypatch.setattr(store, "MAX_QUEUED", 2)
    assert [http.post("/v1/studies", content=SPEC).status_code for _ in range(3)] == [201, 201, 429]


def test_schemathesis_finds_no_server_error(http, tmp_path):
    http.post("/v1/studies", content=SPEC)
    command = [Path(sys.executable).with_name("schemathesis"), "run", f"{http.base_url}/openapi.json"]
    command += ["--header", "Authorization: Bearer secret", "--checks", "not_a_server_error", "--seed", "0"]
    command += ["--max-examples", "15", "--phases", "examples,fuzzing", "--suppress-health-check", "all"]
    finished = subprocess.run(
        command, cwd=tmp_path, env=os.environ | {"no_proxy": "127.0.0.1"}, capture_output=True, text=True
    )
    assert finished.returncode == 0, finished.stdout + finished.stderr
