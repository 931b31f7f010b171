"""Users and their roles, on every route."""

import httpx
import pytest
from fastapi.routing import iter_route_contexts

from tithe.client import Client
from tithe.errors import TitheError
from tithe.masking import mask
from tithe.service import access
from tithe.service.api import create_app
from tithe.store import studies as store
from tithe.store.schema import users

SPEC = "data: digits\nmodel: cnn\n"
CALLERS = ["nobody", "revoked", "viewer", "member", "owner", "second-admin", "admin"]
# Written apart from the product's rules: the first of CALLERS that may make each request but a plain GET.
LEAST = {
    "GET /": "nobody",
    "GET /healthz": "nobody",
    "POST /v1/studies": "member",
    "POST /v1/studies/{study_id}/cancel": "owner",
    "POST /v1/studies/{study_id}/resume": "owner",
    "DELETE /v1/studies/{study_id}": "owner",
    "GET /v1/users": "second-admin",
    "POST /v1/users": "second-admin",
    "DELETE /v1/users/{name}": "second-admin",
}


def bearer(token):
    return {"Authorization": f"Bearer {token}" if token else ""}


def added(http, name, role="member"):
    return bearer(http.post("/v1/users", json={"name": name, "role": role}).json()["token"])


def routes():
    found = iter_route_contexts(create_app(None, "", "", "", None).routes)
    return {f"{method} {route.path}" for route in found for method in route.methods}


def test_every_route_has_a_rule():
    assert routes() == access.RULES.keys()


def test_every_route_answers_every_role_as_it_should_and_a_refusal_changes_nothing(http):
    roles = {
        "revoked": "admin",
        "viewer": "viewer",
        "member": "member",
        "owner": "member",
        "second-admin": "admin",
    }
    headers = {name: added(http, name, role) for name, role in roles.items()}
    assert http.get("/v1/me", headers=headers["revoked"]).status_code == 200
    http.delete("/v1/users/revoked")
    headers |= {"nobody": bearer(None), "admin": bearer("secret")}
    study_id = http.post("/v1/studies", content=SPEC, headers=headers["owner"]).json()["id"]

    def ask(caller, route):
        method, path = route.format(study_id=study_id, name="viewer").split()
        body = (
            {"/v1/studies": SPEC, "/v1/users": f"name: by-{caller}"}.get(path) if method == "POST" else None
        )
        return http.request(method, path, content=body, headers=headers[caller]).status_code

    def state():
        return http.get("/v1/studies").json(), http.get("/v1/users").json()

    before = state()
    least = {
        route: CALLERS.index(LEAST.get(route, "viewer" if "GET" in route else None)) for route in routes()
    }
    for route, first in least.items():
        assert [ask(caller, route) for caller in CALLERS[:first]] == [401, 401, 403, 403, 403][:first], route
    assert state() == before
    for route in sorted(least, reverse=True):  # deletions last
        statuses = {ask(caller, route) for caller in CALLERS[least[route] :]}
        assert statuses <= {200, 201, 204, 409, 422, *([404] if "DELETE" in route else [])}, route


def test_a_route_without_a_rule_is_for_admins_alone(http, monkeypatch):
    monkeypatch.delitem(access.RULES, "GET /v1/me")
    assert http.get("/v1/me", headers=added(http, "ann")).status_code == 403
    assert http.get("/v1/me").json() == {"name": "admin", "role": "admin", "created_at": None}


def test_a_token_is_stored_only_as_a_hash_and_a_name_keeps_its_studies(http, either_engine):
    admin = Client(url := str(http.base_url), "secret")
    issued = admin.add_user("Ann.B@example.invalid")
    ann = Client(url, issued.token)
    with either_engine.connect() as connection:
        assert issued.token[-20:] not in str(connection.execute(users.select()).all())
    assert issued.token[-20:] not in mask(f"printed {issued.token}.", ()) + http.get("/v1/users").text
    assert (ann.me().name, ann.me().role) == ("ann.b@example.invalid", "member")
    assert httpx.get(f"{url}/docs", auth=("", issued.token), trust_env=False).status_code == 200
    study = ann.submit({"data": "digits", "model": "cnn"})
    admin.cancel(study.id)
    assert admin.resume(study.id).owner == issued.name
    admin.remove_user("ANN.B@example.invalid")
    with pytest.raises(TitheError, match="refused the token"):
        ann.me()
    with pytest.raises(TitheError, match="needs a member"):
        Client(url, admin.add_user(issued.name, "viewer").token).cancel(study.id)
    admin.remove_user(issued.name)
    assert Client(url, admin.add_user(issued.name).token).cancel(study.id).state == "cancelled"


def test_bad_users_are_refused_with_the_cause(http):
    admin = Client(str(http.base_url), "secret")
    admin.add_user("ann")
    refused = {
        lambda: admin.add_user("ANN", "admin"): "already",
        lambda: admin.add_user("Admin"): "controller's own token",
        lambda: admin.remove_user("admin"): "controller's own token",
        lambda: admin.remove_user("bob?x"): "no user 'bob\\?x'",
        lambda: admin.add_user("bob", "root"): "^role: must be 'viewer', 'member' or 'admin'",
    } | {lambda name=name: admin.add_user(name): "^name: must" for name in ("", "a b", "a\n", "é", "a" * 101)}
    for call, cause in refused.items():
        with pytest.raises(TitheError, match=cause):
            call()
    assert [(user.name, user.role) for user in admin.users()] == [("admin", "admin"), ("ann", "member")]
    assert http.post("/v1/studies/%00/cancel", headers=added(http, "bob")).status_code == 404


def test_keys_and_the_limit_on_the_queue_are_each_owners_own(http, monkeypatch):
    monkeypatch.setattr(store, "MAX_QUEUED", 1)
    ann, bob, key = added(http, "ann"), added(http, "bob"), {"Idempotency-Key": "nightly"}
    first, again, other = (
        http.post("/v1/studies", content=SPEC, headers=each | key).json() for each in (ann, ann, bob)
    )
    assert (first == again, first["owner"], other["owner"]) == (True, "ann", "bob")
    assert http.post("/v1/studies", content=SPEC, headers=ann).status_code == 429
