"""The routes that say who the caller is, and that issue and revoke tokens."""

from typing import Annotated

from fastapi import APIRouter, Depends, Path

from tithe.records.studies import Page
from tithe.records.users import IssuedUser, NewUser, User
from tithe.service.access import Caller
from tithe.service.routes import NO_NUL, parsed, refusals, small_body
from tithe.store import users
from tithe.store.studies import Store

NEW_USER = {"application/json": {"schema": {"$ref": "#/components/schemas/NewUser"}}}


def user_routes(store: Store) -> APIRouter:
    """Make the routes for /v1/me and /v1/users."""
    router = APIRouter(prefix="/v1", responses=refusals(401, 503))

    @router.get("/me")
    async def get_me(caller: Caller) -> User:
        """Whose token this is."""
        return caller

    @router.get("/users", responses=refusals(403))
    def list_users() -> Page[User]:
        """All of them, on one page."""
        return Page(items=users.list_users(store.engine), next=None)

    @router.post(
        "/users",
        status_code=201,
        responses=refusals(403, 409, 413, 422),
        openapi_extra={"requestBody": {"required": True, "content": NEW_USER}},
    )
    def add_user(body: Annotated[bytes, Depends(small_body)]) -> IssuedUser:
        """Issue a personal token. Members and admins can run any code on the cluster."""
        return users.add_user(store.engine, parsed(NewUser, body))

    @router.delete("/users/{name}", status_code=204, responses=refusals(403, 404, 409, 422))
    def remove_user(name: Annotated[str, Path(max_length=100, pattern=NO_NUL)]) -> None:
        """Revoke a user's token. Their studies stay, and are theirs again if the name is added again."""
        users.remove_user(store.engine, name)

    return router
