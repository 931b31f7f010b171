"""The commands that find and compare studies."""

from itertools import islice
from typing import Annotated, get_args

import typer

from tithe.cli.arguments import AsJson, Reader
from tithe.cli.history_views import comparison_view
from tithe.cli.output import emit
from tithe.cli.views import studies_table
from tithe.records.studies import StudyState

STATES = ", ".join(get_args(StudyState))


def add_history_commands(app: typer.Typer, reader: Reader) -> None:
    """Add `tithe ls` and `tithe compare`."""

    @app.command()
    def ls(
        words: Annotated[
            list[str] | None, typer.Argument(help="To find in the name, owner, model, data, id or commit.")
        ] = None,
        state: Annotated[list[str] | None, typer.Option(help=f"{STATES}. Repeat it for several.")] = None,
        owner: Annotated[str | None, typer.Option(help="Only this user's.")] = None,
        mine: Annotated[bool, typer.Option("--mine", help="Only your own.")] = False,
        since: Annotated[str | None, typer.Option(help="Submitted since, such as 2026-01-31.")] = None,
        before: Annotated[str | None, typer.Option(help="Submitted before.")] = None,
        limit: Annotated[int | None, typer.Option(min=1, max=2**31, help="So many at most.")] = None,
        as_json: AsJson = False,
    ) -> None:
        """List studies, newest first."""
        if mine and owner:
            raise typer.BadParameter("give --mine or --owner, not both")
        with reader() as client:
            owner = client.me().name if mine else owner
            found = client.studies(
                " ".join(words or ()), state=state or (), owner=owner, since=since, before=before
            )
            studies = list(islice(found, limit))
        none = "No study matches." if words or state or owner or since or before else "No studies yet."
        emit({"items": studies}, studies_table(studies) if studies else none, as_json)

    @app.command()
    def compare(
        study_ids: Annotated[list[str], typer.Argument(metavar="ID ID...", help="Two studies or more.")],
        as_json: AsJson = False,
    ) -> None:
        """Set studies side by side, and say whether they were tested on the same rows."""
        with reader() as client:
            comparison = client.compare(*study_ids)
        emit(comparison, comparison_view(comparison), as_json)
