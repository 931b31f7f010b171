"""Who a request is from, and whether they may make it."""

import base64
import secrets
from collections.abc import Awaitable, Callable
from typing import Annotated, Literal

from fastapi import Depends, HTTPException, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from tithe.records.users import FIRST_ADMIN, Role, User
from tithe.store.studies import Store
from tithe.store.users import user_with

# The least that each route asks for; `owner` is a member who owns the study. Any other route is for admins.
RULES: dict[str, Literal["anyone", "viewer", "member", "owner", "admin"]] = {
    "GET /": "anyone",
    "GET /healthz": "anyone",
    "GET /docs": "viewer",
    "GET /openapi.json": "viewer",
    "GET /metrics": "viewer",
    "GET /v1/me": "viewer",
    "GET /v1/comparison": "viewer",
    "GET /v1/studies": "viewer",
    "GET /v1/studies/{study_id}": "viewer",
    "GET /v1/studies/{study_id}/export": "viewer",
    "GET /v1/studies/{study_id}/insights": "viewer",
    "GET /v1/studies/{study_id}/logs": "viewer",
    "GET /v1/studies/{study_id}/provenance": "viewer",
    "GET /v1/studies/{study_id}/labels": "viewer",
    "GET /v1/studies/{study_id}/report": "viewer",
    "GET /v1/studies/{study_id}/trials": "viewer",
    "POST /v1/studies": "member",
    "POST /v1/studies/{study_id}/cancel": "owner",
    "POST /v1/studies/{study_id}/resume": "owner",
    "DELETE /v1/studies/{study_id}": "owner",
    "GET /v1/users": "admin",
    "POST /v1/users": "admin",
    "DELETE /v1/users/{name}": "admin",
}
# A browser repeats a password unasked, so only the reference, which changes nothing, takes one.
TAKE_A_PASSWORD = ("GET /docs", "GET /openapi.json")
# It overrides a token that Ray's nodes inherit, and keeps a job's `Client()` from finding the stored one.
JOB_VARIABLES = {"TITHE_TOKEN": "none"}

Bearer = Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))]


async def _caller(request: Request) -> User:
    user: User = request.state.user
    return user


Caller = Annotated[User, Depends(_caller)]


def guard(store: Store, token: str) -> Callable[..., Awaitable[None]]:
    """Make the dependency that every route has. `token` is the first admin's."""

    async def identify(offered: bytes) -> User | None:
        if not offered:
            return None
        if secrets.compare_digest(offered, token.encode()):
            return FIRST_ADMIN
        return await run_in_threadpool(user_with, store.engine, offered)

    async def check(request: Request, bearer: Bearer) -> None:
        route = f"{'GET' if request.method == 'HEAD' else request.method} {request.scope['route'].path}"
        if (rule := RULES.get(route, "admin")) == "anyone":
            return
        password = _password(request) if route in TAKE_A_PASSWORD else b""
        if not (user := await identify(bearer.credentials.encode() if bearer else password)):
            if route in TAKE_A_PASSWORD:
                challenge = {"WWW-Authenticate": 'Basic realm="Tithe"'}
                raise HTTPException(401, "give the token as the password", challenge)
            raise HTTPException(401, "a valid bearer token is required", {"WWW-Authenticate": "Bearer"})
        request.state.user = user
        if user.role is Role.ADMIN or rule == "viewer":
            return
        if rule == "admin" or user.role is Role.VIEWER:
            needed = "an admin" if rule == "admin" else "a member"
            raise HTTPException(403, f"that needs {needed}, and {user.name} is a {user.role}")
        if rule == "owner":
            study_id = request.path_params["study_id"]
            if (owner := await run_in_threadpool(store.value, study_id, "owner")) != user.name:
                raise HTTPException(403, f"only its owner, {owner}, or an admin may change study {study_id}")

    return check


def _password(request: Request) -> bytes:
    try:
        return base64.b64decode(request.headers.get("authorization", "").removeprefix("Basic ")).partition(
            b":"
        )[2]
    except ValueError:
        return b""
