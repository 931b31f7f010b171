"""Users and their tokens. A token is 256 random bits, so a plain hash of it is safe to store."""

import hashlib
import secrets
import time

import sqlalchemy as sa

from tithe.masking import TOKEN_PREFIX
from tithe.records.users import ADMIN, FIRST_ADMIN, IssuedUser, NewUser, User
from tithe.store.schema import users
from tithe.store.studies import ConflictError, NotFoundError

_BY_TOKEN = users.select().where(users.c.token_hash == sa.bindparam("offered"))
RESERVED = f"{ADMIN} is whoever holds the controller's own token, which TITHE_TOKEN or TITHE_HOME/token sets"


def add_user(engine: sa.Engine, new: NewUser) -> IssuedUser:
    """Store a user, and issue their token."""
    if new.name == ADMIN:
        raise ConflictError(RESERVED)
    token = TOKEN_PREFIX + secrets.token_hex(32)
    row = new.model_dump(mode="json") | {"created_at": time.time()}
    try:
        with engine.begin() as connection:
            connection.execute(users.insert().values(**row, token_hash=_hashed(token.encode())))
    except sa.exc.IntegrityError:
        raise ConflictError(
            f"there is a user {new.name} already. For a new token or role, remove them and add them again"
        ) from None
    return IssuedUser(**row, token=token)


def list_users(engine: sa.Engine) -> list[User]:
    """The first admin, and then the others by name."""
    with engine.connect() as connection:
        rows = connection.execute(users.select().order_by(users.c.name)).mappings()
        return [FIRST_ADMIN, *map(User.model_validate, rows)]


def remove_user(engine: sa.Engine, name: str) -> None:
    """Revoke a user's token. Their studies stay, under their name."""
    if (name := name.lower()) == ADMIN:
        raise ConflictError(RESERVED)
    with engine.begin() as connection:
        if not connection.execute(users.delete().where(users.c.name == name)).rowcount:
            raise NotFoundError(f"there is no user {name!r}")


def user_with(engine: sa.Engine, token: bytes) -> User | None:
    """Look up whose token this is. Nothing is cached, so a revoked one fails at its next request."""
    with engine.connect() as connection:
        row = connection.execute(_BY_TOKEN, {"offered": _hashed(token)}).mappings().first()
    return User.model_validate(row) if row else None


def _hashed(token: bytes) -> str:
    return hashlib.sha256(token).hexdigest()
