"""The commands that issue, list and revoke personal tokens."""

from typing import Annotated

import typer

from tithe.cli.arguments import AsJson, Reader
from tithe.cli.output import emit, say
from tithe.cli.views import table
from tithe.records.users import Role

Name = Annotated[str, typer.Argument(help="Letters, digits and ._@+-")]


def add_user_commands(app: typer.Typer, reader: Reader) -> None:
    """Add `tithe user` and `tithe whoami`."""
    app.add_typer(user := typer.Typer(no_args_is_help=True), name="user", help="Issue and revoke tokens.")

    @user.command()
    def add(
        name: Name,
        role: Annotated[Role, typer.Option(help="All but viewers run code on the cluster.")] = Role.MEMBER,
        as_json: AsJson = False,
    ) -> None:
        """Add a user, and print their token."""
        with reader() as client:
            issued = client.add_user(name, role)
        power = "read every study" if role is Role.VIEWER else "run any code on the cluster"
        say(f"Added {issued.name} ({role}), who can {power}. This is their TITHE_TOKEN, shown only now:")
        emit(issued, issued.token, as_json)

    @user.command()
    def ls(as_json: AsJson = False) -> None:
        """List users."""
        with reader() as client:
            users = client.users()
        made = table("Name", "Role", "Added")
        for each in users:
            added = (
                f"{each.created_at.astimezone():%Y-%m-%d}" if each.created_at else "the controller's token"
            )
            made.add_row(each.name, each.role, added)
        emit({"items": users}, made, as_json)

    @user.command()
    def rm(name: Name, as_json: AsJson = False) -> None:
        """Revoke a user's token. Their studies stay."""
        with reader() as client:
            client.remove_user(name)
        emit({"removed": name}, f"Removed {name}", as_json)

    @app.command()
    def whoami(as_json: AsJson = False) -> None:
        """Say whose token is in use, and their role."""
        with reader() as client:
            me = client.me()
        emit(me, f"{me.name} ({me.role})", as_json)
